"""Lists that someone else made, checked and put in a task's terms."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from jplcont.data.catalog import Catalog
from jplcont.data.ragged import Ragged
from jplcont.errors import InputError


def as_rows(
    lists: Mapping[str, Sequence[str]],  # by query
    seeds: Ragged,
    depth: int,
    catalog: Catalog,
    rows_by_place: np.ndarray,
) -> tuple[np.ndarray, Counter[str]]:
    """[queries, depth], and counts of what cannot be a hit.

    The rules are those of our own systems: a track of the seed, or one that is no candidate, is
    never a hit. It keeps its place in the list, as -1.
    """
    queries, own = list(lists), list(lists.values())
    tracks = Ragged.from_lengths(
        catalog.indices(list(chain.from_iterable(own))), list(map(len, own))
    )
    pairs = _pairs(tracks, len(catalog))
    in_order = np.sort(pairs[tracks.values >= 0])
    if len(twice := in_order[1:][in_order[1:] == in_order[:-1]]):
        number, place = divmod(int(twice[0]), len(catalog))
        raise _twice(catalog.ids[place], queries[number])
    for number in np.unique(tracks.owners()[tracks.values < 0]).tolist():
        if len(set(own[number])) < len(own[number]):
            raise _twice(Counter(own[number]).most_common(1)[0][0], queries[number])

    rows = np.where(tracks.values >= 0, rows_by_place[tracks.values], -1)
    in_seed = np.isin(pairs, _pairs(seeds, len(catalog))) & (tracks.values >= 0)
    counts = Counter(
        listed=len(rows),
        unknown=int(((rows < 0) & ~in_seed).sum()),
        in_seed=int(in_seed.sum()),
    )
    kept = Ragged(np.where(in_seed, -1, rows), tracks.offsets).heads(depth)
    padded = np.full((len(queries), depth), -1, np.int32)
    padded[np.arange(depth) < kept.lengths[:, None]] = kept.values
    return padded, counts


def _pairs(lists: Ragged, tracks: int) -> np.ndarray:
    """One number for each pair of a list and a track."""
    return lists.owners().astype(np.int64) * tracks + lists.values


def _twice(track: str, query: str) -> InputError:
    return InputError(f"the track {track!r} is twice in the list for query {query!r}")
