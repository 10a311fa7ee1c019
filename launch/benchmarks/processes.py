"""The wall time and peak memory of a whole process."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from launch.benchmarks.stopwatch import Result


def command_line(workdir: Path, arguments: list[str]) -> list[str]:
    return [sys.executable, "-m", "jplcont.launch", *arguments, f"--workdir={workdir}", "--json"]


def timed(folder: Path, arguments: list[str]) -> Result:
    """One command on `folder`'s workdir."""
    command, began, peak = command_line(folder / "workdir", arguments), time.perf_counter(), 0
    with (folder / "output.json").open("w") as output:
        process = psutil.Popen(command, stdout=output)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):  # workers and mapped files count too
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    result: Result = {"seconds": time.perf_counter() - began, "peak_gb": peak / 1e9}
    printed = {} if "--help" in arguments else json.loads((folder / "output.json").read_bytes())
    if step := printed.get("seconds_per_step"):
        result["note"] = f"{step:.3f} s a step"
    if seconds := printed.get("test_seconds"):
        result["note"] = ", ".join(f"{name} {one:.1f} s" for name, one in seconds.items())
    return result
