"""The commands themselves, on generated MPD slices: wall time and the peak memory of each."""

import json
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from jplcont.data.synthetic import MPD_PLAYLISTS, MPD_TRACKS, mpd_shaped
from launch.benchmarks.mpd_reading import write_mpd
from launch.benchmarks.stopwatch import Result


def measure(scratch: Path, divisor: int) -> dict[str, Result]:
    """For a `divisor`th of MPD's playlists and tracks. The whole needs 30 GB of disk."""
    folder = scratch / f"mpd-{divisor}"
    playlists = mpd_shaped(MPD_PLAYLISTS // divisor, MPD_TRACKS // divisor)
    write_mpd(folder / "slices", playlists, full_fields=False)
    del playlists
    training = ["train", "--model.width=400", "--table.init=scratch"]
    seeds = folder / "slices" / "mpd.slice.0-999.json"
    stages = {
        "prepare": ["prepare", f"--playlists={folder / 'slices'}"],
        "200 steps at width 400, checkpoint, save": [*training, "--train.steps=200"],
        "resume, 10 more steps, checkpoint, save": [*training, "--train.steps=210"],
        "load, top 500 for 1,000 playlists": ["recommend", f"--playlists={seeds}", "--k=500"],
    }
    results = {name: _command(folder, arguments) for name, arguments in stages.items()}
    shutil.rmtree(folder)
    return results


def _command(folder: Path, arguments: list[str]) -> Result:
    command = [sys.executable, "-m", "jplcont.launch", *arguments, "--json"]
    began, peak = time.perf_counter(), 0
    with (folder / "output.json").open("w") as output:
        process = psutil.Popen([*command, f"--workdir={folder / 'workdir'}"], stdout=output)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):  # workers and mapped files count too
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    result: Result = {"seconds": time.perf_counter() - began, "peak_gb": peak / 1e9}
    if step := json.loads((folder / "output.json").read_bytes()).get("seconds_per_step"):
        result["note"] = f"{step:.3f} s a step"
    return result
