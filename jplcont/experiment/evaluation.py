"""Test scores of a stored model, beside popularity."""

import logging
from pathlib import Path

import numpy as np

from jplcont.bundle import Bundle
from jplcont.data.splits import Split
from jplcont.errors import InputError
from jplcont.eval.metrics import summarise
from jplcont.eval.scorers import popularity_scorer
from jplcont.mesh import device_mesh
from jplcont.runtime import cache_compilations
from jplcont.workdir import Summary, Workdir

_log = logging.getLogger(__name__)


def evaluated(workdir: Workdir, slot: str, limit: int | None) -> Summary:
    model = workdir.model(slot)
    split = workdir.finished(model.summary["split_slot"])
    inputs = workdir.finished("inputs")
    current = split and inputs and split.summary["playlists"] == inputs.summary["digest"]
    if not (split and current and split.identity == model.summary["split"]):
        raise InputError(
            f"the playlists in {workdir.path} or their split have changed since its model was "
            "trained; `run` or `train` makes a new one"
        )

    def score(_: Path) -> Summary:
        return _scores(Bundle.load(model.folder), Split.load(split.folder), limit)

    return workdir.stage(f"scores.{slot}", [model.identity, limit], score, together=True).summary


def _scores(bundle: Bundle, split: Split, limit: int | None) -> Summary:
    cache_compilations()
    config, counts, mesh = bundle.config, bundle.counts, device_mesh()
    queries = split.test(limit, config.seed)
    _log.info("Ranking %d tracks for %d test playlists", len(counts), len(queries.targets))
    scorers = {
        config.model.kind: bundle.scorer(len(counts), mesh),
        "popularity": popularity_scorer(counts, mesh),
    }
    if len(split.pool):  # every target is in the pool, and a baseline can know that much
        pool_first = counts + (counts.max() + 1) * np.isin(np.arange(len(counts)), split.pool)
        scorers["popularity in the target pool"] = popularity_scorer(pool_first, mesh)
    ranks = {name: scorer.ranks(queries) for name, scorer in scorers.items()}
    systems = {name: summarise(found) for name, found in ranks.items()}
    return {
        "protocol": config.split.protocol,
        "queries": len(queries.targets),
        "test_playlists": len(split.queried),
        "candidates": len(counts),
        "unreachable": int(np.isinf(ranks["popularity"]).sum()),
        "metrics": systems[config.model.kind],
        "systems": systems,
    }
