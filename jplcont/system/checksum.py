"""Telling whether stored content is the same."""

import hashlib
import json
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np


def checksum(*parts: np.ndarray | bytes) -> str:
    return checksum_of_stream(parts)


def checksum_of_stream(parts: Iterable[np.ndarray | bytes]) -> str:
    """SHA-256 of the parts laid end to end. It needs only one of them in memory at a time."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else np.ascontiguousarray(part).data)
    return digest.hexdigest()


def digest(value: Any) -> str:
    """A short checksum of whatever JSON can hold."""
    return checksum(json.dumps(value, sort_keys=True).encode())[:16]


def xxh3(path: Path) -> str:
    """Unlike SHA-256, it keeps up with reading a table of gigabytes."""
    from xxhash import xxh3_128

    with path.open("rb") as file:
        return hashlib.file_digest(file, xxh3_128).hexdigest()  # type: ignore[arg-type]


def crc32(path: Path) -> int:
    """For checkpoints, because training has to work with nothing but the JAX stack installed."""
    crc = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            crc = zlib.crc32(block, crc)
    return crc


def file_checksums(
    folder: Path, names: Iterable[str], algorithm: Callable[[Path], Any] = xxh3
) -> dict[str, Any]:
    with ThreadPoolExecutor() as pool:
        return dict(pool.map(lambda name: (name, algorithm(folder / name)), names))
