"""Kills one `run` again and again, and checks that it ends as an unbroken one does.

    python -m launch.benchmarks.kills [--processes=2]

The data is generated, with audio. Three kills in four come a random moment after the run has next
changed its workdir, so they spread over the stages however fast the machine is. The rest come as it
resumes. One process gets SIGKILL. Several are joined on loopback, and get SIGTERM in turn.
"""

import argparse
import json
import math
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from jplcont.data.demo_corpus import write_demo_corpus
from jplcont.pipeline.results import RESULTS
from launch.benchmarks.processes import command_line

_KILLS = 20
_QUIET = subprocess.DEVNULL
_SMALL = "--train.steps=400 --train.validate_every=25 --cnn.epochs=6 --cnn.hidden=128"


def _progress(workdir: Path) -> set[str]:
    """The finished stages and checkpoints."""
    manifest = workdir / "workdir.json"
    stages = json.loads(manifest.read_text())["stages"] if manifest.exists() else {}
    saved = (path for path in workdir.glob("fits/*/checkpoints/*") if path.name.isdigit())
    return {*stages, *(f"{path.parts[-3]} {path.name}" for path in saved)}


def _started(workdir: Path, run: list[str], processes: int) -> list[subprocess.Popen[bytes]]:
    flags: list[list[str]] = [[]]
    if processes > 1:
        with socket.create_server(("127.0.0.1", 0)) as free:
            shared = [f"--cluster.coordinator=127.0.0.1:{free.getsockname()[1]}"]
        shared.append(f"--cluster.processes={processes}")
        flags = [[*shared, f"--cluster.process={number}"] for number in range(processes)]
    lines = (command_line(workdir, run + own) for own in flags)
    return [subprocess.Popen(line, stdout=_QUIET, stderr=_QUIET) for line in lines]


def _outcome(workdir: Path, run: list[str], processes: int, seeds: Path) -> tuple[Any, Any]:
    if any([process.wait() for process in _started(workdir, run, processes)]):
        sys.exit(f"The run in {workdir.name} failed.")
    lists = subprocess.check_output(command_line(workdir, ["recommend", str(seeds)]), stderr=_QUIET)
    return json.loads((workdir / RESULTS).read_bytes())["systems"], json.loads(lists)


def main(folder: Path, processes: int) -> bool:
    write_demo_corpus(folder, tracks=200, playlists=1600, seconds=1)
    seeds, workdir, rng = folder / "playlists.txt", folder / "killed", random.Random(0)
    run = ["run", f"--playlists={seeds}", f"--tracks={folder / 'tracks.csv'}"]
    run += [f"--audio={folder / 'audio'}", *_SMALL.split()]
    unbroken, kills = _outcome(folder / "unbroken", run, processes, seeds), 0
    while kills < _KILLS:
        before, job = _progress(workdir), _started(workdir, run, processes)
        victim = job[kills % processes]
        patience = time.monotonic() + (rng.uniform(1, 5) if kills % 4 == 2 else math.inf)
        while (
            victim.poll() is None and _progress(workdir) <= before and time.monotonic() < patience
        ):
            time.sleep(0.02)
        time.sleep(rng.uniform(0, 0.3))
        victim.send_signal(signal.SIGTERM if processes > 1 else signal.SIGKILL)
        sent = time.monotonic()
        statuses = [process.wait() for process in job]
        if not any(statuses):
            break
        kills += 1
        ended = f"{statuses} in {time.monotonic() - sent:.1f} s"
        gained = ", ".join(sorted(_progress(workdir) - before)) or "nothing new"
        print(f"Kill {kills}, ending with {ended}, after: {gained}", flush=True)
    same = _outcome(workdir, run, processes, seeds) == unbroken
    print(f"After {kills} kills the scores and lists are {'the same' if same else 'different'}.")
    return same and kills == _KILLS


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=1)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(Path(scratch), parser.parse_args().processes))
