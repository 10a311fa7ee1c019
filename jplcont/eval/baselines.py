"""Simple systems that a model has to beat. Rows are in order of plays, which settles their ties."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse
from jax.sharding import Mesh

from jplcont.data.ragged import Ragged
from jplcont.eval.plays import Evidence, Plays
from jplcont.eval.scorers import DotScorer, Top
from jplcont.models.table import build_table

POPULARITY, RULES, NEIGHBOURS = "popularity", "sequential rules", "playlist-kNN"
_RECENT = 10


def stacked(lists: list[Top], k: int) -> Top:
    """Lists of up to `k` as one `Top`. They keep their order, as their scores fall strictly."""
    rows, scores = np.full((len(lists), k), -1, np.int32), np.full((len(lists), k), -np.inf)
    for number, (found, values) in enumerate(lists):
        rows[number, : len(found)], scores[number, : len(found)] = found[:k], values[:k]
    return rows, scores - 1e-12 * np.arange(k)


def ordered(scores: np.ndarray, k: int) -> np.ndarray:
    """Where the `k` highest positive scores are, the best first and equal ones in order."""
    found = np.flatnonzero(scores > 0)
    if len(found) > k:
        found = found[scores[found] >= np.partition(scores[found], -k)[-k]]
    return found[np.argsort(-scores[found], kind="stable")[:k]]


@dataclass(frozen=True, eq=False)
class CountScorer:
    """Tracks with a positive score from `count`, and after them those of a fixed `order`."""

    order: np.ndarray
    rows: int
    count: Callable[[np.ndarray], np.ndarray] | None = None

    def top(self, histories: Ragged, k: int, allowed: np.ndarray | None = None) -> Top:
        k, order = min(k, self.rows), self.order
        order = order if allowed is None else order[allowed[order]]

        def one(history: np.ndarray) -> Top:
            found, scores = order[:0], np.zeros(0)
            if self.count and len(order):
                scores = self.count(history)[: self.rows]
                scores[history] = 0
                found = ordered(scores if allowed is None else scores * allowed, k)
            rest = order[: (k + len(history)) * (len(found) < k)]
            rest = rest[~np.isin(rest, np.append(history, found))]
            return np.append(found, rest), np.append(scores[found], np.zeros(len(rest)))

        return stacked([one(histories[number]) for number in range(len(histories))], k)


def popularity_scorer(counts: np.ndarray) -> CountScorer:
    played = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    return CountScorer(played, len(counts))


def counting_scorers(plays: Plays) -> dict[str, CountScorer]:
    popular = popularity_scorer(plays.counts)
    order, rows = popular.order, plays.rows
    return {
        POPULARITY: popular,
        RULES: CountScorer(order, rows, lambda history: Evidence(plays, history).rules),
        NEIGHBOURS: CountScorer(
            order, rows, lambda history: Evidence(plays, history).in_neighbours
        ),
    }


def mean_vector_scorer(
    vectors: np.ndarray, candidates: Callable[[slice], np.ndarray], mesh: Mesh
) -> DotScorer:
    """`candidates`, given a span at a time, against the mean of the last ten tracks' `vectors`.

    A candidate of zeros has no vector, and is never listed.
    """
    rows, width = vectors.shape
    offsets = np.linspace(0, -1e-2, rows, dtype=np.float32)

    def part(span: slice) -> np.ndarray:
        block = candidates(span)
        offsets[span][~block.any(1)] = -np.inf
        return block

    def encode(histories: Ragged, _: np.ndarray) -> np.ndarray:
        last = histories.tails(_RECENT)
        weights = np.repeat(1 / np.maximum(last.lengths, 1), last.lengths).astype(np.float32)
        shape = (len(last), rows)
        return scipy.sparse.csr_array((weights, last.values, last.offsets), shape) @ vectors

    return DotScorer(encode, build_table(rows, width, part, mesh), rows, mesh, offsets)
