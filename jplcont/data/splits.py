"""What is trained on and what is held out."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path
from typing import Self

import numpy as np

from jplcont.config.settings import SplitConfig
from jplcont.data.ragged import Ragged
from jplcont.errors import InputError
from jplcont.system.files import load_arrays

SHORTEST_QUERY = 3  # one track to train on, one to validate and one to test
_VALIDATION_SHARE, _FEWEST_VALIDATED = 0.05, 1000  # of the entries, and in playlists
_ARRAYS = ("vocabulary", "queried", "validation_targets", "test_targets", "pool")


class Partition(IntEnum):
    TRAIN = 0
    VALIDATION = 1
    TEST = 2


def content_partitions(groups: Sequence[str], config: SplitConfig, seed: int) -> np.ndarray:
    """The `Partition` of each track with content, from a hash of its group's name.

    A hash keeps the partitions fixed beforehand: no playlist, and no order of files, can move them.
    """
    key = str(seed).encode()
    digests = b"".join(hashlib.blake2b(g.encode(), digest_size=8, key=key).digest() for g in groups)
    draws = np.frombuffer(digests, "<u8") / 2.0**64
    distinct = np.unique(draws)
    if len(distinct) < len(Partition):
        raise InputError(
            f"the CNN needs audio or features for at least 3 {config.group_by}s "
            f"(--split.group_by), to train, validate and test on; there are {len(distinct)}"
        )
    # However few the groups, each partition gets one.
    test_below = np.clip(config.cnn_test, distinct[1], distinct[-2])
    first_trained = np.searchsorted(distinct, test_below)
    validation_from = np.clip(1 - config.cnn_validation, distinct[first_trained + 1], distinct[-1])
    conditions = [draws < test_below, draws >= validation_from]
    return np.select(conditions, [Partition.TEST, Partition.VALIDATION], Partition.TRAIN).astype(
        np.int8
    )


@dataclass(frozen=True, eq=False)
class Queries:
    histories: Ragged
    targets: np.ndarray  # int32 [queries]; -1 where the track has no row, which is a miss

    def take(self, chosen: np.ndarray) -> Self:
        return type(self)(self.histories.take(chosen), self.targets[chosen])

    def within(self, rows: int) -> Self:
        """As a system sees them that knows only the first `rows`."""
        values = self.histories.values
        known = self.histories.keep((values >= 0) & (values < rows))
        return type(self)(known, np.where(self.targets < rows, self.targets, -1))


def sample(count: int, limit: int | None, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).permutation(count)[:limit])


@dataclass(frozen=True, eq=False)
class Split:
    """Playlists as table rows. Tracks that occur in training come first, the most played first."""

    vocabulary: np.ndarray  # int32 [rows]: each row's place in the catalogue
    train: Ragged
    queried: np.ndarray  # [queries]: the lists of `train` that have held-out tracks
    validation_targets: np.ndarray
    test_targets: np.ndarray
    pool: np.ndarray  # the rows that playlists were cut to end on; empty if they were not cut

    def counts(self) -> np.ndarray:
        return np.bincount(self.train.values, minlength=len(self.vocabulary))

    def validation(self, limit: int | None, seed: int) -> Queries:
        chosen = sample(len(self.queried), limit, seed)
        return Queries(self.train.take(self.queried[chosen]), self.validation_targets[chosen])

    def test(self, limit: int | None, seed: int) -> Queries:
        earlier = self.validation(limit, seed)
        lists = earlier.histories
        values = np.insert(lists.values, lists.offsets[1:], earlier.targets)
        targets = self.test_targets[sample(len(self.queried), limit, seed)]
        histories = Ragged.from_lengths(values, lists.lengths + 1)
        return Queries(histories, targets).within(len(self.vocabulary))

    def save(self, folder: Path) -> None:
        self.train.save(folder / "train")
        np.savez(folder / "split.npz", **{name: getattr(self, name) for name in _ARRAYS})

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(train=Ragged.load(folder / "train"), **load_arrays(folder / "split.npz"))


def rows_of(vocabulary: np.ndarray, tracks: int) -> np.ndarray:
    """The row of each of a catalogue's `tracks`, or -1."""
    rows = np.full(tracks, -1, np.int32)
    rows[vocabulary] = np.arange(len(vocabulary))
    return rows


def cut_lengths(playlists: Ragged, pool: np.ndarray) -> np.ndarray:
    """Each playlist's length when cut after its last track in `pool`; 0 if it has none."""
    found = np.flatnonzero(np.isin(playlists.values, pool, kind="table"))
    ends = np.append(0, found + 1)[np.searchsorted(found, playlists.offsets[1:])]
    return np.maximum(ends - playlists.offsets[:-1], 0)


def split_playlists(
    playlists: Ragged, tracks: int, pool: np.ndarray | None = None, cut: bool = True
) -> Split:
    """Hold out the last two tracks of each playlist, once `cut` to end in `pool` if there is one.

    A playlist that would be too short is trained on whole. Only tracks in training positions get a
    row, and then the whole pool: a row that existed because of a target would give it away.
    """
    lengths = cut_lengths(playlists, pool) if cut and pool is not None else playlists.lengths
    pool = np.zeros(0, np.int32) if pool is None else pool
    held = lengths >= SHORTEST_QUERY
    starts = playlists.offsets[:-1]
    train = playlists.spans(starts, np.where(held, lengths - 2, playlists.lengths))
    ends = (starts + lengths)[held]
    if not held.any() or train.lengths.max() < 2:
        raise InputError(
            "too few playlists are left to train and test on under this --split.protocol; "
            "change --split.cnn_test or use --split.protocol=leave_one_out"
        )

    vocabulary = most_played_first(train, tracks)
    vocabulary = np.append(vocabulary, pool[~np.isin(pool, vocabulary, kind="table")])
    rows = rows_of(vocabulary, tracks)
    return Split(
        vocabulary=vocabulary.astype(np.int32),
        train=Ragged(rows[train.values], train.offsets),
        queried=np.flatnonzero(held),
        validation_targets=rows[playlists.values[ends - 2]],
        test_targets=rows[playlists.values[ends - 1]],
        pool=rows[pool],
    )


def most_played_first(playlists: Ragged, tracks: int) -> np.ndarray:
    """The tracks that occur. Ties go by first appearance, so their numbering plays no part."""
    counts = np.bincount(playlists.values, minlength=tracks)
    first_seen = np.full(tracks, len(playlists.values), np.int64)
    np.minimum.at(first_seen, playlists.values, np.arange(len(playlists.values)))
    return np.lexsort((first_seen, -counts))[: np.count_nonzero(counts)]


def unsplit(playlists: Ragged, tracks: int) -> Split:
    """Every position trains, and nothing is held out."""
    vocabulary, nothing = most_played_first(playlists, tracks), np.zeros(0, np.int32)
    train = Ragged(rows_of(vocabulary, tracks)[playlists.values], playlists.offsets)
    return Split(vocabulary.astype(np.int32), train, nothing, nothing, nothing, nothing)


def split_off_validation(playlists: Ragged, tracks: int, seed: int) -> Split:
    """Where other playlists test: some of these give up their last track, to validate on."""
    usable = np.flatnonzero(playlists.lengths >= 2)
    most = max(int(_VALIDATION_SHARE * len(playlists.values)), _FEWEST_VALIDATED)
    queried, lengths = usable[sample(len(usable), most, seed)], playlists.lengths
    lengths[queried] -= 1
    if lengths.max() < 2:
        raise InputError("no playlist that is trained on has 3 tracks, to learn and to validate")
    targets = playlists.values[playlists.offsets[queried + 1] - 1]
    split = unsplit(playlists.heads(lengths), tracks)
    rows = rows_of(split.vocabulary, tracks)
    return replace(split, queried=queried, validation_targets=rows[targets])
