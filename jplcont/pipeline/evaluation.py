"""Test scores of stored models, beside the baselines. Each system is evaluated once."""

import logging
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from jplcont.config.settings import Config
from jplcont.data.audio.library import completed, completed_digest
from jplcont.data.copies import copies_summary, copies_under
from jplcont.data.playlists import Playlists
from jplcont.data.splits import Split
from jplcont.errors import InputError
from jplcont.eval.scores import Outcomes, scores_of
from jplcont.eval.tasks import EvaluationTask, tasks_of
from jplcont.pipeline.cold_start import Predicted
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
        self._workdir, self._config, self._inputs, self._split = workdir, config, inputs, split
        self.seconds: dict[str, float] = {}  # each system's, with its setting up
        self._limit, self._library = limit, workdir.finished("library") if config.audio else None
        catalog = self._library and self._library.summary["catalog"]
        self._cache_key = [split.identity, inputs.identity, limit, config.seed, catalog]

    @cached_property
    def _playlists(self) -> Playlists:
        playlists, library = Playlists.load(self._inputs.folder), self._library
        return completed(playlists, library.folder, library.summary) if library else playlists

    @cached_property
    def _tasks(self) -> dict[str, EvaluationTask]:
        protocol, seed = self._config.split.protocol, self._config.seed
        return tasks_of(protocol, self._split.folder, self._playlists, self._limit, seed)

    def _evaluated(self, slot: str, upstream: list[Any], systems: Callable[[], Named]) -> Outcomes:
        def fill(folder: Path) -> Summary:
            cache_compilations()
            outcomes, began = {}, time.perf_counter()
            seconds: Summary = {}
            tasks = {title: one for title, one in self._tasks.items() if not isinstance(one, str)}
            for name, system in systems():
                _log.info("Testing %s", name)
                outcomes[name] = {title: task.evaluate(system) for title, task in tasks.items()}
                del system  # there may be no room for the next one's table beside it
                seconds[name] = time.perf_counter() - began - sum(seconds.values())
            if cluster.leading():
                save_params(folder / _OUTCOMES, outcomes)
            return seconds

        cache_key = [*upstream, *self._cache_key]
        stage = self._workdir.stage(f"scores.{slot}", cache_key, fill, together=True)
        self.seconds |= stage.summary
        return {name: [one] for name, one in load_params(stage.folder / _OUTCOMES).items()}

    def of_model(self, slot: str, model: Stage) -> Outcomes:
        def systems() -> Named:
            return model_systems(Bundle.load(model.folder), self._playlists.names, device_mesh())

        return self._evaluated(slot, [model.identity], systems)

    def of_baselines(self, slot: str, word2vec: Stage | None, encoder: Stage | None) -> Outcomes:
        def systems() -> Named:
            split = Split.load(self._split.folder)
            content = "audio" if self._config.audio else "features"
            vectors = load_vectors(word2vec) if word2vec else None
            predicted = Predicted.load(encoder.folder) if encoder else None
            return baselines(split, self._playlists, vectors, predicted, content, device_mesh())

        upstream = [stage and stage.identity for stage in (word2vec, encoder)]
        return self._evaluated(f"{slot}.baselines", upstream, systems)

    def scores(self, outcomes: Outcomes, compared_with: Sequence[str]) -> Summary:
        counts = Split.load(self._split.folder).counts()
        scores = scores_of(self._tasks, outcomes, counts, compared_with)
        copies = copies_summary(self._config, copies_under(self._config, self._playlists.tracks))
        return {"protocol": self._config.split.protocol, "older_copies": copies} | scores


def scored_fit(workdir: Workdir) -> Stage:
    model = workdir.model()
    scored = workdir.upstream(model, SCORED) if SCORED in model.summary else model
    if scored is None:
        raise InputError(f"training in {workdir.path} is unfinished; `run` or `train` completes it")
    return scored


def evaluated(workdir: Workdir, limit: int | None) -> Summary:
    """The scored fit of the model that answers."""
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
    own = evaluation.of_model(MODEL, model)
    used = (workdir.upstream(model, kind) for kind in ("word2vec", "encoder"))
    others = evaluation.of_baselines(MODEL, *used)
    scores = evaluation.scores(own | others, list(others))
    system = next(iter(own))
    return scores | {
        "model": workdir.model().identity,
        "test_seconds": evaluation.seconds,
        "system": system,
        "metrics": scores["systems"][system],
        "seeds": [config.seed],
    }
