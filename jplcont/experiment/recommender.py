"""The training stage: from a split and its starting vectors to a bundle."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np

from jplcont.bundle import TABLE, Bundle
from jplcont.data.catalog import Catalog
from jplcont.data.splits import Split
from jplcont.experiment.fitting import Fitting
from jplcont.models.table import read_table, row_blocks
from jplcont.train.sequence_task import sequence_task
from jplcont.workdir import Summary

_RIDGE = 1e-2
_MAPPING_ROWS = 100_000


@dataclass(frozen=True, eq=False)
class Predicted:
    """The CNN's output. Each array has one entry for each track with content."""

    vectors: np.ndarray
    tracks: np.ndarray  # places in the catalogue
    rows: np.ndarray  # in the table, or -1
    tested: np.ndarray  # whether it is in the CNN's test set


def with_test_rows(
    vectors: np.ndarray, predicted: Predicted | None
) -> Callable[[slice], np.ndarray]:
    """Rows of `vectors`, but predictions for the CNN's whole test set.

    Replacing only the rows of targets would reveal them.
    """
    if predicted is None:
        return vectors.__getitem__
    replaced = np.flatnonzero(predicted.tested & (predicted.rows >= 0))
    source = np.full(len(vectors), -1)
    source[predicted.rows[replaced]] = replaced

    def rows(span: slice) -> np.ndarray:
        block, clips = np.array(vectors[span]), source[span]
        block[clips >= 0] = predicted.vectors[clips[clips >= 0]]
        return block

    return rows


def learn_recommender(
    fitting: Fitting,
    split: Split,
    catalog: Catalog,
    pretrained: Callable[[slice], np.ndarray] | None,
    predicted: Predicted | None,
) -> Summary:
    """With `predicted`, tracks that have content but no row of their own get one afterwards."""
    config, rows = fitting.config, len(split.vocabulary)
    task = sequence_task(config, split, fitting.mesh, pretrained)
    steps = config.train.steps or math.ceil(config.train.epochs * task.batches.steps_per_epoch)
    patience = None if config.train.steps else config.train.patience
    state, summary = fitting.run(task, steps, config.train.validate_every, patience)

    unplayed = predicted.tracks[predicted.rows < 0] if predicted else split.vocabulary[:0]
    table = fitting.new_matrix(TABLE, rows + len(unplayed))
    read_table(state.pop("table"), rows, table, fitting.mesh)
    if table is not None:
        if predicted:
            _place_unplayed(table[rows:], table[:rows], predicted)
        known = catalog.take(np.append(split.vocabulary, unplayed))
        params = jax.device_get(state["params"])
        Bundle(config, params, table, known, split.counts()).save(fitting.out)
    return summary | {"from_content_alone": len(unplayed)}


def _place_unplayed(out: np.ndarray, table: np.ndarray, predicted: Predicted) -> None:
    """The table is no longer in Word2Vec's space, so predictions are mapped into its own."""

    def affine(clips: np.ndarray) -> np.ndarray:
        return np.pad(predicted.vectors[clips], ((0, 0), (0, 1)), constant_values=1)

    played, unplayed = np.flatnonzero(predicted.rows >= 0), np.flatnonzero(predicted.rows < 0)
    played = played[:: len(played) // _MAPPING_ROWS + 1]
    inputs = affine(played)
    ridge = _RIDGE * len(played) / inputs.shape[1] * np.eye(inputs.shape[1])
    mapping = np.linalg.solve(inputs.T @ inputs + ridge, inputs.T @ table[predicted.rows[played]])
    for block in row_blocks(len(unplayed)):
        out[block] = affine(unplayed[block]) @ mapping.astype(np.float32)
