"""The splits with a holdout, which is playlists for a test of their own."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from jplcont.data.ragged import Ragged
from jplcont.data.splits import SHORTEST_QUERY, Split, cut_lengths, sample, split_playlists
from jplcont.errors import InputError
from jplcont.system.files import load_array

_CHALLENGE_SHARE, _CHALLENGE_MOST = 0.1, 10_000


@dataclass(frozen=True, eq=False)
class Holdout:
    tracks: Ragged  # places in the catalogue
    numbers: np.ndarray  # which of the user's playlists each list comes from

    def save(self, folder: Path) -> None:
        self.tracks.save(folder / "apart")
        np.save(folder / "apart.npy", self.numbers)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(Ragged.load(folder / "apart"), load_array(folder / "apart.npy"))


def split_cold(playlists: Ragged, tracks: int, cold: np.ndarray) -> tuple[Split, Holdout]:
    """Each playlist is cut to end on its last `cold` track, which is the cold test's target.

    Its warm tracks are then split as usual, so nothing is trained on that follows a target.
    """

    def warm(lists: Ragged) -> Ragged:
        return lists.keep(~np.isin(lists.values, cold, kind="table"))

    lengths = cut_lengths(playlists, cold)
    tested = warm(playlists.heads(lengths)).lengths >= SHORTEST_QUERY
    if not tested.any():
        raise InputError(
            f"no playlist has a cold track after {SHORTEST_QUERY} others; change --split.cnn_test"
        )
    cut = playlists.heads(np.where(tested, lengths, playlists.lengths))
    numbers = np.flatnonzero(tested)
    return split_playlists(warm(cut), tracks, cold, cut=False), Holdout(cut.take(numbers), numbers)


def split_challenge(playlists: Ragged, tracks: int, seed: int) -> tuple[Split, Holdout]:
    """A tenth of the playlists are held out whole. They stay in the split as empty lists."""
    usable = np.flatnonzero(playlists.lengths >= 2)
    count = int(np.clip(_CHALLENGE_SHARE * len(usable), 1, _CHALLENGE_MOST))
    numbers, lengths = usable[sample(len(usable), count, seed)], playlists.lengths
    lengths[numbers] = 0
    return split_playlists(playlists.heads(lengths), tracks), Holdout(
        playlists.take(numbers), numbers
    )


def holdout_after(playlists: Ragged, later: np.ndarray) -> Holdout:
    """The playlists with entries that are `later` than a cut, with those moved to their end."""
    tested = playlists.keep(later).lengths > 0
    numbers = np.flatnonzero(tested & (playlists.lengths >= 2))
    if not len(numbers):
        raise InputError("no playlist of 2 tracks or more has a play after --split.time")
    in_order = playlists.values[np.argsort(2 * playlists.owners() + later, kind="stable")]
    return Holdout(Ragged(in_order, playlists.offsets).take(numbers), numbers)
