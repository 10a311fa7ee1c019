"""A command's result as text for a terminal."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath

from jplcont.system.manifest import Summary

_SHOWN_METRICS = ("ndcg@1", "ndcg@10", "ndcg@100", "hr@10", "hr@100", "map@10")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")  # a title must not steer the terminal
_UNREACHABLE = "repeat a seed track or occur in no training, so every system misses them."
_DIFFERENCE = "from {}: {difference:+.4f} ({interval[0]:+.4f} to {interval[1]:+.4f}, p {p:.3f})"
_SUBMISSION = (
    "Wrote {playlists:,} answers to {path}. The model does not know {unknown_seed_tracks:,} "
    "seed tracks, and {most_played:,} playlists got the most played tracks."
)


def as_text(result: Summary) -> str:
    return "\n\n".join(filter(None, map(_joined, _paragraphs(result))))


def notes(result: Summary) -> str:
    """What was left out of some lists, for the forms that have no place for it."""
    answers = enumerate(result.get("continuations", []), 1)
    caveats = [f"{_label(n, one)}: {line}" for n, one in answers for line in _caveats(one)]
    return _joined([*caveats, *_hints(result)])


def _joined(lines: Iterable[str]) -> str:
    return "\n".join(_CONTROL.sub(" ", line) for line in lines)


def _paragraphs(result: Summary) -> Iterator[Iterable[str]]:
    """The lines of each. One with none is not shown."""
    if "inputs" in result:
        yield _inputs(result["inputs"], result.get("generated", False))
    if "spectrograms" in result:
        yield [_spectrograms(result["spectrograms"])]
    yield _fits(result.get("fits", {}))
    yield _older_copies(result.get("older_copies", {}))
    if "systems" in result:
        yield from _protocols(result.get("protocols", {"": result}).values())
    yield _outside_lists(result.get("lists", {}))
    if "runs" in result:
        yield from _comparison(result["runs"])
    if "report" in result:
        yield [f"Report: {result['report']}"]
    for number, answer in enumerate(result.get("continuations", []), 1):
        heading = [f"{_label(number, answer)}."] if len(result["continuations"]) > 1 else []
        yield [*heading, *_continuation(answer)]
    for answer in result.get("similar", []):
        yield [f"Most like {answer['track']}:", *_tracks(answer["recommendations"])]
    if "added" in result:
        yield _added(result["added"], result["not_added"])
    if "submission" in result:
        yield [_SUBMISSION.format(**result["submission"])]
    if "freed_bytes" in result:
        yield [f"Freed {result['freed_bytes'] / 1e6:,.1f} MB."]
    yield [f"Wrote {path}" for path in result.get("exported", [])]
    yield _hints(result)


def _hints(result: Summary) -> Iterator[str]:
    for name, near in result.get("near_matches", {}).items():
        yield f"For {name!r}, did you mean {' or '.join(map(repr, near))}?"
    for flag, tracks in result.get("unknown_listed", {}).items():
        yield f"The model does not know {len(tracks):,} in --{flag}, such as {tracks[0]!r}."
    if files := result.get("unknown_files"):
        yield f"`add` makes an audio file such as {files[0]!r} known to the model."
    if files := result.get("missing_files"):
        yield f"{len(files):,} listed files are not on this machine, such as {files[0]!r}."
    yield from _skipped(result.get("skipped", {}))


def _label(number: int, answer: Summary) -> str:
    return f"Playlist {number} ({answer['title']})" if answer["title"] else f"Playlist {number}"


def reason(track: Summary) -> str:
    why = track.get("reason")
    return ": ".join(filter(None, [why["source"], ", ".join(why["seeds"])])) if why else ""


def _skipped(reasons: Summary) -> Iterator[str]:
    return (f"Skipped {count:,}: {why}." for why, count in reasons.items())


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def _inputs(read: Summary, generated: bool) -> Iterator[str]:
    if generated:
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


def _spectrograms(done: Summary) -> str:
    if done["complete"]:
        return "Stored {clips:,} clips. {unusable:,} files are unusable; see {list}.".format(**done)
    return "This machine's share is stored. The others are not finished."


def _fits(fits: Summary) -> Iterator[str]:
    for name, fit in fits.items():
        steps = f"{fit['steps']:,} steps in " if "steps" in fit else ""
        ending = ", stopped by --train.max_minutes" if fit["out_of_time"] else ""
        if fit.get("steps_run") == 0:
            ending += ", by an earlier command"
        yield f"{name}: {steps}{fit['seconds']:.0f} s{ending}."
        if fit.get("ranker", {}).get("source", "reranked") != "reranked":
            source = fit["ranker"]["source"]
            yield f"  The ranker did not validate better, so answers are ranked by {source} alone."
        if fit.get("test_tracks"):
            yield f"  On {fit['test_tracks']:,} tracks that it never heard:"
            for label, key in ("cosine", "cosine"), ("nearest artist is right", "nearest_artist"):
                if key in fit:
                    yield f"  {label} {fit[key]:.3f} (shuffled: {fit[f'shuffled_{key}']:.3f})"


def _older_copies(copies: Summary) -> Iterator[str]:
    what = "Older copies, which are the beginning of a longer playlist"
    if copies.get("left_out"):
        yield f"{what}: {copies['left_out']:,}. They take no part in the scored fit or its test."
    if copies.get("kept"):
        yield (
            f"{what}: {copies['kept']:,}. This split keeps them, which flatters the scores; `run` "
            "with the default preset does not."
        )


def _protocols(tests: Iterable[Summary]) -> Iterator[Iterator[str]]:
    for scores in tests:
        protocol = scores["protocol"]
        yield _holdout(scores)
        named = "--test" if "test" in scores else protocol
        yield _systems("cold (cold targets)" if protocol == "cold" else named, scores)
        for title, view in scores.get("views", {}).items():
            yield _systems(f"{protocol} ({title})", view)
        if "challenge" in scores:
            yield _challenge(scores["challenge"])


def _holdout(scores: Summary) -> Iterator[str]:
    if "time" in scores:
        yield "Nothing was trained on the {later_plays:,} plays from {cut} on.".format(
            **scores["time"]
        )
    if test := scores.get("test"):
        yield f"Read {test['playlists']:,} test playlists."
        yield from _skipped(test["skipped"])
        if test["too_short"]:
            yield f"Skipped {test['too_short']:,}: fewer than 2 tracks."
        copies = "test playlists are the beginning of one in --playlists, which leaks their targets"
        if test["copies_left_out"]:
            yield f"{test['copies_left_out']:,} {copies}. They are left out."
        if test["copies_kept"]:
            yield f"{test['copies_kept']:,} {copies}. They are kept, which flatters the scores."


def _outside_lists(counts: Summary) -> Iterator[str]:
    for name, one in counts.items():
        if one["missing"]:
            yield f"{name}: {one['missing']:,} queries have no list, and count as misses."
        for key, what in ("in_seed", "in their own seed"), ("unknown", "not known from training"):
            if one[key]:
                yield f"{name}: {one[key]:,} of {one['listed']:,} tracks are {what}: no hits."


def _comparison(runs: Summary) -> Iterator[Iterable[str]]:
    first = next(iter(runs))
    differing = list(runs[first]["settings"])
    rows = [["run", *differing, "queries", "system", "NDCG@10", "95%", "HR@10", "difference"]]
    for path, run in runs.items():
        values = (
            _brief(run["settings"][name], [one["settings"][name] for one in runs.values()])
            for name in differing
        )
        head = [path, *values, f"{run['queries']:,}"]
        for one in {
            one["system"]: one for one in (run["sequence_model"], run["answering"])
        }.values():
            against = "" if path == first else "not paired"
            if one["differences"]:
                gain = one["differences"]["ndcg@10"]
                against = _DIFFERENCE.format(run["paired_with"], **gain)
            interval = "{:.4f}-{:.4f}".format(*one["intervals"]["ndcg@10"])
            ndcg, hits = (f"{one['metrics'][metric]:.4f}" for metric in ("ndcg@10", "hr@10"))
            rows.append([*head, one["system"], ndcg, interval, hits, against])
            head = [""] * len(head)
    yield _aligned(rows)
    if others := [path for path, run in runs.items() if not run["same_queries_as_first"]]:
        yield [
            f"Tested on other queries than {first}: {', '.join(others)}.",
            "A gap between runs that are not paired may come from their queries.",
        ]


def _brief(value: object, others: list[object]) -> str:
    """A path goes by its name, if that tells it from the `others`."""
    names = {PurePath(str(one)).name for one in others}
    if value is None:
        return "-"
    return PurePath(str(value)).name if len(names) == len(set(others)) else str(value)


def _systems(title: str, scores: Summary) -> Iterator[str]:
    total, queries, baseline = scores["test_playlists"], scores["queries"], scores["baseline"]
    sample = "all" if queries == total else f"a sample of {queries:,} of"
    ranking = f"ranking {scores['candidates']:,} tracks"
    yield f"Test scores under {title}, on {sample} {total:,} playlists, {ranking}:"
    rows = [["system", *map(str.upper, _SHOWN_METRICS), "NDCG@10, 95%", f"against {baseline}"]]
    for name, metrics in scores["systems"].items():
        statistics = scores["statistics"][name]
        gain = statistics.get("against_baseline", {}).get("ndcg@10")
        values = [f"{metrics[metric]:.4f}" for metric in _SHOWN_METRICS]
        interval = "{:.4f}-{:.4f}".format(*statistics["intervals"]["ndcg@10"])
        against = "{difference:+.4f} (p {p:.3f})".format(**gain) if gain else ""
        rows.append([name, *values, interval, against])
    yield from _aligned(rows)
    if missed := scores["unreachable"]:
        yield f"{missed:,} targets ({missed / queries:.1%}) {_UNREACHABLE}"


def _challenge(groups: Summary) -> Iterator[str]:
    from jplcont.report import wording  # Late, so that `recommend` does not load the report.

    rows = [["seed group", "playlists", "system", "R-precision", "NDCG", "clicks"]]
    for group, scores in groups.items():
        for place, (name, metrics) in enumerate(scores.get("systems", {}).items()):
            head = ["", ""] if place else [group, f"{scores['queries']:,}"]
            rows.append([*head, name, *(f"{metrics[m]:.4f}" for m in wording.CHALLENGE_METRICS)])
    yield from _aligned(rows)
    yield from wording.skipped(groups)


def _caveats(answer: Summary) -> Iterator[str]:
    if answer["unknown"]:
        yield f"Not known to the model, and left out: {', '.join(answer['unknown'])}"
    if answer["popular"]:
        untitled = f"No playlist has a title like {answer['title']!r}. " if answer["title"] else ""
        yield f"{untitled}These are the most played tracks."


def _tracks(tracks: list[Summary]) -> Iterator[str]:
    why = "why" if any(map(reason, tracks)) else ""
    rows = [["#", "track_id", "title", "artist", "score", why]]
    for rank, track in enumerate(tracks, 1):
        names = [track[key] or "" for key in ("track_id", "title", "artist")]
        rows.append([str(rank), *names, f"{track['score']:.4f}", reason(track)])
    return _aligned(rows)


def _continuation(answer: Summary) -> Iterator[str]:
    seed = answer["seed"]
    yield from _caveats(answer)
    if len(seed) > len(answer["unknown"]):
        yield f"After {'..., ' if len(seed) > 5 else ''}{', '.join(seed[-5:])}:"
    elif not answer["popular"]:
        yield f"From playlists with a title like {answer['title']!r}:"
    yield from _tracks(answer["recommendations"])


def _added(added: list[str], not_added: dict[str, str]) -> Iterator[str]:
    yield f"Added {len(added):,}: {', '.join(added[:5])}{', ...' if len(added) > 5 else ''}"
    for problem, count in Counter(not_added.values()).items():
        first = next(track for track, own in not_added.items() if own == problem)
        others = f" and {count - 1:,} more" if count > 1 else ""
        yield f"Not added: {first}{others} ({problem})."
