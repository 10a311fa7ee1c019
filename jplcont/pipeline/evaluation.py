"""Test scores of stored models, beside the baselines. Each system is evaluated once."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from jplcont.config.settings import Config, overridden
from jplcont.data.audio.library import completed, completed_digest
from jplcont.data.copies import copies_summary, copies_under
from jplcont.data.playlists import Playlists
from jplcont.data.protocols import Holdout
from jplcont.data.splits import Split
from jplcont.errors import InputError
from jplcont.eval.scores import Outcomes, scores_of
from jplcont.eval.tasks import EvaluationTask, tasks_of
from jplcont.pipeline.cold_start import Predicted
from jplcont.pipeline.own_test import OwnTest, own_test
from jplcont.pipeline.results import RESULTS, stored_scores
from jplcont.pipeline.systems import Named, baselines, model_systems
from jplcont.pipeline.track_vectors import load_vectors
from jplcont.recommend.bundle import Bundle, load_params, read_description, save_params
from jplcont.system import cluster
from jplcont.system.hardware import cache_compilations
from jplcont.system.manifest import MODEL, SCORED, Summary
from jplcont.system.mesh import device_mesh
from jplcont.system.workdir import Stage, Workdir

_OUTCOMES = "outcomes.npz"
_log = logging.getLogger(__name__)


class Evaluation:
    def __init__(self, workdir: Workdir, split: Stage, config: Config, limit: int | None) -> None:
        inputs = workdir.finished("inputs")
        assert inputs
        self._workdir, self.config, self._inputs, self._split = workdir, config, inputs, split
        self.seconds: dict[str, float] = {}  # each system's, with its setting up
        self._limit, self._library = limit, workdir.finished("library") if config.audio else None
        catalog = self._library and self._library.summary["catalog"]
        self._cache_key = [split.identity, inputs.identity, limit, config.seed, catalog]
        self._test = workdir.finished("test") if config.test else None
        if self._test:
            own = {
                "test": self._test.summary["path"],
                "split.keep_copies": self._test.summary["keep_copies"],
            }
            self.config = overridden(config, own)
            self._cache_key.append(self._test.entry["recipe"])
        elif config.test:
            raise InputError(f"{workdir.path} has lost its test playlists; `run` reads them again")

    @cached_property
    def playlists(self) -> Playlists:
        playlists, library = Playlists.load(self._inputs.folder), self._library
        return completed(playlists, library.folder, library.summary) if library else playlists

    @cached_property
    def split(self) -> Split:
        return Split.load(self._split.folder)

    @cached_property
    def _own_test(self) -> OwnTest | None:
        return (
            own_test(Playlists.load(self._test.folder), self.playlists, self.config)
            if self._test
            else None
        )

    @property
    def asked_playlists(self) -> Playlists:
        """The queries are cut from these, and the tasks' tracks are places in their catalogue."""
        return self._own_test.playlists if self._own_test else self.playlists

    @cached_property
    def tasks(self) -> dict[str, EvaluationTask]:
        protocol, playlists, holdout = self.config.split.protocol, self.playlists, None
        if self._own_test:
            playlists, holdout, _ = self._own_test
        elif protocol in ("cold", "challenge", "time"):
            holdout = Holdout.load(self._split.folder)
        return tasks_of(protocol, self.split, holdout, playlists, self._limit, self.config.seed)

    def _evaluated(self, slot: str, upstream: list[Any], systems: Callable[[], Named]) -> Outcomes:
        def fill(folder: Path) -> Summary:
            cache_compilations()
            outcomes, began = {}, time.perf_counter()
            seconds: Summary = {}
            tasks = {title: one for title, one in self.tasks.items() if not isinstance(one, str)}
            for name, system in systems():
                _log.info("Testing %s", name)
                outcomes[name] = {title: task.evaluate(system) for title, task in tasks.items()}
                del system  # there may be no room for the next one's table beside it
                seconds[name] = time.perf_counter() - began - sum(seconds.values())
            if cluster.leading():
                save_params(folder / _OUTCOMES, outcomes)
            return seconds

        cache_key = [*upstream, *self._cache_key]
        slot = f"scores.{slot}.sample" if self._limit else f"scores.{slot}"
        if not self._workdir.finished(slot, cache_key):  # reading needs no lock
            self._workdir.claim()
        stage = self._workdir.stage(slot, cache_key, fill, together=True)
        self.seconds |= stage.summary
        return {name: [one] for name, one in load_params(stage.folder / _OUTCOMES).items()}

    def of_model(self, slot: str, model: Stage) -> Outcomes:
        def systems() -> Named:
            return model_systems(Bundle.load(model.folder), self.playlists.names, device_mesh())

        return self._evaluated(slot, [model.identity], systems)

    def of_baselines(self, slot: str, word2vec: Stage | None, encoder: Stage | None) -> Outcomes:
        def systems() -> Named:
            content = "audio" if self.config.audio else "features"
            vectors = load_vectors(word2vec) if word2vec else None
            predicted = Predicted.load(encoder.folder) if encoder else None
            return baselines(self.split, self.playlists, vectors, predicted, content, device_mesh())

        upstream = [stage and stage.identity for stage in (word2vec, encoder)]
        return self._evaluated(f"{slot}.baselines", upstream, systems)

    def scores(self, outcomes: Outcomes, compared_with: Sequence[str]) -> Summary:
        """On the tasks that every system has an outcome for."""
        config, stored = self.config, self._split.summary
        tasks = {
            title: task
            for title, task in self.tasks.items()
            if isinstance(task, str) or all(title in seeds[0] for seeds in outcomes.values())
        }
        scores = {"protocol": config.split.protocol, "older_copies": stored.get("older_copies")}
        if "older_copies" not in stored:  # up to release 0.4
            scores["older_copies"] = copies_summary(
                config, copies_under(config, self.playlists.tracks)
            )
        if "time" in stored:
            scores["time"] = stored["time"]
        if self._test and self._own_test:
            scores["test"] = self._own_test.summary | {
                "skipped": self._test.summary["skipped"],
                "digest": self._test.entry["recipe"],
            }
        return scores | scores_of(tasks, outcomes, self.split.counts(), compared_with)


def scored_fit(workdir: Workdir) -> Stage:
    model = workdir.model()
    scored = workdir.upstream(model, SCORED) if SCORED in model.summary else model
    if scored is None:
        raise InputError(f"training in {workdir.path} is unfinished; `run` or `train` completes it")
    return scored


@dataclass(frozen=True, eq=False)
class Tested:
    """The scored fit of the model that answers."""

    evaluation: Evaluation
    ours: Outcomes  # the system that answers comes first
    baselines: Outcomes

    @property
    def system(self) -> str:
        return next(iter(self.ours))


def tested(workdir: Workdir, limit: int | None) -> Tested:
    model = scored_fit(workdir)
    split = workdir.upstream(model, "split")
    config, _ = read_description(model.folder)
    inputs, library = workdir.finished("inputs"), config.audio and workdir.finished("library")
    read = inputs and completed_digest(inputs.summary["digest"], library.summary if library else {})
    if split is None or split.summary["playlists"] != read:
        raise InputError(
            f"the playlists in {workdir.path} or their split have changed since its model was "
            "trained; `run` or `train` makes a new one"
        )
    evaluation = Evaluation(workdir, split, config, limit)
    ours = evaluation.of_model(MODEL, model)
    used = (workdir.upstream(model, kind) for kind in ("word2vec", "encoder"))
    return Tested(evaluation, ours, evaluation.of_baselines(MODEL, *used))


def evaluated(workdir: Workdir, limit: int | None) -> Summary:
    found = tested(workdir, limit)
    scores = found.evaluation.scores(found.ours | found.baselines, list(found.baselines))
    return scores | {
        "model": workdir.model().identity,
        "test_seconds": found.evaluation.seconds,
        "system": found.system,
        "metrics": scores["systems"][found.system],
        "seeds": [found.evaluation.config.seed],
        "query_limit": limit,
    }


def last_tested(workdir: Workdir, limit: int | None = None) -> Tested:
    """Without a `limit`, on the queries of the workdir's last scores."""
    scores = stored_scores(workdir, RESULTS) or {}
    if limit is None and scores and scores["queries"] < scores["test_playlists"]:
        limit = scores["queries"]
    return tested(workdir, limit or scores.get("query_limit"))
