"""The sentences and number formats that every output shares."""

import math
import re

from jplcont.report.contents import Scores

GENERATED = "The data is generated, and far easier than real playlists. Do not cite these scores."
MISSING = "\N{EN DASH}"
PROTOCOLS = {
    "leave_one_out": "The last track of each playlist tests, and the one before it validates.",
    "paper": "Playlists are cut to end on a CNN-test track. Word2Vec has seen the targets, so they "
    "leak.",
    "cut": "Playlists are cut to end on a CNN-test track. Word2Vec has not seen the targets.",
    "cold": "The targets are tracks that appear in no training.",
    "challenge": "Whole playlists are held out, and continued from the seed groups of the RecSys "
    "2018 challenge.",
    "time": "Nothing is trained on after a cut in time. Each playlist's last play after it tests.",
    "own test": "The playlists of --test are not trained on. The last track of each tests.",
}
CHALLENGE_METRICS = {
    "r_precision": "R-precision gives 0.25 credit for each distinct artist.",
    "ndcg": "NDCG has the challenge's discount: 1, then 1/log2(i).",
    "clicks": "Clicks counts the pages of ten before the first hit, so fewer is better.",
}

# Controls, lone surrogates and noncharacters break fonts, and overrides reorder what follows.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(" ", text)


def is_number(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def number(value: float | None, form: str) -> str:
    return format(value, form) if is_number(value) else MISSING


def interval(bounds: list[float] | None, form: str) -> str:
    return f"[{number(bounds[0], form)}, {number(bounds[1], form)}]" if bounds else ""


def metric_name(metric: str) -> str:
    return {"r_precision": "R-precision", "clicks": "Clicks"}.get(metric, metric.upper())


def query_count(scores: Scores) -> str:
    queries = scores["queries"]
    total = scores.get("test_playlists", queries)
    sample = f", a sample of {total:,}" if total > queries else ""
    return f"{queries:,} {'query' if queries == 1 else 'queries'}{sample}"


def scope(scores: Scores) -> str:
    """What a figure was measured on, to stand beside it."""
    return f"Protocol {scores['protocol']}, {query_count(scores)}."


def skipped(groups: dict[str, Scores]) -> list[str]:
    reasons = {name: group["skipped"] for name, group in groups.items() if "skipped" in group}
    return [f"Skipped {name}: {why}." for name, why in reasons.items()]


def conditions(scores: Scores) -> str:
    """What was ranked, and what limits the scores."""
    parts = [f"{scores['candidates']:,} tracks are ranked."]
    if missed := scores["unreachable"]:
        share = missed / scores["queries"]
        parts.append(f"Targets that could not be hit count as misses: {missed:,} ({share:.1%}).")
    copies = scores.get("older_copies", {})
    if left_out := copies.get("left_out"):
        parts.append(f"Older copies of longer playlists are left out: {left_out:,}.")
    if kept := copies.get("kept"):
        parts.append(
            f"Older copies of longer playlists are kept, and flatter the scores: {kept:,}."
        )
    if seeds := scores.get("seeds"):
        listed = ", ".join(map(str, seeds))
        parts.append(f"Mean of seeds {listed}." if len(seeds) > 1 else f"One seed ({listed}).")
    return " ".join(parts)
