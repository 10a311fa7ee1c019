"""In training a track's vector is a sum: its own row, its artist's, its album's and its content.

A rare track borrows from its artist and album. In each step a few tracks keep only their content,
so the model learns to read and to predict a track that nobody has played. As an input a track has
one more row, which is free to point at whatever follows it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jax import Array

from jplcont.models.products import matmul

Lookups = dict[str, Any]  # by table name, ids [..., parts]; under "content", vectors [..., D + 1]
TABLES = OWN, GROUPS, INPUTS = "table", "table_of_groups", "table_of_inputs"
CONTENT = "content"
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

    def lookups(
        self, rows: np.ndarray, inputs: int = 0, dropout: float = 0.0, seed: int = 0
    ) -> Lookups:
        """What these rows are made of. A track is dropped wherever it occurs under one `seed`."""
        found: Lookups = {OWN: rows[..., None]}
        if inputs:
            found[INPUTS] = np.where(rows < inputs, rows, -1)[..., None]
        if self.groups is not None and self.group_count:
            found[GROUPS] = self.groups[rows]
        if self.content is None or self.clips is None:
            return found
        clips = self.clips[rows][..., None]

        dropped = (clips >= 0) & (_draws(rows[..., None], seed) < dropout)
        found = {name: np.where(dropped, -1, ids) for name, ids in found.items()}
        vectors = self.content[clips[..., 0]] * (clips >= 0)
        return found | {CONTENT: np.concatenate([vectors, dropped], -1, dtype=np.float32)}


def _draws(rows: np.ndarray, seed: int) -> np.ndarray:
    """Uniform in [0, 1) for each row, without a draw for every row of the table."""
    multiplier, shift = np.random.default_rng(seed).integers(2**64, size=2, dtype=np.uint64)
    return (rows.astype(np.uint64) * (multiplier | 1) + shift) / 2.0**64


def summed(taken: dict[str, Array], lookups: Lookups, mapping: Any, precision: str) -> Array:
    """Track vectors, from the rows `taken` from each table at `lookups`."""
    vectors: Any = sum(rows.sum(-2) for rows in taken.values())
    if CONTENT in lookups:
        vectors += matmul(lookups[CONTENT], mapping, precision)
    return vectors
