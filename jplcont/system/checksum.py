"""Telling whether stored content is the same."""

import hashlib
import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np


def checksum(*parts: np.ndarray | bytes) -> str:
    """SHA-256 of the parts laid end to end, without copying them together."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else np.ascontiguousarray(part).data)
    return digest.hexdigest()


def digest(value: Any) -> str:
    """A short checksum of whatever JSON can hold."""
    return checksum(json.dumps(value, sort_keys=True).encode())[:16]


def file_checksums(folder: Path, names: Iterable[str]) -> dict[str, str]:
    """XXH3-128 of each file. Unlike SHA-256, it keeps up with reading a table of gigabytes."""
    from xxhash import xxh3_128

    def one(name: str) -> tuple[str, str]:
        with (folder / name).open("rb") as file:
            return name, hashlib.file_digest(file, xxh3_128).hexdigest()  # type: ignore[arg-type]

    with ThreadPoolExecutor() as pool:
        return dict(pool.map(one, names))
