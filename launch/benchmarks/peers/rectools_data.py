"""Playlists in the forms that RecTools trains on."""

import numpy as np
import pandas as pd
from rectools import Columns
from rectools.dataset import Dataset

from launch.benchmarks.peers.playlists import Playlists


def dataset_of(playlists: Playlists) -> Dataset:
    columns = {
        Columns.User: playlists.owners(),
        Columns.Item: playlists.values.astype(np.int64),
        Columns.Weight: 1.0,
        Columns.Datetime: pd.to_datetime(np.arange(len(playlists.values)), unit="s"),
    }
    return Dataset.construct(pd.DataFrame(columns))


def with_whole_catalogue(playlists: Playlists, tracks: int, length: int) -> Playlists:
    """Each playlist's last `length` tracks, then full playlists of the tracks these leave out.

    RecTools builds its catalogue after cutting playlists, so it would otherwise have a smaller one.
    """
    kept = playlists.take(np.flatnonzero(playlists.lengths >= 2)).last(length)
    missing = np.flatnonzero(np.bincount(kept.values, minlength=tracks) == 0)
    extra = -(-len(missing) // length)
    return Playlists.from_lengths(
        np.concatenate([kept.values, np.resize(missing, extra * length)]),
        np.concatenate([kept.lengths, np.full(extra, length)]),
    )


def windows(playlists: Playlists, length: int) -> Playlists:
    """Pieces of up to `length` targets that hold every transition once.

    RecTools trains only on the end of a playlist, so it would otherwise lose the rest.
    """
    counts = -(-(playlists.lengths - 1) // length)
    owners = np.repeat(np.arange(len(playlists)), counts)
    from_end = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    ends = playlists.offsets[owners + 1] - from_end * length
    starts = np.maximum(ends - length - 1, playlists.offsets[owners])
    return playlists.spans(starts, ends - starts)
