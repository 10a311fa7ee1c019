"""Sequential rules: the tracks that followed a recent one in other playlists."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jplcont.data.ragged import Ragged
from jplcont.retrieval.compiled import Kernel, scratch
from jplcont.retrieval.inverted_index import NEARNESS, REACH, InvertedIndex
from jplcont.retrieval.prefetching import prefetch
from jplcont.retrieval.queries import QueryBatch, places_in, sums_of
from jplcont.retrieval.selection import mark, number
from jplcont.retrieval.sources.base import DEPTH, RECENCY, CandidateSource, Proposal
from jplcont.retrieval.tally import Tally, collect, vote

_RULE_CONTEXT = 20
_AHEAD = 12  # plays


class _Recent(NamedTuple):
    """Each query's last tracks."""

    offsets: np.ndarray  # as in `Ragged`
    first: np.ndarray  # of each track's span of plays
    sizes: np.ndarray
    weights: np.ndarray  # of each of those plays
    own_starts: np.ndarray  # in `flat`, of the playlist that each query leaves out
    own_ends: np.ndarray


def _recent(index: InvertedIndex, queries: QueryBatch, count: int) -> _Recent:
    tracks, left_out = queries.contexts.heads(count), queries.left_out
    first, sizes, taken = index.latest_spans(tracks, left_out)
    weights, starts = RECENCY[places_in(tracks)] / np.maximum(taken, 1), index.starts[left_out]
    ends = starts + index.lengths[left_out] * (left_out >= 0)
    return _Recent(tracks.offsets, first, sizes, weights, starts, ends)


def _reading(index: InvertedIndex, recent: _Recent) -> tuple:
    """What a kernel needs to gather the tracks that follow."""
    after = np.empty((recent.sizes.max(initial=0), REACH), np.uint32)
    return tuple(recent), index.places, index.flat.view(np.uint32), after


def rule_tally(index: InvertedIndex, queries: QueryBatch) -> Tally:
    """The REACH tracks after each play of a recent one get a vote that weighs 1 / gap."""
    recent = _recent(index, queries, _RULE_CONTEXT)
    tally = Tally.with_room(REACH * sums_of(recent.sizes, recent.offsets), index.rows)
    _count(*_reading(index, recent), queries.rules, scratch(index.rows, float), tally[:3])
    return tally


class SequentialRules(CandidateSource):
    name = "sequential rules"
    features = ("score", "after the last", "after the last three", "share next", "times next")

    def propose(self, queries: QueryBatch) -> Proposal:
        tally = rule_tally(self.index, queries)
        return Proposal([tally.best(DEPTH)], tally)

    def describe(self, queries: QueryBatch, tally: Tally, candidates: Ragged) -> ArrayLike:
        index, found = self.index, np.zeros((len(self.features), len(candidates.values)), "f4")
        recent, marks = _recent(index, queries, 3), scratch(index.rows, np.int32)
        room = np.zeros((3, candidates.lengths.max() + 1))
        lists = candidates.values, candidates.offsets
        _describe(*_reading(index, recent), *lists, marks, room, found[1:])
        found[0] = tally.at(candidates)
        found[:-1] *= 1e3
        return np.log1p(found, out=found)

    def explain(self, query: QueryBatch, rows: np.ndarray) -> np.ndarray:
        index, found = self.index, np.zeros((len(rows), len(query.contexts[0])))
        plays = index.latest_plays(query.contexts.heads(_RULE_CONTEXT), query.left_out)
        for age in np.flatnonzero(plays.lengths).tolist():
            after = index.reach(index.places[plays[age]] + 1)
            found[:, age] = RECENCY[age] * (after == rows[:, None, None]).mean(1) @ NEARNESS
        return found


@Kernel
def _gather(
    query: int, i: int, recent: tuple, places: np.ndarray, flat: np.ndarray, after: np.ndarray
) -> int:
    """Copies the tracks after each play of recent track `i`, and says how many plays it took."""
    _, first, sizes, _, own_starts, own_ends = recent
    count, own_start, own_end = np.uint64(0), own_starts[query], own_ends[query]
    for play in range(first[i], first[i] + sizes[i]):
        prefetch(flat, places[np.uint64(min(play + _AHEAD, len(places) - 1))] + 1, REACH)
        place = places[np.uint64(play)]
        if not own_start <= place < own_end:
            for gap in range(REACH):
                after[count, gap] = flat[np.uint64(place + 1 + gap)]
            count += np.uint64(1)
    return int(np.int64(count))


@Kernel
def _count(
    recent: tuple[np.ndarray, ...],
    places: np.ndarray,
    flat: np.ndarray,
    after: np.ndarray,
    rules: tuple[np.ndarray, ...],
    sums: np.ndarray,
    tally: tuple[np.ndarray, ...],
) -> None:
    (edges, _, _, weights, _, _), (tracks, totals, offsets) = recent, tally
    for query in range(len(edges) - 1):
        end = offsets[query]
        for i in range(edges[query], edges[query + 1]):
            weight = weights[i]
            for play in range(_gather(query, i, recent, places, flat, after)):
                for gap in range(REACH):
                    end = vote(after[play, gap], weight * NEARNESS[gap], sums, tracks, end)
        collect(query, end, rules, sums, tracks, totals, offsets)


@Kernel
def _describe(
    recent: tuple[np.ndarray, ...],
    places: np.ndarray,
    flat: np.ndarray,
    after: np.ndarray,
    candidates: np.ndarray,
    offsets: np.ndarray,
    marks: np.ndarray,
    room: np.ndarray,
    found: np.ndarray,
) -> None:
    edges, _, _, weights, _, _ = recent
    last, earlier, times = room[0], room[1], room[2]  # by a candidate's number; 0 takes the others
    for query in range(len(edges) - 1):
        if edges[query] == edges[query + 1]:
            continue
        own = candidates[offsets[query] : offsets[query + 1]]
        number(marks, own)
        for i in range(edges[query], edges[query + 1]):
            is_last, weight = i == edges[query], weights[i]
            sums = last if is_last else earlier
            for play in range(_gather(query, i, recent, places, flat, after)):
                times[np.uint32(marks[after[play, 0]])] += is_last
                for gap in range(REACH):
                    sums[np.uint32(marks[after[play, gap]])] += weight * NEARNESS[gap]
        mark(marks, own, 0)
        for n in range(1, len(own) + 1):
            at = offsets[query] + n - 1
            found[0, at], found[1, at] = last[n], last[n] + earlier[n]
            found[2, at], found[3, at] = times[n] * weights[edges[query]], times[n]
            last[n] = earlier[n] = times[n] = 0
