"""Older copies of playlists, such as exports taken on two dates hold."""

from bisect import bisect_left
from itertools import pairwise

import numpy as np

from jplcont.config.settings import Config
from jplcont.data.ragged import Ragged


def _keys(playlists: Ragged) -> list[bytes]:
    values, edges = playlists.values, playlists.offsets.tolist()
    return [values[start:end].tobytes() for start, end in pairwise(edges)]


def older_copies(playlists: Ragged, *, equal_too: bool = False) -> np.ndarray:
    """Whether each playlist is the beginning of a longer one, which gives its last tracks away.

    With `equal_too`, one that equals an earlier playlist counts as well.

    >>> playlists = Ragged.from_lists([[1, 2], [1, 2, 3], [2, 3], [], [1, 2, 3]])
    >>> older_copies(playlists).tolist()
    [True, False, False, False, False]
    >>> older_copies(playlists, equal_too=True).tolist()
    [True, False, False, False, True]
    """
    keys = _keys(playlists)
    # In sorted order, a playlist is followed at once by those that begin with it.
    order = sorted(range(len(keys)), key=keys.__getitem__)
    copies, repeats = np.zeros(len(keys), bool), np.zeros(len(keys), bool)
    for later, earlier in pairwise(reversed(order)):
        if keys[later] == keys[earlier]:
            copies[earlier], repeats[later] = copies[later], True
        elif keys[later].startswith(keys[earlier]):
            copies[earlier] = True
    return (copies | repeats if equal_too else copies) & (playlists.lengths > 0)


def begin_any(playlists: Ragged, others: Ragged) -> np.ndarray:
    """Whether each playlist equals one of the `others`, or is its beginning.

    >>> begin_any(Ragged.from_lists([[1], [1, 2, 3], [2]]), Ragged.from_lists([[1, 2]])).tolist()
    [True, False, False]
    """
    known = sorted(_keys(others))
    following = ((key, min(bisect_left(known, key), len(known) - 1)) for key in _keys(playlists))
    return np.array([known[place].startswith(key) for key, place in following], bool)


def copies_under(config: Config, playlists: Ragged) -> np.ndarray:
    """`challenge` holds whole playlists out, so there an equal one gives them away too."""
    return older_copies(playlists, equal_too=config.split.protocol == "challenge")


def copies_summary(config: Config, copies: np.ndarray) -> dict[str, int]:
    count = int(copies.sum())
    kept = count if config.split.keep_copies else 0
    return {"left_out": count - kept, "kept": kept}


def without(playlists: Ragged, copies: np.ndarray) -> Ragged:
    """The `copies` stay as empty lists, so that every playlist keeps its number and its title."""
    return playlists.heads(np.where(copies, 0, playlists.lengths)) if copies.any() else playlists
