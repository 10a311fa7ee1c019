"""Playlist-kNN: the tracks of the playlists that share most with the seed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jplcont.data.ragged import Ragged
from jplcont.retrieval.compiled import Kernel, scratch
from jplcont.retrieval.inverted_index import NEARNESS, REACH, InvertedIndex
from jplcont.retrieval.prefetching import prefetch
from jplcont.retrieval.queries import CONTEXT, QueryBatch, places_in, sums_of
from jplcont.retrieval.selection import highest, mark, number
from jplcont.retrieval.sources.base import DEPTH, RECENCY, CandidateSource, Proposal
from jplcont.retrieval.tally import Tally, collect, vote

_NEIGHBOURS, _MOST_ENTRIES = 100, 30_000
_DECAY = 0.93 ** np.arange(CONTEXT)
_RECENCY, _NEARNESS = RECENCY.astype(np.float32), NEARNESS.astype(np.float32)
_SCALES = np.array([1e2, 1e5, 10, 1e2, 1e3, 1e2, 1], np.float32)[:, None]


class Neighbours(NamedTuple):
    """Each query's nearest playlists, the most alike first."""

    offsets: np.ndarray  # as in `Ragged`
    starts: np.ndarray  # in the index's `flat`
    lengths: np.ndarray
    likeness: np.ndarray


def nearest_playlists(index: InvertedIndex, queries: QueryBatch) -> Neighbours:
    """Likeness is what a playlist shares with the context. Rare and recent tracks tell more."""
    contexts, count = queries.contexts, len(index.lengths)
    left_out, owners = queries.left_out, contexts.owners()
    rarity = np.log1p((count - (left_out >= 0))[owners] / index.plays(contexts, left_out).clip(1))
    weights = _DECAY[places_in(contexts)] * rarity
    weights /= np.maximum(np.bincount(owners, weights), 1e-30)[owners]
    first, sizes, _ = index.latest_spans(contexts, left_out)
    size = min(sums_of(sizes, contexts.offsets).max(), count) + 1
    room = np.empty(size, np.uint32), np.empty(size), np.empty(size)
    chosen = np.zeros((len(queries), _NEIGHBOURS), int)
    likeness, recent = np.zeros(chosen.shape), (contexts.offsets, first, sizes, weights, left_out)
    sums = scratch(count, float)
    _nearest(recent, index.owners.view(np.uint32), index.discounts, sums, room, chosen, likeness)

    order = np.lexsort((chosen, -likeness))
    chosen, likeness = (np.take_along_axis(one, order, 1) for one in (chosen, likeness))
    lengths = index.lengths[chosen]
    kept = (likeness > 0) & (lengths.cumsum(1) - lengths < _MOST_ENTRIES)
    offsets = np.append(0, kept.sum(1).cumsum())
    return Neighbours(offsets, index.starts[chosen[kept]], lengths[kept], likeness[kept])


class Evidence(NamedTuple):
    neighbours: Neighbours
    plain: Tally  # a vote weighs its playlist's likeness squared
    aligned: Tally  # it weighs the likeness, times how much of the context comes just before it


def neighbour_evidence(index: InvertedIndex, queries: QueryBatch) -> Evidence:
    near, rows = nearest_playlists(index, queries), index.rows
    votes = sums_of(near.lengths, near.offsets)
    plain, aligned = Tally.with_room(votes, rows), Tally.with_room(votes, rows)
    sums = scratch(2 * rows + 2, float)
    both = sums[: rows + 1], sums[rows + 1 :]
    _count(*_reading(index, queries, near), queries.rules, *both, plain[:3], aligned[:3])
    return Evidence(near, plain, aligned)


def neighbour_tally(index: InvertedIndex, queries: QueryBatch) -> Tally:
    return neighbour_evidence(index, queries).plain


def _reading(index: InvertedIndex, queries: QueryBatch, near: Neighbours) -> tuple:
    """What a kernel needs to align the neighbours with the contexts."""
    contexts = queries.contexts.values, queries.contexts.offsets
    room = np.zeros((3, near.lengths.max(initial=0) + 2 * REACH), np.float32)
    return tuple(near), index.flat.view(np.uint32), contexts, scratch(index.rows, np.float32), room


class PlaylistKnn(CandidateSource):
    name = "playlist-kNN"
    features = (
        "score",
        "best likeness",
        "best alignment",
        "aligned score",
        "aligned with the most alike",
        "aligned in reverse",
        "neighbours",
    )

    def propose(self, queries: QueryBatch) -> Proposal:
        near, plain, aligned = neighbour_evidence(self.index, queries)
        return Proposal([plain.best(DEPTH), aligned.best(DEPTH)], near)

    def describe(self, queries: QueryBatch, near: Neighbours, candidates: Ragged) -> ArrayLike:
        sums = np.zeros((len(candidates.values) + 1, 8), np.float32)
        marks, hits = (
            scratch(self.index.rows, np.int32),
            np.empty(near.lengths.max(initial=0), "u4"),
        )
        lists = candidates.values, candidates.offsets
        _describe(*_reading(self.index, queries, near), *lists, marks, hits, sums)
        return np.log1p(np.multiply(_SCALES, sums[1:, :7].T, order="C"))

    def explain(self, query: QueryBatch, rows: np.ndarray) -> np.ndarray:
        """The likeness of the neighbours that hold both that track and the row."""
        context, near = query.contexts[0], nearest_playlists(self.index, query)
        found = np.zeros((len(rows), len(context)))
        for start, length, likeness in zip(*near[1:], strict=True):
            tracks = self.index.flat[start : start + length, None]
            found += likeness * np.outer((tracks == rows).any(0), (tracks == context).any(0))
        return found * RECENCY[: len(context)]


@Kernel
def _nearest(
    recent: tuple[np.ndarray, ...],
    owners: np.ndarray,
    discounts: np.ndarray,
    sums: np.ndarray,
    room: tuple[np.ndarray, ...],
    chosen: np.ndarray,
    likeness: np.ndarray,
) -> None:
    edges, first, sizes, weights, left_out = recent
    playlists, values, spare = room
    for query in range(len(edges) - 1):
        end = 0
        for i in range(edges[query], edges[query + 1]):
            weight = weights[i]
            if weight <= 0:  # `vote` would take each such vote for a playlist's first
                continue
            for owner in owners[first[i] : first[i] + sizes[i]]:
                end = vote(owner, weight, sums, playlists, end)
        if left_out[query] >= 0:
            sums[left_out[query]] = 0
        for i in range(end):
            values[i] = sums[playlists[i]] / discounts[playlists[i]]
            sums[playlists[i]] = 0
        best = chosen[query]
        for i in range(highest(playlists[:end], values[:end], best, spare)):
            likeness[query, i], best[i] = values[best[i]], playlists[best[i]]


@Kernel
def _set_recency(recency: np.ndarray, context: np.ndarray, scale: int) -> None:
    for age in range(len(context) - 1, -1, -1):  # a repeated track counts where it came last
        recency[context[age]] = scale * _RECENCY[age]


@Kernel
def _read(tracks: np.ndarray, recency: np.ndarray, around: np.ndarray) -> None:
    """Each track's recency, with REACH zeros on either side."""
    for i in range(len(tracks)):
        around[np.uint64(REACH + i)] = recency[tracks[i]]
    for i in range(REACH):
        around[np.uint64(REACH + len(tracks) + i)] = 0


@Kernel
def _align(around: np.ndarray, count: int, way: int, found: np.ndarray) -> None:
    """How much of the context is just after each of `count` tracks, or before if `way` is -1."""
    for i in range(count):
        total = np.float32(0)
        for gap in range(REACH):
            total += around[np.uint64(i + REACH + way * (gap + 1))] * _NEARNESS[gap]
        found[i] = total


@Kernel
def _count(
    near: tuple[np.ndarray, ...],
    flat: np.ndarray,
    contexts: tuple[np.ndarray, ...],
    recency: np.ndarray,
    room: np.ndarray,
    rules: tuple[np.ndarray, ...],
    sums: np.ndarray,
    aligned_sums: np.ndarray,
    plain: tuple[np.ndarray, ...],
    aligned: tuple[np.ndarray, ...],
) -> None:
    edges, starts, lengths, likeness = near
    voted, aligned_voted, around, before = plain[0], aligned[0], room[0], room[1]
    for query in range(len(edges) - 1):
        context, end = contexts[0][contexts[1][query] : contexts[1][query + 1]], plain[2][query]
        _set_recency(recency, context, 1)
        for n in range(edges[query], edges[query + 1]):
            tracks, alike = flat[starts[n] : starts[n] + lengths[n]], likeness[n]
            if n + 2 < len(starts):
                prefetch(flat, starts[n + 2], lengths[n + 2])
            _read(tracks, recency, around)
            _align(around, len(tracks), -1, before)
            for i in range(len(tracks)):
                end = vote(tracks[i], alike * alike, sums, voted, end)
                aligned_sums[tracks[i]] += before[i] * alike
        _set_recency(recency, context, 0)
        aligned_end = aligned[2][query]
        for track in voted[plain[2][query] : end]:
            aligned_voted[np.uint64(aligned_end)] = track
            aligned_end += aligned_sums[track] > 0
        collect(query, end, rules, sums, voted, plain[1], plain[2])
        collect(query, aligned_end, rules, aligned_sums, aligned_voted, aligned[1], aligned[2])


@Kernel
def _describe(
    near: tuple[np.ndarray, ...],
    flat: np.ndarray,
    contexts: tuple[np.ndarray, ...],
    recency: np.ndarray,
    room: np.ndarray,
    candidates: np.ndarray,
    offsets: np.ndarray,
    marks: np.ndarray,
    hits: np.ndarray,
    found: np.ndarray,
) -> None:
    """High powers stand in for the best single neighbour."""
    edges, starts, lengths, likeness = near
    around, earlier, later = room[0], room[1], room[2]
    for query in range(len(edges) - 1):
        context = contexts[0][contexts[1][query] : contexts[1][query + 1]]
        own, sums = candidates[offsets[query] : offsets[query + 1]], found[offsets[query] :]
        _set_recency(recency, context, 1)
        number(marks, own)
        for n in range(edges[query], edges[query + 1]):
            tracks, alike = flat[starts[n] : starts[n] + lengths[n]], np.float32(likeness[n])
            if n + 2 < len(starts):
                prefetch(flat, starts[n + 2], lengths[n + 2])
            _read(tracks, recency, around)
            _align(around, len(tracks), -1, earlier)
            _align(around, len(tracks), 1, later)
            count, square = np.uint64(0), alike * alike
            for i in range(len(tracks)):
                hits[count] = i
                count += np.uint64(marks[tracks[i]] > 0)
            for i in hits[:count]:
                at, before, after = np.uint32(marks[tracks[i]]), earlier[i], later[i]
                sums[at, 0] += square
                sums[at, 1] += square * square
                sums[at, 2] += before * before * before
                sums[at, 3] += before * alike
                sums[at, 4] += before * square
                sums[at, 5] += after * alike
                sums[at, 6] += np.float32(1)
        mark(marks, own, 0)
        _set_recency(recency, context, 0)
