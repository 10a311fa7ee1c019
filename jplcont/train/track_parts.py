"""In training a track's vector is a sum: its own row, its artist's, its album's and its content.

A rare track borrows from its artist and album. In each step a few tracks keep only their content,
so the model learns to read and to predict a track that nobody has played. As an input a track has
one more row, which is free to point at whatever follows it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import NamedSharding

from jplcont.models.layers import random_bits
from jplcont.models.products import matmul
from jplcont.train.tables import summed_rows

OWN, GROUPS, INPUTS = "table", "table_of_groups", "table_of_inputs"
CONTENT = "content"  # the weights that map a content vector into the table's space
_GROUP_IDS, _CLIP_IDS, _CLIPS = "groups", "clips", "table_of_content"
_MOST_INPUT_ROWS = 1 << 19


def input_rows(counts: np.ndarray) -> int:
    """How many of the most played tracks get a second row."""
    return min(int(np.sum(counts >= 2)), _MOST_INPUT_ROWS)


@dataclass(frozen=True, eq=False)
class TrackParts:
    groups: np.ndarray | None = None  # [rows, kinds]: rows of the table of groups, or -1
    content: np.ndarray | None = None  # [clips, D], fixed
    clips: np.ndarray | None = None  # [rows]: each row's place in `content`, or -1

    @property
    def group_count(self) -> int:
        return 0 if self.groups is None else int(self.groups.max(initial=-1)) + 1

    def resident(self) -> dict[str, np.ndarray]:
        """The arrays that `looked_up` reads."""
        arrays = {_GROUP_IDS: self.groups if self.group_count else None}
        arrays |= {_CLIPS: self.content, _CLIP_IDS: self.clips}
        return {name: array for name, array in arrays.items() if array is not None}


class Lookups(NamedTuple):
    """What some tracks are made of."""

    ids: dict[str, Array]  # by table name: [..., parts], with -1 for none
    learnt: Array  # [..., D]: the sum of those rows
    content: Array | None  # [..., D]
    dropped: Array | None  # [..., 1]: whether the track is known by its content alone

    def vectors(self, mapping: Any, precision: str) -> Array:
        if self.content is None:
            return self.learnt
        mapped = matmul(self.content, mapping[:-1], precision) + self.dropped * mapping[-1]
        return self.learnt + mapped


def looked_up(
    tracks: Array,
    tables: Mapping[str, Array],
    shared: Mapping[str, Array],  # the resident arrays, and for dropout the step's "seed"
    width: int,
    wanted: NamedSharding,
    inputs: int = 0,  # so many rows also take their second row
    dropout: float = 0.0,
) -> Lookups:
    """A track that is dropped is dropped wherever it occurs in the step."""
    own, content, dropped = tracks[..., None], None, None
    ids = {OWN: own}
    if inputs:
        ids[INPUTS] = jnp.where(own < inputs, own, -1)
    if _GROUP_IDS in shared:
        ids[GROUPS] = shared[_GROUP_IDS][tracks]
    if _CLIPS in shared:
        clips = shared[_CLIP_IDS][own]
        content = summed_rows(shared, {_CLIPS: clips}, width, wanted)
        dropped = jnp.zeros(own.shape, bool)
        if dropout:
            draws = random_bits(own, shared["seed"], "content")
            dropped = (clips >= 0) & (draws < jnp.uint32(dropout * 2**32))
        ids = {name: jnp.where(dropped, -1, some) for name, some in ids.items()}
    return Lookups(ids, summed_rows(tables, ids, width, wanted), content, dropped)
