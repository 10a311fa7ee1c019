"""The user's own test playlists, in the terms of those that are trained on."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jplcont.config.settings import Config
from jplcont.data.catalog import Catalog
from jplcont.data.copies import begin_any
from jplcont.data.playlists import Playlists
from jplcont.data.protocols import Holdout
from jplcont.data.ragged import Ragged
from jplcont.errors import InputError
from jplcont.recommend.lookup import TrackFinder

_SHORTEST_COPY = 5  # shorter listening sessions are often the same by chance


class OwnTest(NamedTuple):
    playlists: Playlists  # their catalogue is that of training, and then their other tracks
    holdout: Holdout
    summary: dict[str, int]


def own_test(test: Playlists, training: Playlists, config: Config) -> OwnTest:
    if config.audio:  # a playlist may spell a file's path in its own way
        finder = TrackFinder(training.catalog)
        entries = finder.entries_of(test, finder.indices(test.catalog.ids))
    else:
        entries = training.catalog.indices(test.catalog.ids)[test.tracks.values]
    if (unknown := entries < 0).all():
        example = f"; its ids look like {test.catalog.ids[0]!r}" if len(entries) else ""
        raise InputError(f"--test={config.test}: none of its tracks is in --playlists{example}")
    new, places = np.unique(test.tracks.values[unknown], return_inverse=True)
    entries[unknown] = len(training.catalog) + places
    catalog = Catalog(training.catalog.frame.vstack(test.catalog.take(new).frame))
    tracks = Ragged(entries, test.tracks.offsets)

    usable, trained_on = tracks.lengths >= 2, begin_any(tracks, training.tracks)
    if not usable.any():
        raise InputError(f"--test={config.test}: no playlist has 2 tracks, a seed and a target")
    copies = trained_on & (tracks.lengths >= _SHORTEST_COPY)
    if config.split.keep_copies:
        left_out, kept = np.zeros_like(copies), int(copies.sum())
    elif trained_on[usable].all():
        raise InputError(f"--test={config.test}: every playlist is in --playlists too, which leaks")
    else:
        left_out, kept = copies, 0
    numbers = np.flatnonzero(usable & ~left_out)
    summary = {"playlists": len(tracks), "too_short": int((~usable).sum())}
    summary |= {"copies_left_out": int(left_out.sum()), "copies_kept": kept}
    playlists = replace(test, tracks=tracks, catalog=catalog)
    return OwnTest(playlists, Holdout(tracks.take(numbers), numbers), summary)
