"""The tests that a protocol sets, and what a system's lists earn in each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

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
class NextTrack:
    queries: Queries
    total: int  # playlists that could have been asked about
    allowed: np.ndarray  # a mask of the rows that are ranked

    def evaluate(self, system: System) -> Outcome:
        rows = system.scorer.rows
        queries, shown, ranks = self.queries.within(rows), np.zeros(rows + 1, bool), []
        allowed = None if self.allowed[:rows].all() else self.allowed[:rows]
        for start in range(0, len(queries.targets), _CHUNK):
            some = queries.take(np.arange(start, min(start + _CHUNK, len(queries.targets))))
            # One more than is scored, so that a tie at the end is seen.
            lists, scores = system.scorer.top(some.histories, CUTOFFS[-1] + 1, allowed)
            ranks.append(listed_ranks(lists, scores, some.targets))
            shown[lists[:, :10]] = True
        return {"ranks": np.concatenate(ranks), "shown": np.array(shown[:-1].sum())}


@dataclass(frozen=True, eq=False)
class Continuation:
    seeds: Ragged  # rows
    titles: list[str]
    truths: list[np.ndarray]  # places in the catalogue, which `vocabulary` and `artists` refer to
    vocabulary: np.ndarray
    artists: np.ndarray
    playlists: np.ndarray  # the held-out one that each query is cut from

    def evaluate(self, system: System) -> Outcome:
        lists = system.scorer.top(self.seeds, LIST)[0]
        if system.by_title and len(empty := np.flatnonzero(self.seeds.lengths == 0)):
            lists[empty] = system.by_title([self.titles[number] for number in empty], LIST)[0]
        return list_metrics(
            [self.vocabulary[one[one >= 0]] for one in lists], self.truths, self.artists
        )


EvaluationTask = NextTrack | Continuation | str  # text says why a group is skipped


def tasks_of(
    protocol: str, folder: Path, playlists: Playlists, limit: int | None, seed: int
) -> dict[str, EvaluationTask]:
    """From the split stored in `folder`."""
    split = Split.load(folder)
    everything = np.ones(len(split.vocabulary), bool)
    usual = NextTrack(split.test(limit, seed), len(split.queried), everything)
    if protocol not in ("cold", "challenge"):
        return {MAIN: usual}

    holdout, rows = Holdout.load(folder), rows_of(split.vocabulary, len(playlists.catalog))
    lists = holdout.tracks.take(sample(len(holdout.tracks), limit, seed))
    lists = Ragged(rows[lists.values], lists.offsets)
    last = Queries(lists.heads(lists.lengths - 1), lists.tails(1).values).within(len(everything))
    main = NextTrack(last, len(holdout.tracks), everything)
    if protocol == "cold":
        warm = split.counts() > 0
        return {
            MAIN: main,
            "cold targets among cold tracks": replace(main, allowed=~warm),
            "warm targets": usual,
            "warm targets among warm tracks": replace(usual, allowed=warm),
        }
    artists = group_numbers(playlists.catalog)[:, 0]
    titles = [playlists.names[number] or "" for number in holdout.numbers]

    def continuation(group: Group) -> Continuation | str:
        rng = np.random.default_rng([seed, GROUPS.index(group)])
        named = np.array([bool(title) or not group.titled for title in titles])
        chosen = rng.permutation(np.flatnonzero(named & (holdout.tracks.lengths > group.seeds)))
        chosen = chosen[: min(limit or GROUP_SIZE, GROUP_SIZE)]
        seeds, truths = group.divided(holdout.tracks.take(chosen), rng)
        asked = np.flatnonzero([len(truth) for truth in truths])
        if not len(asked):
            lack = f"more than {group.seeds} tracks" if named.any() else "a title"
            return f"no held-out playlist has {lack}"
        seeds = Ragged(rows[seeds.values], seeds.offsets).take(asked)
        names, truths = [titles[n] for n in chosen[asked]], [truths[n] for n in asked]
        known = seeds.keep(seeds.values >= 0)
        return Continuation(known, names, truths, split.vocabulary, artists, chosen[asked])

    return {MAIN: main} | {group.name: continuation(group) for group in GROUPS}
