"""The contract that models and baselines share, and the scorers that keep it by dot products."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Protocol

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jplcont.config import ModelConfig
from jplcont.data.packing import last_windows
from jplcont.data.ragged import Ragged
from jplcont.data.splits import Queries
from jplcont.eval.ranking import target_ranks, top_rows
from jplcont.models.table import table_from, take_rows
from jplcont.models.transformer import Transformer


class Scorer(Protocol):
    """Ranks table rows after a history of rows. No track of the history is ever a candidate."""

    def ranks(self, queries: Queries) -> np.ndarray:
        """Each target's rank from 1; infinite where it has no row or is in its history."""
        ...

    def top(self, histories: Ragged, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The best rows and their scores, [histories, at most k]; -1 where there are no more."""
        ...


def _rounded_up(count: int, base: int, least: int) -> int:
    """The next size in a short ladder, since each new size is a compilation."""
    while least < count:
        least *= base
    return least


class DotScorer:
    """Scores the table's first `rows` against one vector a history, a block of them at a time.

    `encode` gets a block's histories and their numbers among all that were asked about.
    """

    def __init__(
        self, encode: Callable[[Ragged, np.ndarray], Any], table: Array, rows: int, mesh: Mesh
    ) -> None:
        self._encode, self._table, self._rows, self._mesh = encode, table, rows, mesh
        # On a CPU, larger blocks of scores outgrow the cache and what the allocator reuses.
        self._block = 64 if jax.default_backend() == "cpu" else 256

    def _blocks(self, histories: Ragged) -> Iterator[tuple[np.ndarray, Any, Any]]:
        """Blocks of one shape; the last is filled up with empty histories."""
        count = len(histories)
        size = 1 if count == 1 else 16 if count <= 16 else self._block
        offsets = np.pad(histories.offsets, (0, -count % size), "edge")
        capacity = _rounded_up(np.diff(offsets[::size]).max(), 4, 256 * size)
        for start in range(0, count, size):
            edges = offsets[start : start + size + 1]
            block = Ragged(histories.values[edges[0] : edges[-1]], edges - edges[0])
            seen = np.full((2, capacity), -1, np.int32)
            seen[:, : len(block.values)] = block.owners(), block.values
            numbers = np.minimum(np.arange(start, start + size), count - 1)
            yield numbers, self._encode(block, numbers), (seen[0], seen[1])

    def ranks(self, queries: Queries) -> np.ndarray:
        parts = (
            target_ranks(
                vectors,
                self._table,
                seen,
                queries.targets[numbers],
                self._rows,
                self._mesh,
            )
            for numbers, vectors, seen in self._blocks(queries.histories)
        )
        ranks = np.concatenate(_fetched(parts))[: len(queries.targets)]
        return np.where(ranks > 0, ranks, np.inf)

    def top(self, histories: Ragged, k: int) -> tuple[np.ndarray, np.ndarray]:
        k = min(k, self._rows)
        parts = (
            top_rows(vectors, self._table, seen, k, self._rows, self._mesh)
            for _, vectors, seen in self._blocks(histories)
        )
        rows, scores = (np.concatenate(part) for part in zip(*_fetched(parts), strict=True))
        return rows[: len(histories)], scores[: len(histories)]


def _fetched(parts: Iterator[Any]) -> list[Any]:
    """Results on the host, each fetched a block late: the device stays busy, its queue short."""
    results: list[Any] = []
    for part in parts:
        if results:
            results[-1] = jax.device_get(results[-1])
        results.append(part)
    results[-1] = jax.device_get(results[-1])
    return results


@partial(jax.jit, static_argnames=("model", "mesh"))
def _encoded(params: Any, table: Array, windows: Any, model: Transformer, mesh: Mesh) -> Array:
    ids, positions, last = windows
    outputs: Any = model.apply(params, take_rows(table, ids, mesh), positions, last)
    return outputs[:, 0]


def sequence_scorer(
    config: ModelConfig, params: Any, table: Array, rows: int, mesh: Mesh
) -> DotScorer:
    model = Transformer(config)
    blanks = int(config.kind == "bert4rec")  # it predicts a masked slot after the history

    def encode(histories: Ragged, _: np.ndarray) -> Array:
        windows = last_windows(histories, config.length, blanks)
        return _encoded(params, table, windows, model, mesh)

    return DotScorer(encode, table, rows, mesh)


def vector_scorer(queries: np.ndarray, vectors: np.ndarray, mesh: Mesh) -> DotScorer:
    """Scores `vectors` against `queries[i]` for history `i`; a single query serves them all."""

    def encode(_: Ragged, numbers: np.ndarray) -> np.ndarray:
        return queries[numbers % len(queries)].astype(np.float32)

    return DotScorer(encode, table_from(vectors, mesh), len(vectors), mesh)


def popularity_scorer(counts: np.ndarray, mesh: Mesh) -> DotScorer:
    """The most played first. Equal counts go by row, as a real list would have to."""
    places = np.empty(len(counts))
    places[np.argsort(-counts, kind="stable")] = np.arange(len(counts))
    return vector_scorer(np.ones((1, 1)), 1 - places[:, None] / len(counts), mesh)
