"""Which tables are made from scores."""

from collections.abc import Iterable, Iterator

from jplcont.report import wording
from jplcont.report.columns import estimates, paired, ranked, statistic, systems_of, values
from jplcont.report.contents import Scores
from jplcont.report.table import Cell, Column, Table
from jplcont.report.wording import CHALLENGE_METRICS, metric_name, query_count, scope

HEADLINE_METRICS = ("ndcg@10", "hr@10", "map@10")
_COMPARED_METRICS = HEADLINE_METRICS[:2]


def side_by_side(tests: dict[str, Scores]) -> Table:
    """The paper's Table 1."""
    caption = "Compare within a protocol, since their tests differ. The best of a column is bold."
    if "cold" in tests:
        caption += " Under cold, the targets are ranked in the full catalogue."
    metrics = HEADLINE_METRICS if len(tests) <= 3 else _COMPARED_METRICS  # what fits the page
    return _across("Every system under every protocol", caption, tests, metrics)


def tables_of(scores: Scores) -> Iterator[Table]:
    """The tables of one test or view."""
    caption = f"{scope(scores)} {wording.conditions(scores)}"
    yield _comparison("Scores at 10", caption, scores, _COMPARED_METRICS)
    yield from _by_popularity(scores)
    yield from _by_seed(scores)
    yield _every_cutoff(scores)


def challenge_tables(protocol: str, groups: dict[str, Scores]) -> Iterator[Table]:
    scored = {name: group for name, group in groups.items() if "skipped" not in group}
    if not scored:
        return
    if overall := scored.get("all groups"):
        caption = " ".join([scope(overall), *CHALLENGE_METRICS.values()])
        yield _comparison("All seed groups", caption, overall, CHALLENGE_METRICS)
    for metric, definition in CHALLENGE_METRICS.items():
        title = f"{metric_name(metric)} by seed group"
        yield _across(title, f"Protocol {protocol}. {definition}", scored, [metric])


def _across(title: str, caption: str, tests: dict[str, Scores], metrics: Iterable[str]) -> Table:
    systems = systems_of(*tests.values())
    columns = [
        Column(name, metric_name(metric), estimates(scores, systems, metric), query_count(scores))
        for name, scores in tests.items()
        for metric in metrics
    ]
    return Table(title, caption + _brackets(columns), systems, columns)


def _comparison(title: str, caption: str, scores: Scores, metrics: Iterable[str]) -> Table:
    systems = systems_of(scores)
    compared = any(statistic(scores, name, "against_baseline") for name in systems)
    columns = []
    for metric in metrics:
        group = metric_name(metric)
        columns.append(Column(group, "score", estimates(scores, systems, metric)))
        if compared:
            tests = [paired(scores, name, metric) for name in systems]
            columns.append(Column(group, "difference", [test[0] for test in tests]))
            columns.append(Column(group, "p", [test[1] for test in tests]))
    caption += _brackets(columns)
    if compared:
        caption += f" Differences are from {scores.get('baseline', 'the baseline')}, paired by "
        caption += "query; p is not corrected for multiple comparisons."
    shares = [statistic(scores, name, "coverage@10") for name in systems]
    if any(share is not None for share in shares):
        coverage = [Cell(wording.number(share, ".1%")) for share in shares]
        columns.append(Column("Coverage@10", "of the catalogue", coverage))
    return Table(title, caption, systems, columns)


def _brackets(columns: list[Column]) -> str:
    shown = any(cell.interval for column in columns for cell in column.cells)
    return " Brackets hold 95% bootstrap intervals." if shown else ""


def _by_popularity(scores: Scores) -> Iterator[Table]:
    """Each band is shown as a test of its own."""
    bands: dict[str, Scores] = {}
    for name in scores["systems"]:
        for band, result in (statistic(scores, name, "by_popularity") or {}).items():
            if result["queries"]:
                bands.setdefault(band, {"queries": result["queries"], "systems": {}})
                bands[band]["systems"][name] = result
    if bands:
        yield _across("By the target's popularity", scope(scores), bands, _COMPARED_METRICS)


def _by_seed(scores: Scores) -> Iterator[Table]:
    systems = [name for name in systems_of(scores) if statistic(scores, name, "by_seed")]
    columns = []
    for metric in _COMPARED_METRICS:
        for n, seed in enumerate(scores.get("seeds", [])):
            results = [statistic(scores, name, "by_seed", metric)[n] for name in systems]
            columns.append(Column(metric_name(metric), f"seed {seed}", ranked(results, metric)))
    if systems and columns:
        yield Table("By seed", scope(scores), systems, columns, folded=True)


def cutoffs_of(scores: Scores) -> dict[str, list[int]]:
    """Such as {"ndcg": [1, 5, 10], ...}, in the paper's order even if the JSON was sorted."""
    metrics = {metric for result in scores["systems"].values() for metric in result}
    return {
        family: sorted(int(m.partition("@")[2]) for m in metrics if m.startswith(f"{family}@"))
        for family in ("ndcg", "hr", "map")
    }


def _every_cutoff(scores: Scores) -> Table:
    systems = systems_of(scores)
    columns = [
        Column(metric_name(family), f"@{k}", values(scores, systems, f"{family}@{k}"))
        for family, cutoffs in cutoffs_of(scores).items()
        for k in cutoffs
    ]
    return Table("Every metric at every K", scope(scores), systems, columns, folded=True)
