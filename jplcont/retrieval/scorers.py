"""The scorers that rank by dot products: the sequence model, and plain vectors."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, pairwise
from typing import Any

import jax
import numpy as np
import scipy.sparse
from jax import Array
from jax.sharding import Mesh

from jplcont.config.settings import ModelConfig
from jplcont.data.packing import last_windows
from jplcont.data.ragged import Ragged
from jplcont.models.products import full_float32
from jplcont.models.sequence import SequenceModel, sequence_model
from jplcont.models.table import build_table, table_from, take_rows
from jplcont.retrieval.lists import Top
from jplcont.retrieval.top_k import top_rows

_RECENT = 10
ACCELERATOR_BLOCK = 256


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
        self,
        encode: Callable[[Ragged, np.ndarray], Any],
        table: Array,
        rows: int,
        mesh: Mesh,
        offsets: np.ndarray | None = None,  # added to each row's score
    ) -> None:
        self._encode, self._table, self.rows, self._mesh = encode, table, rows, mesh
        self._offsets = np.zeros(rows, np.float32) if offsets is None else offsets
        self._usual_offsets = table_from(self._offsets[:, None], mesh) if np.any(offsets) else None
        # On a CPU, larger blocks of scores outgrow the cache and what the allocator reuses.
        self._block = 64 if jax.default_backend() == "cpu" else ACCELERATOR_BLOCK

    def _blocks(self, histories: Ragged) -> Iterator[tuple[Any, Any]]:
        """Blocks of one shape; the last is filled up with empty histories."""
        count = len(histories)
        size = 1 if count == 1 else 16 if count <= 16 else self._block
        offsets = np.pad(histories.offsets, (0, -count % size), "edge")
        capacity = _rounded_up(np.diff(offsets[::size]).max(), 4, 256 * size)
        blocks = Ragged(histories.values, offsets).parts(size)
        for start, block in zip(range(0, count, size), blocks, strict=True):
            seen = np.full((2, capacity), -1, np.int32)
            seen[:, : len(block.values)] = block.owners(), block.values
            numbers = np.minimum(np.arange(start, start + size), count - 1)
            yield self._encode(block, numbers), (seen[0], seen[1])

    def search(
        self, histories: Ragged, k: int, allowed: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What `top` gives, and each history's vector."""
        k, offsets = min(k, self.rows), self._usual_offsets
        depth = min(_rounded_up(k, 2, 1), self.rows)
        if allowed is not None:
            offsets = table_from(np.where(allowed, self._offsets, -np.inf)[:, None], self._mesh)
        parts = (
            (*top_rows(vectors, self._table, seen, depth, self.rows, self._mesh, offsets), vectors)
            for vectors, seen in self._blocks(histories)
        )
        columns = zip(*map(jax.device_get, _one_ahead(parts)), strict=True)
        rows, scores, vectors = (np.concatenate(column)[: len(histories)] for column in columns)
        return rows[:, :k], scores[:, :k], vectors

    def top(self, histories: Ragged, k: int, allowed: np.ndarray | None = None) -> Top:
        return self.search(histories, k, allowed)[:2]


def _one_ahead(parts: Iterator[Any]) -> Iterator[Any]:
    """Each part once the next has been started: the device stays busy, and its queue short."""
    return (part for part, _ in pairwise(chain(parts, [None])))


@partial(jax.jit, static_argnames=("model", "mesh"))
def encoded(
    params: Any, tables: list[Array], windows: Any, model: SequenceModel, mesh: Mesh
) -> Array:
    ids, positions, last = windows
    vectors = sum(take_rows(table, ids, mesh) for table in tables)
    with full_float32():
        outputs: Any = model.apply({"params": params["params"]}, vectors, positions, last)
    return outputs[:, 0]


def sequence_scorer(
    config: ModelConfig,
    params: Any,
    table: Array,
    rows: int,
    mesh: Mesh,
    inputs: Array | None = None,  # added to the table's first rows where they are inputs
    offsets: np.ndarray | None = None,
) -> DotScorer:
    model, tables = sequence_model(config), [table] if inputs is None else [table, inputs]
    blanks = int(model.objective == "masked")  # it predicts a masked slot after the history

    def encode(histories: Ragged, _: np.ndarray) -> Array:
        windows = last_windows(histories, config.length, blanks)
        return encoded(params, tables, windows, model, mesh)

    return DotScorer(encode, table, rows, mesh, offsets)


def vector_scorer(
    queries: np.ndarray, vectors: np.ndarray, mesh: Mesh, offsets: np.ndarray | None = None
) -> DotScorer:
    """Scores `vectors` against `queries[i]` for history `i`; a single query serves them all."""

    def encode(_: Ragged, numbers: np.ndarray) -> np.ndarray:
        return queries[numbers % len(queries)].astype(np.float32)

    return DotScorer(encode, table_from(vectors, mesh), len(vectors), mesh, offsets)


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
