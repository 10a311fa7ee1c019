"""Which of a step's negatives a playlist has already played.

Those are never recommended, so a model that learns to score them low only wastes its capacity,
and underrates popular tracks where they are still to come.
"""

import numpy as np

from jplcont.data.ragged import Ragged

WORD = 32
_MOST_EARLIER = 1000  # tracks before a row that are looked at, so that a step's cost is bounded


def seen_bits(
    playlists: Ragged, entries: np.ndarray, positions: np.ndarray, negatives: np.ndarray
) -> np.ndarray:
    """uint32 [B, words, N]: bit `l` is set if the negative is in slot `l` or before it.

    `entries` and `positions` are packed rows, [B, L], and `negatives` are sorted.
    """
    rows, length = entries.shape
    firsts = np.flatnonzero(positions == 0)  # of each run of one playlist within a row
    sizes, starts = np.diff(firsts, append=entries.size), entries.flat[firsts]
    begins = playlists.offsets[np.searchsorted(playlists.offsets, starts, "right") - 1]
    earlier = np.minimum(starts - begins, _MOST_EARLIER)
    played = playlists.spans(starts - earlier, earlier + sizes)

    found = np.flatnonzero(np.isin(played.values, negatives, kind="table"))
    runs = np.searchsorted(played.offsets, found, "right") - 1
    row, first_slot = np.divmod(firsts[runs], length)
    since = first_slot + np.maximum(found - played.offsets[runs] - earlier[runs], 0)
    words = WORD * np.arange(-(-length // WORD))

    def below(slots: np.ndarray) -> np.ndarray:
        return ((1 << np.clip(slots[:, None] - words, 0, WORD)) - 1).astype(np.uint32)

    bits = np.zeros((rows, len(negatives), len(words)), np.uint32)
    columns = np.searchsorted(negatives, played.values[found])
    np.bitwise_or.at(bits, (row, columns), below(first_slot + sizes[runs]) & ~below(since))
    return bits.swapaxes(1, 2)[..., np.searchsorted(negatives, negatives)]  # some are drawn twice
