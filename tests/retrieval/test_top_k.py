import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jplcont.data.ragged import Ragged
from jplcont.data.splits import Queries
from jplcont.eval.metrics import target_ranks
from jplcont.retrieval.scorers import vector_scorer
from jplcont.retrieval.top_k import _best
from tests.support import mesh_of


@pytest.mark.parametrize(
    "devices, rows, count, k",
    [(1, 5, 1, 9), (4, 1030, 3, 300), (1, 40_000, 150, 20), (4, 70_000, 20, 5)],
)
@settings(max_examples=4)
@given(seed=st.integers(0, 999), tied=st.booleans())
def test_ranks_and_top_k_match_sorting_everything(devices, rows, count, k, seed, tied):
    rng = np.random.default_rng(seed)
    span = 3 if tied else 1000  # whole numbers, so that every sum is exact
    queries, vectors = (rng.integers(-span, span, (n, 4)).astype("f4") for n in (count, rows))
    scores = queries @ vectors.T
    # Seen tracks and targets are drawn from the best, where they matter.
    best = np.argsort(-scores)[:, : 2 * k]
    histories = [rng.choice(one, rng.integers(4)).tolist() for one in best]
    targets = np.array([rng.choice([-1, *one]) for one in best], np.int32)
    for one, seen in zip(scores, histories, strict=True):
        one[seen] = -np.inf

    scorer, lists = vector_scorer(queries, vectors, mesh_of(devices)), Ragged.from_lists(histories)
    own = scores[np.arange(count), targets]
    ranks = np.where((targets < 0) | np.isinf(own), np.inf, (scores >= own[:, None]).sum(1))
    found = target_ranks(scorer, Queries(lists, targets), k)
    np.testing.assert_array_equal(np.minimum(found, k + 1), np.minimum(ranks, k + 1))

    found, found_scores = scorer.top(lists, k)
    np.testing.assert_array_equal(found_scores, -np.sort(-scores)[:, :k])
    their_scores = np.where(found < 0, -np.inf, np.take_along_axis(scores, found, 1))
    np.testing.assert_array_equal(their_scores, found_scores)
    assert all(len(set(one[one >= 0])) == (one >= 0).sum() for one in found)


def test_the_padding_of_a_level_of_groups_is_never_listed():
    scores = np.full((1, 145 * 16), -np.inf, "f4")  # the 145 maxima are padded to ten groups
    scores[0, [5, -1]] = 1, 2
    best, places = jax.jit(_best, static_argnums=1)(scores, 4)
    assert best.tolist() == [[2, 1, -np.inf, -np.inf]] and places[0, :2].tolist() == [2319, 5]


def test_nan_scores_never_help_the_target():
    vectors = np.array([[np.nan], [3], [1]], "f4")
    queries = Queries(Ragged.from_lists([[], []]), np.array([0, 1], np.int32))
    scorer = vector_scorer(np.ones((1, 1)), vectors, mesh_of(1))
    assert target_ranks(scorer, queries, 2).tolist() == [np.inf, 2]
