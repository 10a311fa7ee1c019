"""What the content encoder reads: a spectrogram store, or feature vectors that act like one."""

import json
from pathlib import Path
from typing import Protocol

import numpy as np

from jplcont.errors import InputError
from jplcont.system.checksum import checksum


class Content(Protocol):
    @property
    def ids(self) -> list[str]: ...

    @property
    def frames(self) -> np.ndarray: ...

    @property
    def fingerprint(self) -> str: ...

    def read(
        self, indices: np.ndarray, frames: int, starts: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """These tracks' inputs, and how many frames of each are real."""
        ...


class FeatureStore:
    """One vector a track, which counts as a clip of one frame."""

    def __init__(self, folder: Path) -> None:
        self.ids: list[str] = json.loads((folder / "ids.json").read_bytes())
        self.frames = np.ones(len(self.ids), np.int32)
        self.fingerprint = (folder / "features.sha256").read_text()
        names = folder / "columns.json"
        self.columns: list[str] = json.loads(names.read_bytes()) if names.exists() else []
        self.features = np.load(folder / "features.npy", mmap_mode="r")
        self.scaling = np.load(folder / "scaling.npy")  # what is subtracted, and the divisor

    @staticmethod
    def write(folder: Path, ids: list[str], features: np.ndarray, columns: list[str]) -> None:
        encoded = json.dumps(ids).encode()
        (folder / "ids.json").write_bytes(encoded)
        if columns:
            (folder / "columns.json").write_text(json.dumps(columns))
            encoded += json.dumps(columns).encode()
        (folder / "features.sha256").write_text(checksum(encoded, features))
        np.save(folder / "features.npy", features)
        # Columns come in any unit, tempo beside 0/1 tags. Dividing by the range evens them out
        # without blowing up a rare tag, as dividing by the deviation would.
        ranges = np.ptp(features, axis=0).astype(np.float64)
        ranges[ranges == 0] = 1
        sample = features[:: max(len(features) // 100_000, 1)] / ranges
        typical = np.sqrt(sample.var(0).mean()) or 1.0
        mean = features.mean(0, dtype=np.float64)
        np.save(folder / "scaling.npy", np.stack([mean, ranges * typical]).astype(np.float32))

    def bounds(self) -> np.ndarray:
        """Each column's lowest and highest value, [2, columns]."""
        return np.stack([self.features.min(0), self.features.max(0)])

    def read(
        self, indices: np.ndarray, frames: int, starts: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        return scaled(self.features[indices], self.scaling), self.frames[indices]


def arranged(features: np.ndarray, columns: list[str], wanted: list[str]) -> np.ndarray:
    """With their `columns` in the `wanted` order. Where either has no names, places count.

    >>> arranged(np.array([[1, 2, 3]]), ["a", "B", "c"], ["b", "a"]).tolist()
    [[2, 1]]
    """
    if not (columns and wanted):
        return features
    places = {name.casefold(): place for place, name in enumerate(columns)}
    places |= {name: place for place, name in enumerate(columns)}
    found = [places.get(name, places.get(name.casefold(), -1)) for name in wanted]
    if -1 in found:
        raise InputError(f"the model needs a column {wanted[found.index(-1)]!r}, as in training")
    return features[:, found]


def scaled(features: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    return (features - scaling[0]) / scaling[1]
