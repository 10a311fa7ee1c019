"""`jplcont.Evaluator`: anyone's lists, scored on a workdir's test beside its own systems."""

import logging
from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from jplcont.data.formats.in_memory import id_of, ids_in
from jplcont.data.formats.problems import blaming
from jplcont.data.ragged import Ragged
from jplcont.data.splits import rows_of
from jplcont.errors import InputError, check_not_url
from jplcont.eval.outside_lists import as_rows
from jplcont.eval.scores import ALL_GROUPS, Outcomes, query_values
from jplcont.eval.tasks import MAIN, Asked, Continuation, NextTrack, Outcome
from jplcont.pipeline.evaluation import Tested, last_tested
from jplcont.system.forks import check_not_forked
from jplcont.system.manifest import Summary
from jplcont.system.workdir import Workdir

_CHUNK = 10_000  # lists, so that the memory needed does not grow with their number
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Query:
    id: str
    seed: list[str]
    title: str | None  # only the `challenge` protocol shows titles
    k: int  # the places of a list that are scored


@dataclass(frozen=True)
class Scores:
    systems: dict[str, dict[str, float]]  # by system, then metric
    against: str
    missing: dict[str, int]  # for each system of yours, the queries that had no list
    results: Summary = field(repr=False)  # what `evaluate --lists --json` prints
    per_query: pl.DataFrame = field(repr=False)

    @property
    def intervals(self) -> dict[str, dict[str, list[float]]]:
        """95%, by system and metric."""
        return self._statistics("intervals")

    @property
    def differences(self) -> dict[str, dict[str, Any]]:
        """From the system `against`, by system and metric: "difference", "interval" and "p"."""
        return self._statistics("against_baseline")

    def _statistics(self, key: str) -> Summary:
        pooled = self.results.get("challenge", {}).get(ALL_GROUPS, {}).get("statistics", {})
        return {
            name: one[key] | pooled.get(name, {}).get(key, {})
            for name, one in self.results["statistics"].items()
            if key in one
        }


class Evaluator:
    def __init__(self, tested: Tested) -> None:
        self._tested, self._evaluation = tested, tested.evaluation
        self._tasks: dict[str, tuple[NextTrack | Continuation, Asked, list[str]]] = {}
        playlists = tested.evaluation.asked_playlists
        self._catalog, keys = playlists.catalog, playlists.ids()
        if playlists.keys == [] or (any(playlists.keys or []) and keys != playlists.keys):
            _log.warning(
                "The queries are numbered from 0, and do not go by the ids in your data, because "
                "those repeat or an earlier release did not store them. Use each query's own id."
            )
        for title, task in tested.evaluation.tasks.items():
            if not isinstance(task, str) and task.asked:
                ending = "" if title == MAIN else f":{title}"
                ids = [keys[number] + ending for number in task.asked.playlists.tolist()]
                self._tasks[title] = task, task.asked, ids

    @classmethod
    def load(cls, workdir: str | PathLike[str], queries: int | None = None) -> Self:
        """With the queries of the workdir's last scores, or with a sample of this many."""
        check_not_forked()
        check_not_url(workdir)
        if queries is not None and not (isinstance(queries, int) and queries > 0):
            raise InputError(f"queries must be a whole number from 1, not {queries!r}")
        with closing(Workdir(Path(workdir).expanduser())) as folder:
            return cls(last_tested(folder, queries))

    @cached_property
    def train(self) -> list[list[str]]:
        """The playlists that the scored model learnt from, without any held-out track."""
        split = self._evaluation.split
        lists = split.train.take(np.flatnonzero(split.train.lengths))
        return self._catalog.id_lists(Ragged(split.vocabulary[lists.values], lists.offsets))

    @cached_property
    def train_ids(self) -> list[str]:
        """The id of each playlist in `train`."""
        ids = self._evaluation.playlists.ids()
        return [ids[number] for number in np.flatnonzero(self._evaluation.split.train.lengths)]

    @cached_property
    def validation(self) -> dict[str, str]:
        """By playlist id, the held-out track that follows its list in `train`, if that is known."""
        split, ids = self._evaluation.split, self._evaluation.playlists.ids()
        known = split.validation_targets >= 0
        tracks = self._catalog.take(split.vocabulary[split.validation_targets[known]]).ids
        return {
            ids[number]: track for number, track in zip(split.queried[known], tracks, strict=True)
        }

    @cached_property
    def queries(self) -> list[Query]:
        queries = []
        for task, asked, ids in self._tasks.values():
            seeds = self._catalog.id_lists(asked.seeds)
            parts = zip(ids, seeds, asked.titles or [None] * len(ids), strict=True)
            queries += [Query(*one, task.depth) for one in parts]
        return queries

    def score(self, lists: Mapping[str, Mapping[Any, Any]], against: str | None = None) -> Scores:
        """`lists` has, for each system's name, each query's id and its track ids, the best first.

        Differences are paired with the system `against`, by default the workdir's own model.
        """
        own, against = self._tested.ours | self._tested.baselines, against or self._tested.system
        if not isinstance(lists, Mapping) or not all(
            isinstance(one, Mapping) for one in lists.values()
        ):
            raise InputError('lists come by system and by query, as {"mine": {query.id: [ids]}}')
        if against not in own and against not in lists:
            raise InputError(f"against={against!r} is none of {', '.join([*lists, *own])}")
        outcomes: Outcomes = {}
        counts: dict[str, Summary] = {}
        for name, by_query in lists.items():
            if name in own or not isinstance(name, str):
                raise InputError(
                    f"{name!r} cannot name a system; choose text other than {list(own)}"
                )
            with blaming(f"the lists of {name!r}"):
                outcome, counts[name] = self._outcome(by_query)
            outcomes[name] = [outcome]
            if missing := counts[name]["missing"]:
                _log.warning("%s has no list for %d queries, which count as misses.", name, missing)
        outcomes |= own
        results = self._evaluation.scores(outcomes, [against]) | {"lists": counts}
        missed = {name: one["missing"] for name, one in counts.items()}
        return Scores(results["systems"], against, missed, results, self._per_query(outcomes))

    def _outcome(self, by_query: Mapping[Any, Any]) -> tuple[dict[str, Outcome], Summary]:
        lists = {id_of(query, "queries"): tracks for query, tracks in by_query.items()}
        known = [query for *_, ids in self._tasks.values() for query in ids]
        if len(lists) < len(by_query):
            raise InputError("a query has two lists, under its id as text and as a number")
        if unknown := lists.keys() - set(known):
            raise InputError(
                f"{len(unknown):,} unknown queries, such as {min(unknown)!r}; this test has "
                f"{len(known):,}, with ids like {known[0]!r}"
            )
        outcome, counts = {}, Counter[str]()
        rows_by_place = rows_of(self._evaluation.split.vocabulary, len(self._catalog))
        for title, (task, asked, ids) in self._tasks.items():
            rows = np.empty((len(ids), task.depth), np.int32)
            for start, seeds in zip(
                range(0, len(ids), _CHUNK), asked.seeds.parts(_CHUNK), strict=True
            ):
                own = {
                    one: ids_in(lists.get(one, ()), f"query {one!r}")
                    for one in ids[start : start + _CHUNK]
                }
                rows[start : start + _CHUNK], found = as_rows(
                    own, seeds, task.depth, self._catalog, rows_by_place
                )
                counts.update(found)
            outcome[title] = task.outcome(rows)
        counts["missing"] = len(known) - len(lists)
        return outcome, dict(counts)

    def _per_query(self, outcomes: Outcomes) -> pl.DataFrame:
        parts = []
        for name, [by_task] in outcomes.items():
            for title, (_, _, ids) in self._tasks.items():
                columns: dict[str, Any] = {"system": name, "query": ids, "task": title}
                if (ranks := by_task[title].get("ranks")) is not None:
                    listed = np.where(ranks <= NextTrack.depth, ranks, np.nan)
                    columns["rank"] = pl.Series(listed, nan_to_null=True).cast(pl.Int32)
                parts.append(pl.DataFrame(columns | dict(query_values(by_task[title]))))
        return pl.concat(parts, how="diagonal")
