"""The CNN stage: a predicted vector for every track with content, and a test of them."""

import math
from dataclasses import dataclass

import jax
import numpy as np
from jax.sharding import Mesh

from jplcont.data.content import Content, FeatureStore
from jplcont.data.groups import group_means
from jplcont.data.ragged import Ragged
from jplcont.data.splits import Partition, Queries
from jplcont.errors import InputError
from jplcont.eval.metrics import target_ranks
from jplcont.models.content.encoder import content_encoder, predictions
from jplcont.models.table import row_blocks, unit
from jplcont.pipeline.cold_start import CLIPS, PREDICTED
from jplcont.pipeline.fitting import Fitting
from jplcont.recommend.bundle import ENCODER, save_params
from jplcont.retrieval.scorers import vector_scorer
from jplcont.system import cluster
from jplcont.system.manifest import Summary
from jplcont.train.content_task import content_task, play_contexts

TESTED = "tested.npz"
_TESTED = 20_000
_STEPS_BETWEEN_VALIDATIONS = (10, 2000)


@dataclass(frozen=True, eq=False)
class Clips:
    """The tracks that have content. Each array has one entry for each, in the content's order."""

    content: Content
    tracks: np.ndarray  # places in the catalogue
    partitions: np.ndarray
    artists: np.ndarray  # numbered from 0; -1 where unknown


def learn_content(
    fitting: Fitting,
    front_end: str,
    clips: Clips,
    rows: np.ndarray,
    vectors: np.ndarray,
    playlists: Ragged,
) -> Summary:
    """Fit to `vectors[rows]`, where a clip has a row (else -1) and the row has a vector."""
    config, mesh = fitting.config, fitting.mesh
    present = np.concatenate([vectors[block].any(1) for block in row_blocks(len(vectors))])
    usable = (rows >= 0) & present[rows]
    by_row = np.argsort(rows)  # the catalogue's order depends on held-out positions
    train, validation, test = (
        by_row[(usable & (clips.partitions == partition))[by_row]] for partition in Partition
    )
    if not (len(train) and len(validation)):
        raise InputError(
            f"only {usable.sum()} tracks have both content and a track vector: too few to train "
            "and validate the CNN. Add more, or leave out --audio and --features"
        )
    rng = np.random.default_rng(config.seed)
    validation = rng.permutation(validation)[: config.eval.validation_queries]
    test = np.sort(rng.permutation(test)[:_TESTED])

    model = content_encoder(config, front_end)
    contexts = (
        play_contexts(playlists, len(vectors), rows) if config.cnn.loss == "ranking" else None
    )
    task = content_task(
        config, model, clips.content, vectors, rows, train, validation, mesh, contexts
    )
    epoch = task.batches.steps_per_epoch
    every = int(np.clip(epoch, *_STEPS_BETWEEN_VALIDATIONS))
    steps = math.ceil(config.cnn.epochs * epoch)
    state, summary = fitting.run(task, steps, every, config.cnn.patience)

    everything, size = np.arange(len(rows)), config.cnn.batch_size
    predicted = fitting.new_matrix(PREDICTED, len(rows)) if cluster.leading() else None
    tested = []
    parts = predictions(model, state["params"], clips.content, everything, size, mesh)
    for start, part in zip(range(0, len(rows), size), parts, strict=True):
        tested.append(part[test[slice(*np.searchsorted(test, [start, start + size]))] - start])
        if predicted is not None:
            predicted[start : start + size] = part
    if cluster.leading():
        encoder = jax.device_get(state["params"]) | {"front_end": front_end}
        if isinstance(clips.content, FeatureStore):
            encoder["scaling"] = clips.content.scaling
            encoder["bounds"] = clips.content.bounds()
            encoder["columns"] = np.array(clips.content.columns, str)
        save_params(fitting.out / ENCODER, encoder)
        np.savez(fitting.out / CLIPS, tracks=clips.tracks, rows=rows, sides=clips.partitions)

    summary["test_tracks"] = len(test)
    if len(test):
        raw, truth = np.concatenate(tested), vectors[rows[test]]
        real, artists = unit(raw), np.full(len(vectors), -1)
        artists[rows[train]] = clips.artists[train]
        means, numbers = group_means(vectors, artists, np.append(clips.artists[test], artists))
        means, numbers = unit(means), numbers[: len(test)].astype(np.int32)
        if cluster.leading():
            true, guessed = np.linalg.norm([truth, raw], axis=-1)
            cosines = (real * truth).sum(1)
            np.savez(fitting.out / TESTED, true=true, predicted=guessed, cosines=cosines)
        # The control: every test track gets the audio of another, picked at random.
        for prefix, guesses in ("", real), ("shuffled_", rng.permutation(real)):
            summary[f"{prefix}cosine"] = float((guesses * truth).sum(1).mean())
            if (known := means[numbers].any(1)).any():
                share = _nearest_is_right(guesses[known], means, numbers[known], mesh)
                summary[f"{prefix}nearest_artist"] = share
    return summary


def _nearest_is_right(
    guesses: np.ndarray, means: np.ndarray, truth: np.ndarray, mesh: Mesh
) -> float:
    nothing_seen = Ragged.from_lists([[]] * len(truth))
    ranks = target_ranks(vector_scorer(guesses, means, mesh), Queries(nothing_seen, truth), 1)
    return float((ranks == 1).mean())
