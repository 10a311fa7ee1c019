"""Reads scores into the cells of one column. Whatever a system lacks shows as a dash."""

from typing import Any

from jplcont.report.contents import Scores
from jplcont.report.table import Cell, kind_and_init
from jplcont.report.wording import MISSING, interval, number


def statistic(scores: Scores, system: str, *keys: str) -> Any:
    """One of a system's statistics, or None: older scores have none at all."""
    found = scores.get("statistics")
    for key in (system, *keys):
        found = (found or {}).get(key)
    return found


def systems_of(*tests: Scores) -> list[str]:
    """Every system in any of the tests, with each model's variants together, then the rest."""
    names = list(dict.fromkeys(name for scores in tests for name in scores["systems"]))
    kinds = [*filter(None, (kind_and_init(name)[0] for name in names)), ""]
    return sorted(names, key=lambda name: kinds.index(kind_and_init(name)[0]))


def ranked(values: list[float | None], metric: str) -> list[Cell]:
    """The best in bold, unless nothing is worse."""
    texts = [number(value, _form(metric)) for value in values]
    shown = set(texts) - {MISSING}
    best = (min if metric == "clicks" else max)(shown, key=float) if len(shown) > 1 else None
    return [Cell(text, bold=text == best) for text in texts]


def values(scores: Scores, systems: list[str], metric: str) -> list[Cell]:
    return ranked([scores["systems"].get(name, {}).get(metric) for name in systems], metric)


def estimates(scores: Scores, systems: list[str], metric: str) -> list[Cell]:
    bounds = (statistic(scores, name, "intervals", metric) for name in systems)
    return [
        cell._replace(interval=interval(pair, _form(metric)))
        for cell, pair in zip(values(scores, systems, metric), bounds, strict=True)
    ]


def paired(scores: Scores, system: str, metric: str) -> tuple[Cell, Cell]:
    """The difference from the baseline, and its p-value."""
    if system == scores.get("baseline"):
        return Cell("baseline"), Cell("")
    test = statistic(scores, system, "against_baseline", metric) or {}
    form, p = f"+{_form(metric)}", test.get("p")
    difference = Cell(number(test.get("difference"), form), interval(test.get("interval"), form))
    return difference, Cell("<0.001" if p is not None and p < 0.001 else number(p, ".3f"))


def _form(metric: str) -> str:
    return ".2f" if metric == "clicks" else ".4f"
