"""Several workdirs side by side: the settings that differ, and their scores."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jplcont.config.settings import flattened
from jplcont.errors import InputError, check_not_url
from jplcont.eval.metrics import per_query
from jplcont.eval.scores import summary_of
from jplcont.eval.statistics import Values
from jplcont.eval.tasks import MAIN, NextTrack
from jplcont.pipeline.evaluation import last_tested
from jplcont.pipeline.remembered import PATHS
from jplcont.system.checksum import checksum
from jplcont.system.given import is_given
from jplcont.system.manifest import Summary
from jplcont.system.workdir import Workdir

_NO_EFFECT = ("spectrograms.", "cluster.", "report.", "eval.queries", "train.profile")


class _Run(NamedTuple):
    settings: Summary
    queries: str  # a checksum of their seeds and targets
    answering: tuple[str, Values]
    alone: tuple[str, Values]  # the sequence model


def _run(path: str) -> _Run:
    check_not_url(path)
    with closing(Workdir(Path(path).expanduser())) as workdir:
        tested = last_tested(workdir)
    task, catalog = tested.evaluation.tasks[MAIN], tested.evaluation.asked_playlists.catalog
    settings = flattened(tested.evaluation.config)
    for name in PATHS:
        if settings[name] and is_given(settings[name]):
            settings[name] = f"from Python, {Path(settings[name]).parent.name[-8:]}"
    assert isinstance(task, NextTrack) and task.asked
    # By id and in the order of their hashes, since workdirs may number and order them differently.
    ids, seeds = catalog.frame["track_id"].hash().to_numpy(), task.asked.seeds
    places = np.arange(len(seeds.values)) - seeds.offsets[seeds.owners()]
    terms = ids[seeds.values] * (2 * places + 3).astype(np.uint64)
    hashes = np.add.reduceat(terms, seeds.offsets[:-1]) + ids[task.asked.truths.values]
    order = np.argsort(hashes, kind="stable")
    queries = checksum(hashes[order])
    systems = [(name, per_query(one[0][MAIN]["ranks"][order])) for name, one in tested.ours.items()]
    return _Run(settings, queries, systems[0], systems[-1])


def compare(paths: Sequence[str]) -> Summary:
    """Each run is paired with the first one that has the same queries."""
    if len(set(paths)) < max(len(paths), 2):
        raise InputError("compare needs two workdirs or more, each named once")
    runs = {path: _run(path) for path in paths}
    differing = [
        name
        for name in runs[paths[0]].settings
        if len({run.settings[name] for run in runs.values()}) > 1
        and not name.startswith(_NO_EFFECT)
    ]
    found: Summary = {}
    for path, run in runs.items():
        first = next(other for other in paths if runs[other].queries == run.queries)
        paired = runs[first] if first != path else None
        found[path] = {
            "settings": {name: run.settings[name] for name in differing},
            "queries": len(run.answering[1]["ndcg@10"]),
            "same_queries_as_first": first == paths[0],
            "paired_with": first if paired else None,
            "answering": _scores(*run.answering, paired.answering[1] if paired else None),
            "sequence_model": _scores(*run.alone, paired.alone[1] if paired else None),
        }
    return {"runs": found}


def _scores(system: str, own: Values, other: Values | None) -> Summary:
    values = {"own": own} if other is None else {"own": own, "other": other}
    summary = summary_of(values, [list(values)[-1]], "ndcg@10")
    statistics = summary["statistics"]["own"]
    return {
        "system": system,
        "metrics": summary["systems"]["own"],
        "intervals": statistics["intervals"],
        "differences": statistics.get("against_baseline"),
    }
