"""A command's result as text for a terminal."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

_SHOWN_METRICS = ("ndcg@1", "ndcg@10", "ndcg@100", "hr@10", "hr@100", "map@10")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")  # a title must not steer the terminal

Result = dict[str, Any]


def as_text(result: Result) -> str:
    parts = [show(result) for key, show in _SECTIONS.items() if key in result]
    return "\n\n".join(filter(None, [*map(_joined, parts), notes(result, brief=True)]))


def _joined(lines: Iterator[str]) -> str:
    return "\n".join(_CONTROL.sub(" ", line) for line in lines)


def notes(result: Result, brief: bool = False) -> str:
    """What was left out of some lists. `brief` omits what a table shows beside each list."""

    def lines() -> Iterator[str]:
        for number, answer in enumerate([] if brief else result.get("continuations", []), 1):
            yield from (f"{_label(number, answer)}: {line}" for line in _caveats(answer))
        for name, near in result.get("near_matches", {}).items():
            yield f"For {name!r}, did you mean {' or '.join(map(repr, near))}?"
        for flag, tracks in result.get("unknown_listed", {}).items():
            yield f"The model does not know {len(tracks):,} in --{flag}, such as {tracks[0]!r}."
        if files := result.get("unknown_files"):
            yield f"`add` makes an audio file such as {files[0]!r} known to the model."
        if files := result.get("missing_files"):
            yield f"{len(files):,} listed files are not on this machine, such as {files[0]!r}."
        yield from _skipped(result.get("skipped", {}))

    return _joined(lines())


def _label(number: int, answer: Result) -> str:
    return f"Playlist {number}" + f" ({answer['title']})" * bool(answer["title"])


def reason(track: Result) -> str:
    why = track.get("reason")
    return ": ".join(filter(None, [why["source"], ", ".join(why["seeds"])])) if why else ""


def _skipped(reasons: Result) -> Iterator[str]:
    return (f"Skipped {count:,}: {why}." for why, count in reasons.items())


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def _inputs(result: Result) -> Iterator[str]:
    read = result["inputs"]
    if result.get("generated"):
        yield "These playlists and sounds are generated, and far easier than real ones."
    yield "Read {playlists:,} playlists: {entries:,} entries, {tracks:,} tracks.".format(**read)
    yield from _skipped(read["skipped"])
    for kind in ("audio", "features", "vectors"):
        if f"with_{kind}" in read:
            yield f"{read[f'with_{kind}']:,} tracks have {kind}."
    if read.get("only_audio"):
        yield f"{read['only_audio']:,} of them are known only from their files."
    if silent := read.get("without_audio"):
        examples = ", ".join(map(repr, silent["such_as"]))
        yield f"{silent['count']:,} tracks of the playlists found no file, such as {examples}."
    if read.get("with_tags"):
        yield f"{read['with_tags']:,} tracks take details from their files' tags."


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
        if fit.get("steps_run") == 0:
            ending += ", by an earlier command"
        yield f"{name}: {steps}{fit['seconds']:.0f} s{ending}."
        if fit.get("ranker", {}).get("source", "reranked") != "reranked":
            yield f"  Reranking did not validate better, so the {fit['ranker']['source']} answers."
        if fit.get("test_tracks"):
            yield f"  On {fit['test_tracks']:,} tracks that it never heard:"
            for label, key in ("cosine", "cosine"), ("nearest artist is right", "nearest_artist"):
                if key in fit:
                    yield f"  {label} {fit[key]:.3f} (shuffled: {fit[f'shuffled_{key}']:.3f})"


def _older_copies(result: Result) -> Iterator[str]:
    copies = result["older_copies"]
    what = "Older copies, which are the beginning of a longer playlist"
    if copies["left_out"]:
        yield f"{what}: {copies['left_out']:,}. They take no part in the scored fit or its test."
    if copies["kept"]:
        yield (
            f"{what}: {copies['kept']:,}. This split keeps them, which flatters the scores; `run` "
            "with the default preset does not."
        )


def _protocols(result: Result) -> Iterator[str]:
    for number, scores in enumerate(result.get("protocols", {"": result}).values()):
        protocol = scores["protocol"]
        views = {"cold targets" * (protocol == "cold"): scores} | scores.get("views", {})
        for place, (title, view) in enumerate(views.items()):
            yield from [""] * bool(number or place)
            yield from _systems(protocol + f" ({title})" * bool(title), view)
        if "challenge" in scores:
            yield ""
            yield from _challenge(scores["challenge"])


def _systems(title: str, scores: Result) -> Iterator[str]:
    total, queries, baseline = scores["test_playlists"], scores["queries"], scores["baseline"]
    sample = "all" if queries == total else f"a sample of {queries:,} of"
    ranking = f"ranking {scores['candidates']:,} tracks"
    yield f"Test scores under {title}, on {sample} {total:,} playlists, {ranking}:"
    rows = [["system", *map(str.upper, _SHOWN_METRICS), "NDCG@10, 95%", f"against {baseline}"]]
    for name, metrics in scores["systems"].items():
        statistics = scores["statistics"][name]
        gain = statistics.get("against_baseline", {}).get("ndcg@10")
        rows.append(
            [
                name,
                *(f"{metrics[metric]:.4f}" for metric in _SHOWN_METRICS),
                "{:.4f}-{:.4f}".format(*statistics["intervals"]["ndcg@10"]),
                "{difference:+.4f} (p {p:.3f})".format(**gain) if gain else "",
            ]
        )
    yield from _aligned(rows)
    if missed := scores["unreachable"]:
        yield f"{missed:,} targets ({missed / queries:.1%}) are repeats or unknown: all misses."


def _challenge(groups: Result) -> Iterator[str]:
    rows = [["seed group", "playlists", "system", "R-precision", "NDCG", "clicks"]]
    for group, scores in groups.items():
        for place, (name, metrics) in enumerate(scores.get("systems", {}).items()):
            head = ["", ""] if place else [group, f"{scores['queries']:,}"]
            rows.append(
                [*head, name, *(f"{metrics[m]:.4f}" for m in ("r_precision", "ndcg", "clicks"))]
            )
    yield from _aligned(rows)
    yield from (
        f"Skipped {name}: {one['skipped']}." for name, one in groups.items() if "skipped" in one
    )


def _caveats(answer: Result) -> Iterator[str]:
    if answer["unknown"]:
        yield f"Not known to the model, and left out: {', '.join(answer['unknown'])}"
    if answer["popular"]:
        untitled = f"No playlist has a title like {answer['title']!r}. " * bool(answer["title"])
        yield f"{untitled}These are the most played tracks."


def _tracks(tracks: list[Result]) -> Iterator[str]:
    rows = [
        [
            str(rank),
            t["track_id"],
            t["title"] or "",
            t["artist"] or "",
            f"{t['score']:.4f}",
            reason(t),
        ]
        for rank, t in enumerate(tracks, 1)
    ]
    why = "why" * any(row[-1] for row in rows)
    return _aligned([["#", "track_id", "title", "artist", "score", why], *rows])


def _continuations(result: Result) -> Iterator[str]:
    for number, answer in enumerate(result["continuations"]):
        yield from [""] * bool(number)
        yield from [f"{_label(number + 1, answer)}."] * (len(result["continuations"]) > 1)
        yield from _caveats(answer)
        if len(answer["seed"]) > len(answer["unknown"]):
            yield f"After {'..., ' * (len(answer['seed']) > 5)}{', '.join(answer['seed'][-5:])}:"
        elif not answer["popular"]:
            yield f"From playlists with a title like {answer['title']!r}:"
        yield from _tracks(answer["recommendations"])


def _similar(result: Result) -> Iterator[str]:
    for number, answer in enumerate(result["similar"]):
        yield from [""] * bool(number)
        yield f"Most like {answer['track']}:"
        yield from _tracks(answer["recommendations"])


def _added(result: Result) -> Iterator[str]:
    added = result["added"]
    yield f"Added {len(added):,}: {', '.join(added[:5])}" + ", ..." * (len(added) > 5)
    for problem, count in Counter(result["not_added"].values()).items():
        first = next(track for track, own in result["not_added"].items() if own == problem)
        yield f"Not added: {first}" + f" and {count - 1:,} more" * (count > 1) + f" ({problem})."


def _submission(result: Result) -> Iterator[str]:
    yield (
        "Wrote {playlists:,} answers to {path}. The model does not know {unknown_seed_tracks:,} "
        "seed tracks, and {most_played:,} playlists got the most played tracks."
    ).format(**result["submission"])


_SECTIONS: dict[str, Callable[[Result], Iterator[str]]] = {
    "inputs": _inputs,
    "spectrograms": _spectrograms,
    "fits": _fits,
    "older_copies": _older_copies,
    "systems": _protocols,
    "report": lambda result: iter([f"Report: {result['report']}"]),
    "continuations": _continuations,
    "similar": _similar,
    "added": _added,
    "submission": _submission,
    "freed_bytes": lambda result: iter([f"Freed {result['freed_bytes'] / 1e6:,.1f} MB."]),
    "exported": lambda result: (f"Wrote {path}" for path in result["exported"]),
}
