"""The spectrogram store: log-mel clips, a byte a value, in shards. docs/audio.md has the format.

Needs only NumPy, so that training runs where no audio library is installed.
"""

import json
import os
import time
import uuid
import zlib
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jplcont.errors import InputError
from jplcont.system.checksum import checksum_of_stream
from jplcont.system.files import write_atomically
from jplcont.system.versions import check_version

VERSION = 1
BANDS = 128
CLIP_FRAMES = 1292
DB_FLOOR = -100.0
DB_STEP = 0.5625  # Code 255 is 43.4 dB, above a square wave at full scale.

INDEX = "store.json"
_SHARD_CLIPS = 512
_SHARD_SECONDS = 10.0  # The most work that a kill can lose.
_MAPPED_SHARDS = 128  # A memory map holds a file descriptor, so later shards are read instead.


def quantise(db: np.ndarray) -> np.ndarray:
    """The uint8 codes whose DB_FLOOR + DB_STEP * code is nearest to `db`."""
    return np.clip(np.rint((db - DB_FLOOR) / DB_STEP), 0, 255).astype(np.uint8)


class SpectrogramStore:
    """Reads a complete store, from any number of threads.

    `ids` and `frames` describe the usable clips; `skipped` maps other ids to "file: reason".
    """

    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder).absolute()
        index = _read_index(self.folder)
        try:  # The index of an incomplete store has none of these keys.
            self.ids: list[str] = index["ids"]
            self.skipped: dict[str, str] = index["skipped"]
            self.fingerprint: str = index["fingerprint"]
            self._paths = [self.folder / f"{name}.u8" for name in index["shards"]]
            places = np.array([index["frames"], index["shard"], index["row"]], np.int64)
            if places.shape != (3, len(self.ids)) or (places[1] >= len(self._paths)).any():
                raise ValueError("the index contradicts itself")
        except (KeyError, TypeError, ValueError):
            raise InputError(
                f"{folder}: the spectrograms are missing or incomplete; run the `spectrograms` "
                "command (on every machine, if they share the work)"
            ) from None
        self.frames = places[0].astype(np.int32)
        self._shard, self._row = places[1:]
        self._maps: dict[int, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.ids)

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return type(self), (self.folder,)

    def read(
        self, indices: np.ndarray, frames: int, starts: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Codes [batch, frames, BANDS] from `starts` on, padded with 0, and their valid lengths."""
        starts = np.zeros(len(indices), np.int64) if starts is None else np.asarray(starts)
        if (starts < 0).any():
            raise ValueError("starts must not be negative")
        lengths = np.clip(self.frames[indices] - starts, 0, frames).astype(np.int32)
        shards, rows = self._shard[indices].tolist(), (self._row[indices] + starts).tolist()
        codes = np.empty((len(indices), frames, BANDS), np.uint8)
        for clip, shard, row, length in zip(codes, shards, rows, lengths.tolist(), strict=True):
            try:
                self._copy_rows(shard, row, clip[:length])
            except (OSError, ValueError) as error:
                raise InputError(
                    f"{self._paths[shard]}: cannot be read ({error}); run `spectrograms` again"
                ) from error
            clip[length:] = 0
        return codes, lengths

    def _copy_rows(self, shard: int, row: int, out: np.ndarray) -> None:
        if shard < _MAPPED_SHARDS:
            if shard not in self._maps:  # Racing threads at worst map a shard twice.
                self._maps[shard] = np.asarray(np.memmap(self._paths[shard], mode="r"))
            out[:] = self._maps[shard][row * BANDS : row * BANDS + out.size].reshape(out.shape)
            return
        descriptor = os.open(self._paths[shard], os.O_RDONLY)
        try:
            if os.preadv(descriptor, [out.data], row * BANDS) < out.size:
                raise ValueError("the file is cut short")
        finally:
            os.close(descriptor)


def _read_index(folder: Path) -> dict[str, Any]:
    """The store's index, or {} if it is absent or damaged. Refuses a newer format."""
    try:
        index = json.loads((folder / INDEX).read_bytes())
        version = int(index["version"])
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return {}
    check_version(version, VERSION, folder)
    return index


class Entry(NamedTuple):
    """Where a track's clip lies or, if it has no frames, what is wrong with its file."""

    track_id: str
    state: str  # of the file that was decoded; see `file_state`
    shard: str
    row: int
    frames: int
    checksum: int
    problem: str


def check_writable(folder: Path) -> None:
    """Creates the folder if need be, and refuses to touch a store of a newer format."""
    _read_index(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot hold spectrograms ({error.strerror})") from error


def write_shards(folder: Path, clips: Iterator[tuple[str, str, np.ndarray | str]]) -> None:
    """Writes each (track id, state, codes or problem). A shard counts once its .json exists."""
    for first in clips:
        shard, deadline = f"clips-{uuid.uuid4().hex}", time.monotonic() + _SHARD_SECONDS
        entries: list[Entry] = []
        row = 0
        with (folder / f"{shard}.u8").open("wb") as file:
            try:
                for track_id, state, outcome in chain([first], clips):
                    data = b"" if isinstance(outcome, str) else outcome.tobytes()
                    problem = outcome if isinstance(outcome, str) else ""
                    file.write(data)
                    frames, crc = len(data) // BANDS, zlib.crc32(data)
                    entries.append(Entry(track_id, state, shard, row, frames, crc, problem))
                    row += frames
                    if len(entries) == _SHARD_CLIPS or time.monotonic() > deadline:
                        break
            finally:  # Ctrl-C keeps what is done.
                file.flush()
                os.fsync(file.fileno())
                write_atomically(folder / f"{shard}.json", json.dumps(entries))


def stored_entries(folder: Path) -> Iterator[Entry]:
    """The entries of every whole shard, current or not."""
    for listing in sorted(folder.glob("clips-*.json")):
        try:
            entries = [Entry(*fields) for fields in json.loads(listing.read_bytes())]
            size = listing.with_suffix(".u8").stat().st_size
            whole = [entry for entry in entries if (entry.row + entry.frames) * BANDS <= size]
        except (FileNotFoundError, ValueError, TypeError):
            continue  # Damaged, or just deleted by the machine that completed the store.
        yield from whole


def mark_incomplete(folder: Path) -> None:
    write_atomically(folder / INDEX, json.dumps({"version": VERSION, "complete": False}))


def publish(folder: Path, entries: Sequence[Entry]) -> None:
    """Makes `entries` the store's content, in that order, and deletes shards that hold none."""
    clips = [entry for entry in entries if entry.frames]
    shards = {name: n for n, name in enumerate(dict.fromkeys(clip.shard for clip in clips))}
    parts = (json.dumps([clip.track_id, clip.frames, clip.checksum]).encode() for clip in clips)
    index = {
        "version": VERSION,
        "complete": True,
        "fingerprint": checksum_of_stream(parts),
        "shards": list(shards),
        "ids": [clip.track_id for clip in clips],
        "shard": [shards[clip.shard] for clip in clips],
        "row": [clip.row for clip in clips],
        "frames": [clip.frames for clip in clips],
        "skipped": {entry.track_id: entry.problem for entry in entries if not entry.frames},
    }
    write_atomically(folder / INDEX, json.dumps(index))
    in_use = {entry.shard for entry in entries}
    for path in folder.glob(f"clips-{'[0-9a-f]' * 32}.*"):
        if path.name.partition(".")[0] not in in_use:
            path.unlink(missing_ok=True)
