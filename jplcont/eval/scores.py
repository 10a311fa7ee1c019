"""From each system's outcomes to the figures that are printed and stored."""

from collections.abc import Mapping, Sequence

import numpy as np

from jplcont.eval.metrics import per_query
from jplcont.eval.statistics import Values, compared
from jplcont.eval.tasks import MAIN, Continuation, EvaluationTask, NextTrack, Outcome
from jplcont.system.manifest import Summary

ALL_GROUPS = "all groups"
_PLAYS = {"no plays": 0, "1-4 plays": 1, "5-19 plays": 5, "20-99 plays": 20, "100 or more": 100}
Outcomes = dict[str, list[dict[str, Outcome]]]  # by system, then seed, then task


def scores_of(
    tasks: Mapping[str, EvaluationTask],
    outcomes: Outcomes,
    counts: np.ndarray,
    baselines: Sequence[str],
) -> Summary:
    """In each task the baseline row is the best of the `baselines`."""
    views: dict[str, Summary] = {}
    groups: dict[str, Summary] = {}
    continued: list[dict[str, Values]] = []
    for title, task in tasks.items():
        if isinstance(task, str):
            groups[title] = {"skipped": task}
            continue
        by_seed = {name: [one[title] for one in seeds] for name, seeds in outcomes.items()}
        if isinstance(task, Continuation):
            continued.append({name: _mean(seeds) for name, seeds in by_seed.items()})
            groups[title] = summary_of(continued[-1], baselines, "ndcg")
        else:
            views[title] = _next_track(task, by_seed, counts, baselines)
    scores = views.pop(MAIN)
    if continued:
        pooled = {
            name: {
                metric: np.concatenate([one[name][metric] for one in continued])
                for metric in values
            }
            for name, values in continued[0].items()
        }
        cut_from = [
            task.asked.playlists for task in tasks.values() if isinstance(task, Continuation)
        ]
        groups[ALL_GROUPS] = summary_of(pooled, baselines, "ndcg", np.concatenate(cut_from))
        for name, metrics in groups[ALL_GROUPS]["systems"].items():
            scores["systems"][name] |= metrics
    return scores | {key: part for key, part in (("views", views), ("challenge", groups)) if part}


def query_values(outcome: Outcome) -> Values:
    """Each metric for each query of a task."""
    return per_query(outcome["ranks"]) if "ranks" in outcome else outcome


def _mean(seeds: Sequence[Values]) -> Values:
    return {metric: np.mean([one[metric] for one in seeds], 0) for metric in seeds[0]}


def summary_of(
    values: Mapping[str, Values],
    baselines: Sequence[str],
    headline: str,
    playlists: np.ndarray | None = None,
) -> Summary:
    means = {name: {m: float(one.mean()) for m, one in of.items()} for name, of in values.items()}
    baseline = max(baselines, key=lambda name: means[name][headline])
    queries = len(values[baseline][headline])
    return {
        "queries": queries,
        "systems": means,
        "baseline": baseline,
        "statistics": compared(values, baseline, playlists),
    }


def _next_track(
    task: NextTrack,
    outcomes: Mapping[str, list[Outcome]],
    counts: np.ndarray,
    baselines: Sequence[str],
) -> Summary:
    histories, targets = task.queries.histories, task.queries.targets
    by_seed = {name: [per_query(one["ranks"]) for one in seeds] for name, seeds in outcomes.items()}
    values = {name: _mean(seeds) for name, seeds in by_seed.items()}
    summary, candidates = summary_of(values, baselines, "ndcg@10"), int(task.allowed.sum())

    bands = np.digitize(counts[targets] * (targets >= 0), list(_PLAYS.values())) - 1
    members = {label: bands == band for band, label in enumerate(_PLAYS) if band in bands}
    for name, statistics in summary["statistics"].items():
        statistics["coverage@10"] = (
            float(np.mean([one["shown"] for one in outcomes[name]])) / candidates
        )
        statistics["by_popularity"] = {
            label: {"queries": int(mask.sum())}
            | {m: float(values[name][m][mask].mean()) for m in ("ndcg@10", "hr@10")}
            for label, mask in members.items()
        }
        if len(seeds := by_seed[name]) > 1:
            statistics["by_seed"] = {m: [float(one[m].mean()) for one in seeds] for m in seeds[0]}

    owners, unreachable = histories.owners(), targets < 0
    unreachable[owners[histories.values == targets[owners]]] = True
    sizes = {"test_playlists": task.total, "candidates": candidates}
    return summary | sizes | {"unreachable": int(unreachable.sum())}
