"""Which tables are made from scores."""

from collections.abc import Iterable, Iterator

from jplcont.report.columns import estimates, paired, ranked, statistic, systems_of, values
from jplcont.report.contents import Scores
from jplcont.report.table import Cell, Column, Table
from jplcont.report.wording import (
    CHALLENGE_METRICS,
    MISSING,
    conditions,
    metric_name,
    number,
    query_count,
    scope,
)

HEADLINE_METRICS = ("ndcg@10", "hr@10", "map@10")
_COMPARED_METRICS = HEADLINE_METRICS[:2]
_ALL_GROUPS = "all groups"


def side_by_side(tests: dict[str, Scores]) -> Table:
    """The paper's Table 1."""
    caption = "Compare within a protocol, since their tests differ. The best of a column is bold."
    if "cold" in tests:
        caption += " Under cold, the targets are ranked in the full catalogue."
    metrics = HEADLINE_METRICS if len(tests) <= 3 else _COMPARED_METRICS  # what fits the page
    return _across("Every system under every protocol", caption, tests, metrics)


def tables_of(scores: Scores) -> Iterator[Table]:
    """The tables of one test or view."""
    caption = f"{scope(scores)} {conditions(scores)}"
    yield _comparison("Scores at 10", caption, scores, _COMPARED_METRICS)
    yield from _by_popularity(scores)
    yield from _by_seed(scores)
    yield _every_cutoff(scores)


def challenge_tables(protocol: str, groups: dict[str, Scores]) -> Iterator[Table]:
    scored = {name: group for name, group in groups.items() if "skipped" not in group}
    if overall := scored.get(_ALL_GROUPS):
        caption = " ".join([scope(overall), *CHALLENGE_METRICS.values()])
        yield _comparison("All seed groups", caption, overall, CHALLENGE_METRICS)
    for metric, definition in CHALLENGE_METRICS.items() if scored else ():
        title = f"{metric_name(metric)} by seed group"
        yield _across(title, f"Protocol {protocol}. {definition}", scored, [metric])


def _across(title: str, caption: str, tests: dict[str, Scores], metrics: Iterable[str]) -> Table:
    systems = systems_of(tests.values())
    columns = [
        Column(name, query_count(scores), metric_name(metric), estimates(scores, systems, metric))
        for name, scores in tests.items()
        for metric in metrics
    ]
    return Table(title, caption + _brackets(columns), systems, columns)


def _comparison(title: str, caption: str, scores: Scores, metrics: Iterable[str]) -> Table:
    systems = systems_of([scores])
    compared = any(statistic(scores, name, "against_baseline") for name in systems)
    columns = []
    for metric in metrics:
        group = metric_name(metric)
        columns.append(Column(group, "", "score", estimates(scores, systems, metric)))
        if compared:
            tests = [paired(scores, name, metric) for name in systems]
            columns.append(Column(group, "", "difference", [test[0] for test in tests]))
            columns.append(Column(group, "", "p", [test[1] for test in tests]))
    caption += _brackets(columns)
    if compared:
        caption += f" Differences are from {scores.get('baseline', 'the baseline')}, paired by "
        caption += "query; p is not corrected for multiple comparisons."
    coverage = [Cell(number(statistic(scores, name, "coverage@10"), ".1%")) for name in systems]
    if any(cell.text != MISSING for cell in coverage):
        columns.append(Column("Coverage@10", "", "of the catalogue", coverage))
    return Table(title, caption, systems, columns)


def _brackets(columns: list[Column]) -> str:
    shown = any(cell.interval for column in columns for cell in column.cells)
    return " Brackets hold 95% bootstrap intervals." * shown


def _by_popularity(scores: Scores) -> Iterator[Table]:
    systems = systems_of([scores])
    results = [statistic(scores, name, "by_popularity") or {} for name in systems]
    bands = {band: found for result in results for band, found in result.items()}
    columns = [
        Column(
            band,
            query_count(found),
            metric_name(metric),
            ranked([result.get(band, {}).get(metric) for result in results], metric),
        )
        for band, found in bands.items()
        for metric in _COMPARED_METRICS
        if found["queries"]
    ]
    if columns:
        yield Table("By the target's popularity", scope(scores), systems, columns)


def _by_seed(scores: Scores) -> Iterator[Table]:
    seeds = scores.get("seeds", [])
    found = {name: statistic(scores, name, "by_seed") for name in systems_of([scores])}
    results = {name: result for name, result in found.items() if result}
    columns = [
        Column(
            metric_name(metric),
            "",
            f"seed {seed}",
            ranked([dict(enumerate(r.get(metric, []))).get(n) for r in results.values()], metric),
        )
        for metric in _COMPARED_METRICS
        for n, seed in enumerate(seeds)
    ]
    if results and columns:
        yield Table("By seed", scope(scores), list(results), columns, folded=True)


def cutoffs_of(scores: Scores) -> dict[str, list[int]]:
    """Such as {"ndcg": [1, 5, 10], ...}, in the paper's order even if the JSON was sorted."""
    metrics = {metric for result in scores["systems"].values() for metric in result}
    return {
        family: sorted(int(m.partition("@")[2]) for m in metrics if m.startswith(f"{family}@"))
        for family in ("ndcg", "hr", "map")
    }


def _every_cutoff(scores: Scores) -> Table:
    systems = systems_of([scores])
    columns = [
        Column(metric_name(family), "", f"@{k}", values(scores, systems, f"{family}@{k}"))
        for family, cutoffs in cutoffs_of(scores).items()
        for k in cutoffs
    ]
    return Table("Every metric at every K", scope(scores), systems, columns, folded=True)
