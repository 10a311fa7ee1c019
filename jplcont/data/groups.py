"""Artists and albums as numbers."""

import numpy as np
import polars as pl
import scipy.sparse

from jplcont.data.catalog import Catalog, numbered
from jplcont.data.ragged import Ragged

KINDS = ("artist", "album")


def group_numbers(catalog: Catalog) -> np.ndarray:
    """int32 [tracks, KINDS]: one numbering for both, with -1 where unknown.

    An album belongs to its artist, or every "Greatest Hits" would be one album.
    """
    artist = pl.col("artist").str.to_lowercase()
    album = artist.fill_null("") + "\0" + pl.col("album").str.to_lowercase()
    keys = pl.concat(catalog.frame.select(artist, album=album).get_columns())
    numbers = np.full(len(keys), -1, np.int32)
    numbers[keys.is_not_null().to_numpy()], _ = numbered(keys.drop_nulls())
    return numbers.reshape(len(KINDS), -1).T.copy()


def shared_groups(numbers: np.ndarray) -> np.ndarray:
    """Numbered again without the groups of one track, and without a kind that then has none."""
    shared = np.bincount(numbers.ravel() + 1, minlength=1) > 1
    shared[0] = False
    kept = np.where(shared, np.cumsum(shared, dtype=np.int32) - 1, -1)[numbers + 1]
    return kept[:, (kept >= 0).any(0)]


def members(numbers: np.ndarray, groups: int) -> Ragged:
    """The tracks of each of `groups`, in order."""
    tracks, kinds = np.nonzero(numbers >= 0)
    owners = numbers[tracks, kinds]
    order = np.argsort(owners, kind="stable")
    return Ragged.from_lengths(tracks[order], np.bincount(owners, minlength=groups))


def group_means(
    vectors: np.ndarray, groups: np.ndarray, asked: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of `vectors` in each of the `asked` groups, and each one's place among those means.

    `groups` has a number, or -1, for each vector. A group with no vector gets a mean of zeros.
    """
    names, places = np.unique(asked, return_inverse=True)
    rows = np.flatnonzero((groups >= 0) & np.isin(groups, names))
    owners = np.searchsorted(names, groups[rows])
    shares = (1 / np.bincount(owners)[owners]).astype(np.float32)
    averaging = scipy.sparse.csr_array((shares, (owners, rows)), (len(names), len(vectors)))
    return averaging @ vectors, places
