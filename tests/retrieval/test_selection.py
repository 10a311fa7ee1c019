"""Choosing and ordering, against Python's own sort. Few distinct values make many ties."""

from collections import Counter

import numpy as np
import pytest

from jplcont.data.ragged import Ragged
from jplcont.retrieval.queries import QueryBatch
from jplcont.retrieval.selection import falling_order
from jplcont.retrieval.tally import Tally

ROWS = 900


@pytest.mark.parametrize("count", [1, 7, 100])
@pytest.mark.parametrize("values", [2, 5, 1000])
def test_a_tally_sums_its_votes_and_gives_ties_to_the_lower_row(count, values):
    rng = np.random.default_rng(count + values)
    votes = Ragged.from_lists([rng.integers(0, ROWS + 1, n) for n in (0, 1, 8, 150, 3000, 0, 700)])
    weights, seeds = rng.integers(0, values, len(votes.values)), votes.heads(3)
    seeds = seeds.keep(seeds.values < ROWS)
    tally = Tally.of(votes, weights, QueryBatch.of(seeds, ROWS))
    best, everything = tally.best(count), Ragged.from_lists([range(ROWS)] * len(votes))
    for number, found in enumerate(tally.at(everything).reshape(-1, ROWS)):
        sums = Counter()
        for track, weight in zip(
            votes[number], Ragged(weights, votes.offsets)[number], strict=True
        ):
            sums[track] += weight * (track < ROWS and track not in seeds[number])
        assert found.tolist() == [sums[track] for track in range(ROWS)]
        assert sorted(best[number]) == sorted(sorted(+sums, key=lambda t: (-sums[t], t))[:count])


@pytest.mark.parametrize(
    ("votes", "weights"), [([[11]], [1]), ([[-1]], [1]), ([[3]], [-1]), ([[3]], []), ([], [])]
)
def test_a_tally_refuses_votes_that_would_lead_its_kernel_astray(votes, weights):
    with pytest.raises((IndexError, ValueError), match="vote"):
        Tally.of(Ragged.from_lists(votes), weights, QueryBatch.of(Ragged.from_lists([[]]), 10))


def test_falling_order_is_a_stable_sort_of_each_list():
    values = [-np.inf, -2.5, -1e-9, -0.0, 0.0, 1e-9, 3, np.inf, np.nan]
    scores = np.random.default_rng(0).choice(values, 300).astype("f4")
    lists = Ragged.from_lengths(np.arange(300), [0, 120, 1, 0, 179])
    keys = np.where(np.isnan(scores), np.inf, -scores)
    expected = [place for one in lists.to_lists() for place in sorted(one, key=keys.__getitem__)]
    assert falling_order(scores, lists).tolist() == expected
