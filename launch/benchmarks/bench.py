"""Where benchmarks get their data, and how they start each system."""

import json
import os
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jplcont.data.audio.store import BANDS, CLIP_FRAMES
from jplcont.data.ragged import Ragged
from jplcont.data.splits import split_playlists
from launch.benchmarks.stopwatch import TURNS, Result
from launch.benchmarks.synthetic import mpd_shaped, write_store

ROOT = Path(__file__).parents[2]


class Comparison(NamedTuple):
    work: str
    unit: str
    systems: dict[str, Result]  # the first is the one that the others are compared with
    measure: str = "rate"  # the key of the figure; for any but a rate, less is better
    rivals: bool = True  # or else the systems are different jobs, and have no ratio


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

    def ours(self, name: str, **arguments: Any) -> list[str]:
        return [sys.executable, "-m", "launch.benchmarks.ours", name, json.dumps(arguments)]

    def peer(self, module: str, **settings: Any) -> list[str]:
        arguments = json.dumps({"seconds": self.seconds} | settings)
        return (
            [self.peers, "-m", f"launch.benchmarks.peers.{module}", arguments] if self.peers else []
        )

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


def side_by_side(commands: dict[str, list[str]], patience: float = 86_400) -> dict[str, Result]:
    """Each system in its own process, taking turns of a round with the machine to itself.

    A shared machine's speed can halve from one minute to the next, and turns spread that evenly.
    A system that fails, or whose turn outlasts `patience` seconds, costs only its own result.
    """
    environment = os.environ | {TURNS: "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    results: dict[str, Result] = {name: {"note": "not run: no --peers"} for name in commands}
    waiting = deque(name for name in commands if commands[name])
    processes: dict[str, Any] = {}
    while waiting:
        name = waiting.popleft()
        if name in processes:
            with suppress(BrokenPipeError):  # its status is reported below
                os.write(processes[name].stdin.fileno(), b"\n")
        else:
            processes[name] = subprocess.Popen(commands[name], cwd=ROOT, env=environment, **pipes)
        if (result := _turn(processes[name], patience)) is None:
            waiting.append(name)
        else:
            results[name] = result
    return results


def _turn(process: Any, patience: float) -> Result | None:
    """The process's result, or None if it wants another turn."""
    watchdog = threading.Timer(patience, process.kill)
    watchdog.start()
    try:
        for line in process.stdout:
            if line.strip() == TURNS:
                return None
        status = process.wait()
    finally:
        watchdog.cancel()
    return {"note": f"failed with status {status}", "failed": True} if status else json.loads(line)
