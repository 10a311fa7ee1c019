"""A command's result as text for a terminal."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

_SHOWN_METRICS = ("ndcg@1", "ndcg@10", "ndcg@100", "hr@10", "hr@100", "map@10")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")  # a title must not steer the terminal

Result = dict[str, Any]


def as_text(result: Result) -> str:
    parts = [show(result) for key, show in _SECTIONS.items() if key in result]
    return "\n\n".join("\n".join(_CONTROL.sub(" ", line) for line in part) for part in parts)


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def _inputs(result: Result) -> Iterator[str]:
    read = result["inputs"]
    if result.get("generated"):
        yield "These playlists and sounds are generated, and far easier than real ones."
    yield "Read {playlists:,} playlists: {entries:,} entries, {tracks:,} tracks.".format(**read)
    yield from (f"Skipped {count:,}: {reason}." for reason, count in read["skipped"].items())
    for kind in ("audio", "features", "vectors"):
        if f"with_{kind}" in read:
            yield f"{read[f'with_{kind}']:,} tracks have {kind}."


def _spectrograms(result: Result) -> Iterator[str]:
    store = result["spectrograms"]
    if store["complete"]:
        yield "Stored {clips:,} clips. {unusable:,} files are unusable; see {list}.".format(**store)
    else:
        yield "This machine's share is stored. The others are not finished."


def _fits(result: Result) -> Iterator[str]:
    for name, fit in result["fits"].items():
        steps = f"{fit['steps']:,} steps in " if "steps" in fit else ""
        ending = ", stopped by --train.max_minutes" * fit["out_of_time"]
        yield f"{name}: {steps}{fit['seconds']:.0f} s{ending}."
        if fit.get("test_tracks"):
            yield f"  On {fit['test_tracks']:,} tracks that it never heard:"
            for label, key in ("cosine", "cosine"), ("nearest artist is right", "nearest_artist"):
                if key in fit:
                    yield f"  {label} {fit[key]:.3f} (shuffled: {fit[f'shuffled_{key}']:.3f})"


def _systems(result: Result) -> Iterator[str]:
    total = result["test_playlists"]
    sample = "all" if result["queries"] == total else f"a sample of {result['queries']:,} of"
    yield (
        f"Test scores under {result['protocol']}, on {sample} {total:,} playlists, "
        f"ranking {result['candidates']:,} tracks:"
    )
    rows = [
        [name, *(f"{metrics[metric]:.4f}" for metric in _SHOWN_METRICS)]
        for name, metrics in result["systems"].items()
    ]
    yield from _aligned([["system", *map(str.upper, _SHOWN_METRICS)], *rows])
    if result["unreachable"]:
        yield f"{result['unreachable']:,} targets are repeats or unseen in training: all misses."


def _continuations(result: Result) -> Iterator[str]:
    for number, answer in enumerate(result["continuations"]):
        yield from [""] * bool(number)
        seed = ", ".join(answer["seed"][-5:])
        earlier = "..., " * (len(answer["seed"]) > 5)
        yield "The most played tracks:" if answer["popular"] else f"After {earlier}{seed}:"
        if answer["unknown"]:
            yield f"(Not known to the model, and left out: {', '.join(answer['unknown'])})"
        rows = [
            [str(rank), t["track_id"], t["title"] or "", t["artist"] or "", f"{t['score']:.4f}"]
            for rank, t in enumerate(answer["recommendations"], 1)
        ]
        yield from _aligned([["#", "track_id", "title", "artist", "score"], *rows])


_SECTIONS = {
    "inputs": _inputs,
    "spectrograms": _spectrograms,
    "fits": _fits,
    "systems": _systems,
    "continuations": _continuations,
}
