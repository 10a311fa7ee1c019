"""The sequence model as a source. It stands apart because it proposes on the device."""

import numpy as np

from jplcont.data.ragged import Ragged
from jplcont.retrieval.compiled import reordering_kernel
from jplcont.retrieval.inverted_index import REACH
from jplcont.retrieval.prefetching import prefetch
from jplcont.retrieval.queries import places_in
from jplcont.retrieval.selection import falling_order

SEQUENCE = "sequence model"
SEQUENCE_FEATURES = ("score", "rank", "mean cosine", "best cosine")
_PROBES = 12  # the model's output and REACH recent tracks, rounded up to a multiple of four


def lengths(vectors: np.ndarray) -> np.ndarray:
    return np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-30)


def sequence_features(
    table: np.ndarray,
    candidates: Ragged,  # rows of the table
    outputs: np.ndarray,  # the model's, one for each query
    recent: np.ndarray,  # the vectors of each query's last tracks, end to end
    counts: np.ndarray,  # of those tracks, up to REACH
) -> np.ndarray:
    probes = np.zeros((len(outputs), _PROBES, table.shape[1]), np.float32)
    probes[:, 0] = outputs
    probes[:, 1 : REACH + 1][np.arange(REACH) < counts[:, None]] = recent / lengths(recent)[:, None]
    found = np.zeros((len(SEQUENCE_FEATURES), len(candidates.values)), np.float32)
    table = np.ascontiguousarray(table, np.float32).view()
    table.flags.writeable = False  # as a mapped file is, so that one compilation serves both
    if candidates.values.max(initial=0) >= len(table):
        raise IndexError("a candidate has no row in the table")
    room = np.empty(_PROBES, np.float32)
    _compare(table, candidates.values, candidates.offsets, probes, counts, room, found)

    logits, sizes = found[0], candidates.lengths
    starts, sizes = candidates.offsets[:-1][sizes > 0], sizes[sizes > 0]
    logits -= np.maximum.reduceat(logits, starts).repeat(sizes)
    found[1, falling_order(logits, candidates)] = np.log1p(places_in(candidates), dtype=np.float32)
    logits -= np.log(np.add.reduceat(np.exp(logits), starts)).repeat(sizes)
    return found


@reordering_kernel
def _compare(
    table: np.ndarray,
    candidates: np.ndarray,
    offsets: np.ndarray,
    probes: np.ndarray,
    counts: np.ndarray,
    products: np.ndarray,
    found: np.ndarray,
) -> None:
    """It reads each row where it lies. Gathering them for BLAS takes longer than these products."""
    for query in range(len(probes)):
        for i in range(offsets[query], offsets[query + 1]):
            later = candidates[min(i + 4, len(candidates) - 1)]
            prefetch(table, later * table.shape[1], table.shape[1])
            row, square = candidates[i], np.float32(0)
            for d in range(table.shape[1]):
                square += table[row, d] * table[row, d]
            for first in range(0, _PROBES, 4):  # four sums at once keep the multipliers busy
                a = b = c = e = np.float32(0)
                for d in range(table.shape[1]):
                    a += table[row, d] * probes[query, first, d]
                    b += table[row, d] * probes[query, first + 1, d]
                    c += table[row, d] * probes[query, first + 2, d]
                    e += table[row, d] * probes[query, first + 3, d]
                products[first], products[first + 1] = a, b
                products[first + 2], products[first + 3] = c, e
            total, best = np.float32(0), products[1]
            for probe in range(1, counts[query] + 1):
                total, best = total + products[probe], max(best, products[probe])
            length = max(np.sqrt(square), np.float32(1e-30))
            found[0, i], found[3, i] = products[0], best / length
            found[2, i] = total / (length * max(counts[query], 1))
