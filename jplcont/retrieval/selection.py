"""Choosing and ordering within each list of a batch. Among equal scores, the lower row wins."""

import numpy as np

from jplcont.data.ragged import Ragged
from jplcont.retrieval.compiled import Kernel, scratch
from jplcont.retrieval.lists import Top
from jplcont.retrieval.queries import QueryBatch

_SAMPLES = 12


@Kernel
def _kth_highest(values: np.ndarray, k: int, room: np.ndarray) -> float:
    """Quickselect, in loops that have no branch to mispredict. It overwrites `room`."""
    while True:
        # Where few of many are wanted, the highest of several samples discards nearly all at once.
        pivot = values[len(values) // 2]
        for sample in range(1, min(len(values) // (3 * k), _SAMPLES)):
            pivot = max(pivot, values[sample * 2654435761 % len(values)])
        above = below = 0
        for i in range(len(values)):
            above += values[i] > pivot
            below += values[i] < pivot
        if above < k <= len(values) - below:
            return pivot
        sign, kept = 1.0, np.uint64(0)
        if above < k:
            sign, k = -1.0, k - (len(values) - below)
        for i in range(len(values)):
            value = values[i]
            room[kept] = value
            kept += np.uint64(sign * value > sign * pivot)
        values = room[:kept]


@Kernel
def highest(keys: np.ndarray, values: np.ndarray, chosen: np.ndarray, room: np.ndarray) -> int:
    """Fills `chosen` with the places of the highest positive values, and says how many there are.

    `room` must be as long as `values`.
    """
    k, count, ties = len(chosen), 0, 0
    floor = _kth_highest(values, k, room) if len(values) > k else 0.0
    for i in range(len(values)):
        if values[i] >= floor and values[i] > 0:
            if values[i] > floor:
                chosen[count] = i
                count += 1
            else:
                room[ties] = -float(keys[i])
                ties += 1
    if ties:
        last = -_kth_highest(room[:ties], k - count, room)
        for i in range(len(values)):
            if values[i] == floor and keys[i] <= last:
                chosen[count] = i
                count += 1
    return count


def falling_order(scores: np.ndarray, lists: Ragged) -> np.ndarray:
    """The places of the entries, list by list, each from its highest score down. NaN comes last.

    >>> falling_order(np.array([1, 3, 1, np.nan, -2]), Ragged.from_lengths(range(5), [3, 2]))
    array([1, 0, 2, 4, 3])
    """
    # Sorting integers that hold list, score and place is several times as fast as a stable argsort.
    shift = len(scores).bit_length()
    assert shift + len(lists).bit_length() < 32
    bits = (0 - np.fmax(scores, -np.inf, dtype=np.float32)).view(np.int32)
    keys = (lists.owners().astype(np.int64) << 32) + (bits ^ (bits >> 31 & 0x7FFFFFFF))
    keys <<= shift
    keys |= np.arange(len(scores))
    keys.sort()
    return keys & (1 << shift) - 1


def filled(lists: Ragged, scores: np.ndarray, rest: np.ndarray, queries: QueryBatch, k: int) -> Top:
    """The first `k` of each list. A short one goes on with `rest`, at a score of 0 or its lowest.

    `rest` has a line for each query, or one for all of them, in which -1 is no track.
    """
    top = np.full((len(lists), k), -1, np.int32), np.empty((len(lists), k))
    rest, marks = np.array(rest, np.int32), scratch(queries.rows, np.int32)
    _fill(lists.values, lists.offsets, scores.astype(float), rest, queries.rules, marks, *top)
    return top


@Kernel
def _fill(
    values: np.ndarray,
    offsets: np.ndarray,
    scores: np.ndarray,
    rest: np.ndarray,
    rules: tuple[np.ndarray, ...],
    marks: np.ndarray,
    top: np.ndarray,
    top_scores: np.ndarray,
) -> None:
    ruled_out, edges, _ = rules
    k = top.shape[1]
    for query in range(len(top)):
        count, lowest = min(offsets[query + 1] - offsets[query], k), 0.0
        for place in range(count):
            top[query, place] = values[offsets[query] + place]
            top_scores[query, place] = scores[offsets[query] + place]
            lowest = min(lowest, top_scores[query, place])
        if count == k:
            continue
        own, listed = ruled_out[edges[query] : edges[query + 1]], top[query, :count]
        mark(marks, own, 1)
        mark(marks, listed, 1)
        for place in range(count, k):
            top_scores[query, place] = lowest
        for row in rest[query % len(rest)]:
            if count < k and row >= 0 and not marks[row]:
                top[query, count] = row
                count += 1
        mark(marks, own, 0)
        mark(marks, listed, 0)


def occurrences(lists: Ragged, within: Ragged, limit: int) -> np.ndarray:
    """How often each entry occurs in the matching list of `within`. None is above `limit`.

    >>> occurrences(Ragged.from_lists([[1, 2], [1]]), Ragged.from_lists([[1, 1], []]), 2).tolist()
    [2, 0, 0]
    """
    found, marks = np.empty(len(lists.values), np.int32), scratch(limit, np.int32)
    _occurrences(lists.values, lists.offsets, within.values, within.offsets, marks, found)
    return found


@Kernel
def _occurrences(
    values: np.ndarray,
    offsets: np.ndarray,
    within: np.ndarray,
    edges: np.ndarray,
    marks: np.ndarray,
    found: np.ndarray,
) -> None:
    for query in range(len(offsets) - 1):
        own = within[edges[query] : edges[query + 1]]
        for value in own:
            marks[value] += 1
        for i in range(offsets[query], offsets[query + 1]):
            found[i] = marks[values[i]]
        mark(marks, own, 0)


@Kernel
def mark(marks: np.ndarray, rows: np.ndarray, value: int) -> None:
    for row in rows:
        marks[row] = value


@Kernel
def number(marks: np.ndarray, rows: np.ndarray) -> None:
    """Marks each of these distinct rows with its place among them, counting from 1."""
    for place in range(len(rows)):
        marks[rows[place]] = place + 1
