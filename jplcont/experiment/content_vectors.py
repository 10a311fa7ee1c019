"""The CNN stage: a predicted vector for every track with content, and a test of them."""

import math
from dataclasses import dataclass

import jax
import numpy as np
import scipy.sparse
from jax.sharding import Mesh

from jplcont import cluster
from jplcont.bundle import save_params
from jplcont.data.content import Content
from jplcont.data.ragged import Ragged
from jplcont.data.splits import Queries, Side
from jplcont.errors import InputError
from jplcont.eval.scorers import vector_scorer
from jplcont.experiment.fitting import Fitting
from jplcont.experiment.track_vectors import unit
from jplcont.models.cnn import FrontEnd
from jplcont.models.table import row_blocks
from jplcont.train.content_task import content_encoder, content_task, predictions
from jplcont.workdir import Summary

PREDICTED = "predicted.npy"
_TESTED = 20_000
_STEPS_BETWEEN_VALIDATIONS = (10, 2000)


@dataclass(frozen=True, eq=False)
class Clips:
    """The tracks that have content. Each array has one entry for each, in the content's order."""

    content: Content
    tracks: np.ndarray  # places in the catalogue
    sides: np.ndarray
    artists: np.ndarray  # numbered from 0; -1 where unknown


def learn_content(
    fitting: Fitting, front_end: FrontEnd, clips: Clips, rows: np.ndarray, vectors: np.ndarray
) -> Summary:
    """Fit to `vectors[rows]`, where a clip has a row (else -1) and the row has a vector."""
    config, mesh = fitting.config, fitting.mesh
    present = np.concatenate([vectors[block].any(1) for block in row_blocks(len(vectors))])
    usable = (rows >= 0) & present[rows]
    train, validation, test = (np.flatnonzero(usable & (clips.sides == side)) for side in Side)
    if not (len(train) and len(validation)):
        raise InputError(
            f"only {usable.sum()} tracks have both content and a track vector: too few to train "
            "and validate the CNN. Add more, or leave out --audio and --features"
        )
    rng = np.random.default_rng(config.seed)
    validation = np.sort(rng.permutation(validation)[: config.eval.validation_queries])
    test = np.sort(rng.permutation(test)[:_TESTED])

    model = content_encoder(config, front_end)
    task = content_task(
        config, model, clips.content, lambda some: vectors[rows[some]], train, validation, mesh
    )
    epoch = task.batches.steps_per_epoch
    every = int(np.clip(epoch, *_STEPS_BETWEEN_VALIDATIONS))
    state, summary = fitting.run(
        task, math.ceil(config.cnn.epochs * epoch), every, config.cnn.patience
    )

    everything, size = np.arange(len(rows)), config.cnn.batch_size
    predicted, tested = fitting.new_matrix(PREDICTED, len(rows)), []
    parts = predictions(model, state["params"], clips.content, everything, size, mesh)
    for start, part in zip(range(0, len(rows), size), parts, strict=True):
        tested.append(part[test[slice(*np.searchsorted(test, [start, start + size]))] - start])
        if predicted is not None:
            predicted[start : start + size] = part
    if cluster.leading():
        save_params(fitting.out / "params.npz", jax.device_get(state["params"]))

    summary["test_tracks"] = len(test)
    if len(test):
        real, truth = np.concatenate(tested), vectors[rows[test]]
        means, numbers = _artist_means(vectors, rows[train], clips.artists[train], clips.artists)
        # The control: every test track gets the audio of another, picked at random.
        for prefix, guesses in ("", real), ("shuffled_", rng.permutation(real)):
            summary[f"{prefix}cosine"] = float((guesses * truth).sum(1).mean())
            if (known := numbers[test] >= 0).any():
                share = _nearest_is_right(guesses[known], means, numbers[test][known], mesh)
                summary[f"{prefix}nearest_artist"] = share
    return summary


def _artist_means(
    vectors: np.ndarray, rows: np.ndarray, artists: np.ndarray, asked: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The direction of each artist of these rows, and where the `asked` are among them, or -1."""
    known = artists >= 0
    names, owners = np.unique(artists[known], return_inverse=True)
    shape = (len(names), len(vectors))
    members = scipy.sparse.csr_array((np.ones(len(owners), "f4"), (owners, rows[known])), shape)
    numbers = np.where(np.isin(asked, names), np.searchsorted(names, asked), -1)
    return unit(members @ vectors), numbers.astype(np.int32)


def _nearest_is_right(
    guesses: np.ndarray, means: np.ndarray, truth: np.ndarray, mesh: Mesh
) -> float:
    nothing_seen = Ragged.from_lists([[]] * len(truth))
    ranks = vector_scorer(guesses, means, mesh).ranks(Queries(nothing_seen, truth))
    return float((ranks == 1).mean())
