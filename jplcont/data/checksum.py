"""Telling whether stored content is the same."""

import hashlib

import numpy as np


def checksum(*parts: np.ndarray | bytes) -> str:
    """SHA-256 of the parts laid end to end, without copying them together."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else np.ascontiguousarray(part).data)
    return digest.hexdigest()
