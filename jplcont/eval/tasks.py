"""The tests that a protocol sets, and what a system's lists earn in each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from jplcont.data.groups import group_numbers
from jplcont.data.playlists import Playlists
from jplcont.data.protocols import Holdout
from jplcont.data.ragged import Ragged
from jplcont.data.splits import Queries, Split, rows_of, sample
from jplcont.eval.challenge import GROUP_SIZE, GROUPS, LIST, Group, list_metrics
from jplcont.eval.metrics import CUTOFFS, listed_ranks
from jplcont.retrieval.lists import Scorer, Top

MAIN = "main"
Outcome = dict[str, np.ndarray]
_CHUNK = 32_768


@dataclass(frozen=True, eq=False)
class System:
    scorer: Scorer
    by_title: Callable[[Sequence[str], int], Top] | None = None


@dataclass(frozen=True, eq=False)
class Asked:
    """A task's queries as the user's files have them. Tracks are places in the catalogue."""

    playlists: np.ndarray  # the number of the one that each query is cut from
    seeds: Ragged
    truths: Ragged
    titles: Sequence[str | None] | None = None  # if the task shows them


@dataclass(frozen=True, eq=False)
class NextTrack:
    queries: Queries
    total: int  # playlists that could have been asked about
    allowed: np.ndarray  # a mask of the rows that are ranked
    asked: Asked | None = None  # None for a further view, on which only our own systems are scored
    depth: ClassVar[int] = CUTOFFS[-1]

    def evaluate(self, system: System) -> Outcome:
        rows = system.scorer.rows
        queries, shown, ranks = self.queries.within(rows), np.zeros(rows + 1, bool), []
        allowed = None if self.allowed[:rows].all() else self.allowed[:rows]
        for start in range(0, len(queries.targets), _CHUNK):
            some = queries.take(np.arange(start, min(start + _CHUNK, len(queries.targets))))
            # One more than is scored, so that a tie at the end is seen.
            lists, scores = system.scorer.top(some.histories, self.depth + 1, allowed)
            ranks.append(listed_ranks(lists, scores, some.targets))
            shown[lists[:, :10]] = True
        return {"ranks": np.concatenate(ranks), "shown": np.array(shown[:-1].sum())}

    def outcome(self, lists: np.ndarray) -> Outcome:
        """Of ready-made lists of rows, in which -1 is a place with no candidate."""
        falling = np.broadcast_to(-np.arange(lists.shape[1], dtype=np.float32), lists.shape)
        shown = np.count_nonzero(np.unique(lists[:, :10]) >= 0)
        return {
            "ranks": listed_ranks(lists, falling, self.queries.targets),
            "shown": np.array(shown),
        }


@dataclass(frozen=True, eq=False)
class Continuation:
    asked: Asked
    seeds: Ragged  # rows
    vocabulary: np.ndarray
    artists: np.ndarray  # of each place in the catalogue
    depth: ClassVar[int] = LIST

    def evaluate(self, system: System) -> Outcome:
        lists = system.scorer.top(self.seeds, LIST)[0]
        if system.by_title and len(empty := np.flatnonzero(self.seeds.lengths == 0)):
            titles = self.asked.titles or [None] * len(lists)
            lists[empty] = system.by_title(
                [titles[number] or "" for number in empty.tolist()], LIST
            )[0]
        return self.outcome(lists)

    def outcome(self, lists: np.ndarray) -> Outcome:
        tracks = np.where(lists >= 0, self.vocabulary[lists], -1)
        return list_metrics(tracks, self.asked.truths, np.append(self.artists, -1))


EvaluationTask = NextTrack | Continuation | str  # text says why a group is skipped


def tasks_of(
    protocol: str,
    split: Split,
    holdout: Holdout | None,
    playlists: Playlists,
    limit: int | None,
    seed: int,
) -> dict[str, EvaluationTask]:
    """`playlists` are those that the test is cut from."""
    everything = np.ones(len(split.vocabulary), bool)
    if holdout is None:
        numbers = split.queried[sample(len(split.queried), limit, seed)]
        lists = playlists.tracks.take(numbers).heads(split.train.lengths[numbers] + 2)
        total = len(split.queried)
    else:
        chosen, total = sample(len(holdout.tracks), limit, seed), len(holdout.tracks)
        numbers, lists = holdout.numbers[chosen], holdout.tracks.take(chosen)
    asked = Asked(numbers, lists.heads(lists.lengths - 1), lists.tails(1))
    rows = rows_of(split.vocabulary, len(playlists.catalog))
    main = NextTrack(
        Queries(_known(asked.seeds, rows), rows[asked.truths.values]), total, everything, asked
    )
    if protocol == "cold":
        warm = split.counts() > 0
        usual = NextTrack(split.test(limit, seed), len(split.queried), everything)
        return {
            MAIN: main,
            "cold targets among cold tracks": replace(main, allowed=~warm, asked=None),
            "warm targets": usual,
            "warm targets among warm tracks": replace(usual, allowed=warm),
        }
    if protocol != "challenge" or holdout is None:
        return {MAIN: main}

    artists = group_numbers(playlists.catalog)[:, 0]
    titles = [playlists.names[number] for number in holdout.numbers]

    def continuation(group: Group) -> Continuation | str:
        rng = np.random.default_rng([seed, GROUPS.index(group)])
        named = np.array([bool(title) or not group.titled for title in titles])
        chosen = rng.permutation(np.flatnonzero(named & (holdout.tracks.lengths > group.seeds)))
        chosen = chosen[: min(limit or GROUP_SIZE, GROUP_SIZE)]
        seeds, truths = group.divided(holdout.tracks.take(chosen), rng)
        kept = np.flatnonzero(truths.lengths)
        if not len(kept):
            lack = f"more than {group.seeds} tracks" if named.any() else "a title"
            return f"no held-out playlist has {lack}"
        shown = [titles[number] for number in chosen[kept]] if group.titled else None
        asked = Asked(holdout.numbers[chosen[kept]], seeds.take(kept), truths.take(kept), shown)
        return Continuation(asked, _known(asked.seeds, rows), split.vocabulary, artists)

    return {MAIN: main} | {group.name: continuation(group) for group in GROUPS}


def _known(lists: Ragged, rows: np.ndarray) -> Ragged:
    """As rows, without the tracks that have none."""
    found = rows[lists.values]
    return Ragged(found, lists.offsets).keep(found >= 0)
