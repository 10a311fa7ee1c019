"""Kills one `run` again and again, and checks that it ends as an unbroken one does.

    python -m launch.benchmarks.kills

The data is generated, with audio. Three kills in four come a random moment after the run has next
changed its workdir, so they spread over the stages however fast the machine is. The rest come as it
resumes.
"""

import json
import math
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from jplcont.data.demo_corpus import write_demo_corpus
from launch.benchmarks.processes import command_line

_KILLS = 20
_SMALL = "--train.steps=400 --train.validate_every=25 --cnn.epochs=6 --cnn.hidden=128"


def _progress(workdir: Path) -> set[str]:
    """The finished stages and checkpoints."""
    manifest = workdir / "workdir.json"
    stages = json.loads(manifest.read_text())["stages"] if manifest.exists() else {}
    saved = (path for path in workdir.glob("fits/*/checkpoints/*") if path.name.isdigit())
    return {*stages, *(f"{path.parts[-3]} {path.name}" for path in saved)}


def _outcome(workdir: Path, run: list[str], seeds: Path) -> tuple[Any, Any]:
    scores, lists = (
        json.loads(
            subprocess.check_output(command_line(workdir, arguments), stderr=subprocess.DEVNULL)
        )
        for arguments in (run, ["recommend", str(seeds)])
    )
    return scores["systems"], lists


def main(folder: Path) -> bool:
    write_demo_corpus(folder, tracks=200, playlists=1600, seconds=1)
    seeds, workdir, rng = folder / "playlists.txt", folder / "killed", random.Random(0)
    run = ["run", f"--playlists={seeds}", f"--tracks={folder / 'tracks.csv'}"]
    run += [f"--audio={folder / 'audio'}", *_SMALL.split()]
    unbroken, kills = _outcome(folder / "unbroken", run, seeds), 0
    while kills < _KILLS:
        before, quiet = _progress(workdir), subprocess.DEVNULL
        process = subprocess.Popen(command_line(workdir, run), stdout=quiet, stderr=quiet)
        patience = time.monotonic() + (rng.uniform(1, 5) if kills % 4 == 2 else math.inf)
        while (
            process.poll() is None and _progress(workdir) <= before and time.monotonic() < patience
        ):
            time.sleep(0.02)
        time.sleep(rng.uniform(0, 0.3))
        if process.poll() is not None:
            break
        process.kill()
        process.wait()
        kills += 1
        gained = ", ".join(sorted(_progress(workdir) - before)) or "nothing new"
        print(f"Kill {kills}, after: {gained}", flush=True)
    same = _outcome(workdir, run, seeds) == unbroken
    print(f"After {kills} kills the scores and lists are {'the same' if same else 'different'}.")
    return same and kills == _KILLS


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(Path(scratch)))
