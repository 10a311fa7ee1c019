"""The training stages: the scored fit, and the served one that continues it on every position."""

import json
import math
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import jax
import numpy as np

from jplcont.config.settings import overridden
from jplcont.data.playlists import Playlists
from jplcont.data.ragged import Ragged
from jplcont.data.splits import Split, rows_of, unsplit
from jplcont.models.table import row_blocks
from jplcont.pipeline.cold_start import Predicted, calibrated
from jplcont.pipeline.fitting import Fitting
from jplcont.pipeline.reranking import learn_ranker
from jplcont.recommend.bundle import ENCODER, INPUT_ROWS, TABLE, TITLES, Bundle
from jplcont.system import cluster
from jplcont.system.manifest import Summary
from jplcont.train.sequence_task import Start, sequence_task, track_vectors
from jplcont.train.tables import read_table
from jplcont.train.task import State, Task
from jplcont.train.track_parts import CONTENT, INPUTS, TrackParts, input_rows

_RANKER_SHARE = 0.1  # of the time
_SERVED_SHARE = 0.1  # of the scored fit's steps, and an epoch at most
_SERVED_RATE_SCALE = 0.3
_RAREST = 1000


@dataclass(frozen=True, eq=False)
class TrainingInputs:
    """What a recommender is made from, besides its split."""

    playlists: Playlists
    predicted: Predicted | None = None  # with it, tracks that have only content get rows
    encoder: Path | None = None

    def with_cold_tracks(self, vocabulary: np.ndarray) -> np.ndarray:
        if self.predicted is None:
            return vocabulary
        rest = np.setdiff1d(self.predicted.tracks, vocabulary)
        return np.append(vocabulary, self.playlists.catalog.sorted_by_id(rest))


def learn_scored(
    fitting: Fitting,
    split: Split,
    training: TrainingInputs,
    pretrained: Callable[[slice], np.ndarray] | None,
    groups: np.ndarray | None,
) -> Summary:
    """`pretrained` gives unit vectors for a span of rows, and zeros for rows that have none."""
    config, predicted, rows = fitting.config, training.predicted, len(split.vocabulary)
    parts = TrackParts(groups)
    if predicted and config.table.content_dropout:
        parts = replace(parts, content=predicted.vectors, clips=predicted.clips(split.vocabulary))
    first = Start(pretrained and (lambda span: pretrained(span) * config.table.norm))
    task = sequence_task(config, split, fitting.mesh, first, parts)
    train = config.train
    steps = train.steps or math.ceil(train.epochs * task.batches.steps_per_epoch)
    patience = None if train.steps else train.patience
    ranker_share = _RANKER_SHARE if config.rerank.enabled else 0
    own = replace(fitting, seconds=fitting.seconds and fitting.seconds * (1 - ranker_share))
    state, summary = own.run(task, steps, train.validate_every, patience, train.cooldown)

    began, mapping = time.perf_counter(), jax.device_get(state["params"].get(CONTENT))
    bundle, tracks = _bundle(fitting, state, task, split, training)
    if predicted:
        cold_clips = predicted.clips(tracks[bundle.played :])
        cold_start = calibrated(bundle, split, predicted, mapping, cold_clips, fitting.mesh)
        pool_stays = config.table.swapped or (mapping is None and config.split.protocol != "cold")
        bundle = replace(bundle, cold_start=cold_start)
        bundle = _placed(bundle, tracks, rows if pool_stays else bundle.played, predicted)
    if config.rerank.enabled:
        if whole := fitting.seconds:
            left = whole - summary["seconds"] - (time.perf_counter() - began)
            fitting = replace(fitting, seconds=max(left, whole * _RANKER_SHARE / 2))
        untrained = bundle.reranker(bundle.sequence(bundle.played, fitting.mesh))
        reranker, summary["ranker"] = learn_ranker(fitting, split, untrained)
        bundle = replace(bundle, ranker=reranker.ranker, source=reranker.source)
        summary["out_of_time"] |= summary["ranker"]["out_of_time"]
        summary["seconds"] += time.perf_counter() - began
    _save(bundle, training, fitting.out)
    return summary | {"from_content_alone": len(tracks) - rows}


def learn_served(fitting: Fitting, scored: Bundle, steps: int, training: TrainingInputs) -> Summary:
    """A short fit at a low learning rate, from the `scored` one that took these `steps`."""
    playlists, train = training.playlists, fitting.config.train
    split = unsplit(playlists.tracks, len(playlists.catalog))
    played = scored.played
    known = playlists.catalog.indices(scored.catalog.ids[:played])
    earlier = rows_of(known, len(playlists.catalog))[split.vocabulary]
    rare = scored.table[max(played - _RAREST, played // 2) : played].mean(0)

    models = _preceding(split.train, earlier)

    def first_rows(span: slice) -> np.ndarray:
        """A new track starts between the rarest tracks and one that it followed."""
        like = np.where(models[span, None] >= 0, scored.table[models[span]], rare)
        return np.where(earlier[span, None] >= 0, like, (like + rare) / 2)

    def first_inputs(span: slice) -> np.ndarray:
        assert scored.inputs is not None
        had = (earlier[span] >= 0) & (earlier[span] < len(scored.inputs))
        return scored.inputs[earlier[span] * had] * had[:, None]

    rate = _SERVED_RATE_SCALE * train.learning_rate
    config = overridden(fitting.config, {"train.learning_rate": rate})
    epochs = max(steps * train.batch_size * config.model.length / scored.counts.sum(), 1)
    plays = epochs * scored.counts[earlier] * (earlier >= 0)
    first = Start(first_rows, None if scored.inputs is None else first_inputs, scored.params, plays)
    task = sequence_task(config, split, fitting.mesh, first)
    steps = math.ceil(min(_SERVED_SHARE * steps, task.batches.steps_per_epoch))
    state, summary = fitting.run(task, steps, cooldown=0.5)

    bundle, tracks = _bundle(fitting, state, task, split, training)
    bundle = replace(
        bundle, cold_start=scored.cold_start, ranker=scored.ranker, source=scored.source
    )
    if training.predicted:
        bundle = _placed(bundle, tracks, len(split.vocabulary), training.predicted)
    _save(bundle, training, fitting.out)
    return summary | {"from_content_alone": len(tracks) - len(split.vocabulary)}


def _preceding(playlists: Ragged, earlier: np.ndarray) -> np.ndarray:
    """Each row's `earlier` one or, if it has none, that of a track shortly before it, or -1."""
    found, new = earlier.copy(), np.flatnonzero((earlier < 0)[playlists.values])
    starts = playlists.offsets[playlists.owners_at(new)]
    for gap in 2, 1:
        before = np.where(new - gap >= starts, earlier[playlists.values[new - gap]], -1)
        found[playlists.values[new[before >= 0]]] = before[before >= 0]
    return found


def _bundle(
    fitting: Fitting, state: State, task: Task, split: Split, training: TrainingInputs
) -> tuple[Bundle, np.ndarray]:
    """With the trained rows alone filled in, and each row's track. It empties `state`."""
    tracks = training.with_cold_tracks(split.vocabulary)
    table = fitting.new_matrix(TABLE, len(tracks))  # all processes calibrate and rerank with it
    width = fitting.config.model.width
    for span in row_blocks(len(split.vocabulary)):
        table[span] = track_vectors(state, task.resident, width, fitting.mesh, span)
    inputs = None
    if INPUTS in state:
        inputs = fitting.new_matrix(INPUT_ROWS, input_rows(split.counts()))
        read_table(state[INPUTS], len(inputs), width, inputs, fitting.mesh)
    params = {"params": jax.device_get(state["params"]["params"])}
    state.clear()
    catalog = training.playlists.catalog.take(tracks)
    bundle = Bundle(fitting.config, params, table, catalog, split.counts(), split.train, inputs)
    return bundle, tracks


def _placed(bundle: Bundle, tracks: np.ndarray, first: int, predicted: Predicted) -> Bundle:
    """The rows from `first` on come from their content."""
    clips, offsets = predicted.clips(tracks[first:]), np.zeros(len(tracks), np.float32)
    for span in row_blocks(len(clips)):
        content, rows = predicted.vectors[clips[span]], slice(first + span.start, first + span.stop)
        bundle.table[rows], offsets[rows] = bundle.cold_rows(rows.start, content)
    return replace(bundle, offsets=offsets)


def _save(bundle: Bundle, training: TrainingInputs, folder: Path) -> None:
    if cluster.leading():
        if any(training.playlists.names):
            (folder / TITLES).write_text(json.dumps(training.playlists.names))
        if training.encoder and training.encoder.exists():
            shutil.copyfile(training.encoder, folder / ENCODER)
        bundle.save(folder)
