"""Rows for tracks that nobody has played, from their content, artist and album."""

from dataclasses import dataclass

import numpy as np

from jplcont.data.groups import group_means
from jplcont.models.table import unit

# Of the mapped content and of the neighbours, first with no group known and then with one; of the
# artist's mean and the album's; and last the offsets for having each of those means.
FIRST_WEIGHTS = np.array([0.5, 0.5, 0.25, 0.25, 0.5, 0, 0, 0], np.float32)
LONE_WEIGHTS = 2
_NEIGHBOURS, _SHARPNESS, _BLOCK = 30, 10.0, 512


def with_ones(vectors: np.ndarray) -> np.ndarray:
    return np.pad(vectors, ((0, 0), (0, 1)), constant_values=1)


@dataclass(frozen=True, eq=False)
class ColdStart:
    """Anchors are played tracks with content. A cold one borrows from those most like it."""

    mapping: np.ndarray  # [D + 1, D]: from the encoder's space into the table's
    anchor_content: np.ndarray
    anchor_rows: np.ndarray
    anchor_plays: np.ndarray
    weights: np.ndarray  # as FIRST_WEIGHTS
    offsets: np.ndarray  # of the scores of tracks with no group known, and of the others

    def _of_neighbours(self, content: np.ndarray) -> np.ndarray:
        centre, rows = self.anchor_content.mean(0), np.empty_like(content)
        anchors, count = unit(self.anchor_content - centre), min(_NEIGHBOURS, len(self.anchor_rows))
        for start in range(0, len(content), _BLOCK):
            cosines = unit(content[start : start + _BLOCK] - centre) @ anchors.T
            nearest = np.argpartition(cosines, -count)[:, -count:]
            shares = np.exp(_SHARPNESS * np.take_along_axis(cosines, nearest, 1))
            shares *= np.sqrt(self.anchor_plays[nearest])
            shares /= shares.sum(1, keepdims=True)
            rows[start : start + _BLOCK] = (shares[:, None] @ self.anchor_rows[nearest])[:, 0]
        return rows

    def by_content(self, content: np.ndarray) -> np.ndarray:
        """Two guesses at each track's row, [2, tracks, D]: mapped, and its neighbours' mean."""
        return np.array([with_ones(content) @ self.mapping, self._of_neighbours(content)])

    def terms(
        self, guesses: np.ndarray, groups: np.ndarray, table: np.ndarray, played_groups: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """What `weights` weigh: vectors [6, tracks, D] and flags [2, tracks]."""
        kinds = zip(played_groups.T, groups.T, strict=True)
        by_kind = (group_means(table, played, asked) for played, asked in kinds)
        means = np.array([vectors[places] for vectors, places in by_kind])
        known = np.asarray(means.any(-1))
        grouped = (known[0] | known[1])[:, None]
        return np.concatenate([guesses * ~grouped, guesses * grouped, means]), known

    def place(
        self, guesses: np.ndarray, groups: np.ndarray, table: np.ndarray, played_groups: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each track's row, its offset, and whether it has a group."""
        vectors, flags = self.terms(guesses, groups, table, played_groups)
        rows = np.tensordot(self.weights[: len(vectors)], vectors, 1)
        grouped = flags[0] | flags[1]
        offsets = self.offsets[grouped.astype(int)] + self.weights[len(vectors) :] @ flags
        return rows, offsets.astype(np.float32), grouped
