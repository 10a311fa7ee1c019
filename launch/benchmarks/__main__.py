"""Runs benchmarks one after another, prints a Markdown table and saves the figures as JSON."""

import argparse
import json
import operator
import os
import platform
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from launch.benchmarks.bench import Bench, Comparison
from launch.benchmarks.comparisons import BENCHMARKS, ON_A_CPU
from launch.benchmarks.stopwatch import Result

_HEADER = ("Work", "System", "Result", "First is faster by", "Warm-up s", "Peak GB", "Note")


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _speed_up(first: Result, other: Result, measure: str) -> float | None:
    if not (first.get(measure) and other.get(measure)):
        return None
    if measure != "rate":
        return other[measure] / first[measure]
    rounds = (result.get("rates", [result["rate"]]) for result in (first, other))
    return statistics.median(map(operator.truediv, *rounds))  # each against its neighbour in time


def table_rows(comparison: Comparison) -> Iterator[tuple[str, ...]]:
    first = next(iter(comparison.systems.values()))
    for place, (system, result) in enumerate(comparison.systems.items()):
        figure, ratio = result.get(comparison.measure), _speed_up(first, result, comparison.measure)
        yield (
            "" if place else comparison.work,
            system,
            f"{_number(figure)} {comparison.unit}" if figure else "",
            f"{ratio:.2f}x" if place and ratio and comparison.rivals else "",
            _number(result.get("warmup_seconds")),
            _number(result.get("peak_gb")),
            result.get("note", ""),
        )


def main() -> int:
    parser = argparse.ArgumentParser("python -m launch.benchmarks", description=__doc__)
    names = ", ".join(BENCHMARKS)
    parser.add_argument("names", nargs="*", help=f"of {names}; by default all but the last")
    parser.add_argument("--peers", help="a Python that has peers/requirements.txt installed")
    parser.add_argument("--playlists", type=Path, help="real playlists, or else generated ones")
    parser.add_argument("--clips", type=Path, help="a folder of 30 s MP3s, or else generated ones")
    parser.add_argument("--seconds", type=float, default=10, help="to time each system for")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks.json"))
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - BENCHMARKS.keys():
        parser.error(f"{min(unknown)} is not one of {names}")

    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    machine = {"platform": platform.platform(), "cores": len(os.sched_getaffinity(0))}
    done: list[Comparison] = []
    print("|", " | ".join(_HEADER), "|\n" + "|---" * len(_HEADER) + "|")
    for benchmark in [BENCHMARKS[name] for name in arguments.names] or ON_A_CPU:
        with tempfile.TemporaryDirectory() as scratch:
            inputs = arguments.peers, arguments.playlists, arguments.clips
            for comparison in benchmark(Bench(Path(scratch), arguments.seconds, *inputs)):
                for row in table_rows(comparison):
                    print("|", " | ".join(row), "|", flush=True)
                done.append(comparison)
                report = machine | {"comparisons": [one._asdict() for one in done]}
                arguments.out.write_text(json.dumps(report, indent=1))
    return any(result.get("failed") for one in done for result in one.systems.values())


if __name__ == "__main__":
    sys.exit(main())
