"""What the encoder predicted, and the rows that cold tracks get from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from jax.sharding import Mesh

from jplcont.data.splits import Partition, Split, rows_of
from jplcont.models.cold_start import FIRST_WEIGHTS, LONE_WEIGHTS, ColdStart
from jplcont.models.table import unit
from jplcont.pipeline.calibration import TopTens, fair_offset, fitted_weights, ridge_mapping
from jplcont.recommend.bundle import Bundle
from jplcont.system.files import load_array, load_arrays

PREDICTED, CLIPS = "predicted.npy", "clips.npz"
_ANCHORS, _STAND_INS, _MOST_COLD_TRACKS = 32_768, 10_000, 32_768
_MOST_PRODUCTS = 2 * 10**11  # in ranking for the offsets, unless a validation takes more


@dataclass(frozen=True, eq=False)
class Predicted:
    """The encoder's output. Each array has one entry for each track with content."""

    vectors: np.ndarray
    tracks: np.ndarray  # places in the catalogue
    rows: np.ndarray  # in the split's vocabulary, or -1
    partitions: np.ndarray

    @classmethod
    def load(cls, folder: Path) -> Self:
        clips = load_arrays(folder / CLIPS)
        return cls(load_array(folder / PREDICTED), clips["tracks"], clips["rows"], clips["sides"])

    def clips(self, tracks: np.ndarray) -> np.ndarray:
        """Where these catalogue tracks are in `vectors`, or -1."""
        return rows_of(self.tracks, max(self.tracks.max(), tracks.max(initial=0)) + 1)[tracks]

    def by_row(self, rows: int, partition: Partition) -> np.ndarray:
        """The clips of the first `rows`, in that order, whatever the order of the user's files."""
        wanted = (self.rows >= 0) & (self.rows < rows) & (self.partitions == partition)
        return np.flatnonzero(wanted)[np.argsort(self.rows[wanted])]


def with_test_rows(
    vectors: np.ndarray, predicted: Predicted | None, shuffle: np.random.Generator | None = None
) -> Callable[[slice], np.ndarray]:
    """Rows of `vectors`, but norm-matched predictions for the encoder's whole test set.

    Replacing only the rows of targets would reveal them.
    """
    if predicted is None:
        return vectors.__getitem__
    replaced = predicted.by_row(len(vectors), Partition.TEST)
    clip_of_row = np.full(len(vectors), -1)
    clip_of_row[predicted.rows[replaced]] = shuffle.permutation(replaced) if shuffle else replaced

    def rows(span: slice) -> np.ndarray:
        block, clips = np.array(vectors[span]), clip_of_row[span]
        block[clips >= 0] = unit(predicted.vectors[clips[clips >= 0]])
        return block

    return rows


def calibrated(
    bundle: Bundle,
    split: Split,
    predicted: Predicted,
    mapping: np.ndarray | None,  # the one learnt in training, if the model saw content
    cold_clips: np.ndarray,  # the clips of the bundle's rows after the played ones
    mesh: Mesh,
) -> ColdStart:
    config, played, groups = bundle.config, bundle.played, bundle.groups
    table, warm = bundle.table[:played], bundle.sequence(played, mesh)
    rng = np.random.default_rng(config.seed)
    clips = predicted.by_row(played, Partition.TRAIN)[:_ANCHORS]
    content, rows = predicted.vectors[clips], predicted.rows[clips]
    mapping = ridge_mapping(content, table[rows]) if mapping is None else mapping
    plays = split.counts()[rows]
    cold_start = ColdStart(mapping, content, table[rows], plays, FIRST_WEIGHTS, np.zeros(2))

    clips = predicted.by_row(played, Partition.VALIDATION)
    clips = clips[np.sort(rng.permutation(len(clips))[:_STAND_INS])]
    rows, others = predicted.rows[clips], groups[:played].copy()
    others[rows] = -1

    fewest = config.eval.validation_queries
    queries = split.validation(4 * fewest, config.seed)
    theirs = queries.take(np.flatnonzero(np.isin(queries.targets, rows)))
    if len(theirs.targets):
        guesses = cold_start.by_content(predicted.vectors[clips])
        targets = rows.searchsorted(theirs.targets)
        vectors = warm.search(theirs.histories, 1)[2]
        lone, grouped = (
            fitted_weights(*cold_start.terms(guesses, known, table, others), vectors, targets)
            for known in (np.full_like(groups[rows], -1), groups[rows])
        )
        weights = np.append(lone[:LONE_WEIGHTS], grouped[LONE_WEIGHTS:])
        cold_start = replace(cold_start, weights=weights)

    # With few cold tracks, the stand-ins keep room for those that will be added.
    real = rng.permutation(len(cold_clips))[:_MOST_COLD_TRACKS]
    spare = rng.permutation(len(clips))[len(real) :]
    guesses = cold_start.by_content(predicted.vectors[np.append(cold_clips[real], clips[spare])])
    affordable = np.clip(_MOST_PRODUCTS // table.size, fewest, 4 * fewest)
    queries = split.validation(affordable, config.seed)
    tens = TopTens(*warm.search(queries.histories, 10), queries.targets, played)
    cold_groups, offsets = groups[np.append(played + real, rows[spare])], np.zeros(2)
    # Each kind has its own offset, or a track known by its sound alone would never be listed.
    for kind, known in enumerate((np.full_like(cold_groups, -1), cold_groups)):
        cold, own, has_group = cold_start.place(guesses, known, table, others)
        if (chosen := has_group == bool(kind)).any():
            some = cold[chosen], own[chosen]
            offsets[kind:] = fair_offset(tens, some, float(chosen.mean()), mesh)
    left_out = np.log(max(len(cold_clips) / _MOST_COLD_TRACKS, 1))  # more tracks than were tried
    return replace(cold_start, offsets=offsets - left_out)
