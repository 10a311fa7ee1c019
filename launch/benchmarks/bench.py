"""Where benchmarks get their data, and how they start each system."""

import json
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jplcont.data.ragged import Ragged
from jplcont.data.splits import split_playlists
from jplcont.data.store import BANDS, CLIP_FRAMES, write_store
from jplcont.data.synthetic import mpd_shaped
from launch.benchmarks.stopwatch import Result

ROOT = Path(__file__).parents[2]


class Comparison(NamedTuple):
    work: str
    unit: str
    systems: dict[str, Result]  # the first is the one that the others are compared with
    measure: str = "rate"  # the key of the figure; for any but a rate, less is better


class Data(NamedTuple):
    folder: str  # a saved Split
    tracks: int
    name: str

    @property
    def for_peer(self) -> dict[str, Any]:
        return {"playlists": f"{self.folder}/train", "tracks": self.tracks}


@dataclass(frozen=True)
class Bench:
    scratch: Path
    seconds: float
    peers: str | None
    playlists: Path | None
    clips: Path | None

    def ours(self, name: str, **arguments: Any) -> Result:
        return _outcome([sys.executable, "-m", "launch.benchmarks.ours", name], arguments)

    def peer(self, module: str, **settings: Any) -> Result:
        if self.peers is None:
            return {"note": "not run: no --peers"}
        command = [self.peers, "-m", f"launch.benchmarks.peers.{module}"]
        return _outcome(command, {"seconds": self.seconds} | settings)

    def generated(self, tracks: int) -> Data:
        """Playlists of MPD's shape in which every one of `tracks` is trained on."""
        playlists = mpd_shaped(max(tracks // 10, 20_000), tracks)
        padded = np.insert(playlists.values, np.repeat(playlists.offsets[1:], 2), 0)
        return self._saved(Ragged.from_lengths(padded, playlists.lengths + 2), tracks, "generated")

    @cached_property
    def real(self) -> Data:
        """The user's playlists, or generated ones of the radio set's size."""
        if self.playlists is None:
            return self.generated(75_000)
        from jplcont import read_playlists

        read = read_playlists(self.playlists)
        return self._saved(read.tracks, len(read.catalog), self.playlists.parent.name)

    def _saved(self, playlists: Ragged, tracks: int, name: str) -> Data:
        folder = self.scratch / f"{name}-{tracks}"
        folder.mkdir(exist_ok=True)
        split = split_playlists(playlists, tracks)
        split.save(folder)
        queries = split.test(None, 0)
        queries.histories.save(folder / "histories")
        np.save(folder / "targets.npy", queries.targets)
        return Data(str(folder), len(split.vocabulary), name)

    def spectrograms(self, clips: int) -> tuple[str, str]:
        """Generated 30 s clips, as our store and as one array for a peer."""
        codes = np.random.default_rng(0).integers(80, 200, (clips, CLIP_FRAMES, BANDS), np.uint8)
        write_store(self.scratch / "store", list(map(str, range(clips))), codes)
        np.save(self.scratch / "clips.npy", codes)
        return str(self.scratch / "store"), str(self.scratch / "clips.npy")


def _outcome(command: list[str], arguments: dict[str, Any]) -> Result:
    """Each system has the machine to itself, and a peak memory of its own."""
    done = subprocess.run(
        [*command, json.dumps(arguments)], cwd=ROOT, capture_output=True, text=True
    )
    if done.returncode:
        print(done.stderr, file=sys.stderr)
        return {"note": f"failed with status {done.returncode}", "failed": True}
    return json.loads(done.stdout.splitlines()[-1])
