"""Every score in long format: a row for each test, system and metric, at full precision."""

import csv
import io
from collections.abc import Iterator
from typing import Any

from jplcont.report.columns import statistic
from jplcont.report.contents import Scores
from jplcont.report.outline import Outline
from jplcont.report.wording import is_number, printable

_COUNTS = ("queries", "test_playlists", "candidates", "unreachable")
_FIELDS = (
    *("source", "protocol", "view", "group", "seed", "system", "metric", "value", "low", "high"),
    *("baseline", "difference", "difference_low", "difference_high", "p", *_COUNTS, "generated"),
)


def as_csv(outline: Outline) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, _FIELDS, lineterminator="\n")
    writer.writeheader()
    for record in _records(outline):
        writer.writerow({field: _inert(value) for field, value in record.items()})
    return text.getvalue()


def _records(outline: Outline) -> Iterator[dict[str, Any]]:
    for section in outline.sections:
        for part in section.parts:
            for group, scores in part.tests.items():
                place = {
                    "source": section.command,
                    "protocol": scores["protocol"],
                    "view": part.title,
                    "group": group,
                    "generated": bool(outline.warning),
                } | {count: scores.get(count) for count in _COUNTS}
                for system in scores.get("systems", {}):
                    for record in (*_metrics(scores, system), *_breakdowns(scores, system)):
                        yield place | {"system": system} | record


def _metrics(scores: Scores, system: str) -> Iterator[dict[str, Any]]:
    for metric, value in scores["systems"][system].items():
        record = {"metric": metric, "value": value}
        if bounds := statistic(scores, system, "intervals", metric):
            record["low"], record["high"] = bounds
        if test := statistic(scores, system, "against_baseline", metric):
            record["baseline"] = scores.get("baseline")
            record["difference"], record["p"] = test["difference"], test["p"]
            record["difference_low"], record["difference_high"] = test["interval"]
        yield record
    if (coverage := statistic(scores, system, "coverage@10")) is not None:
        yield {"metric": "coverage@10", "value": coverage}


def _breakdowns(scores: Scores, system: str) -> Iterator[dict[str, Any]]:
    for metric, values in (statistic(scores, system, "by_seed") or {}).items():
        for seed, value in zip(scores.get("seeds", []), values, strict=False):
            yield {"seed": seed, "metric": metric, "value": value}
    for band, result in (statistic(scores, system, "by_popularity") or {}).items():
        # The whole test's counts do not describe one band.
        counts = {"test_playlists": None, "unreachable": None, "queries": result["queries"]}
        for metric, value in result.items():
            if metric != "queries":
                yield counts | {"group": band, "metric": metric, "value": value}


def _inert(value: Any) -> Any:
    """Keeps a spreadsheet from running text as a formula. Numbers stay numbers."""
    if not isinstance(value, str):
        return value if is_number(value) else None
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
