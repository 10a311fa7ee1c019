"""The contract that every scorer keeps."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import jax
import numpy as np
import pytest

from jplcont import InputError
from jplcont.data.ragged import Ragged
from jplcont.models.ranker import first_ranker
from jplcont.retrieval.baselines import counting_scorers, popularity_scorer
from jplcont.retrieval.candidates import Retriever
from jplcont.retrieval.inverted_index import InvertedIndex
from jplcont.retrieval.reranker import Reranker
from jplcont.retrieval.scorers import mean_vector_scorer, sequence_scorer
from jplcont.train.sequence_task import sequence_task
from tests.support import mesh_of, random_lists, random_split, small_config

ROWS = 400
NAMES = ["popularity", "sequential rules", "playlist-kNN", "mean", "sasrec", "bert4rec", "reranked"]


@pytest.fixture(scope="module")
def scorers():
    split, mesh, rng = random_split(1500, ROWS), mesh_of(1), np.random.default_rng(0)
    plays, vectors = InvertedIndex(split.train, ROWS), rng.normal(size=(ROWS, 16)).astype("f4")
    found = counting_scorers(plays) | {
        "mean": mean_vector_scorer(vectors, vectors.__getitem__, mesh)
    }
    for kind in "sasrec", "bert4rec":
        config = small_config(model__kind=kind)
        state = sequence_task(config, split, mesh).first_state()
        found[kind] = sequence_scorer(config.model, state["params"], state["table"], ROWS, mesh)
    retriever = Retriever(plays, rng.integers(-1, 40, (ROWS, 2)))
    ranker = jax.device_get(first_ranker(jax.random.key(0), len(retriever.features)))
    ranker["features"] = retriever.features
    ranker |= {"out": rng.normal(size=ranker["out"].shape), "mean": 0, "scale": 1}
    return found | {
        "reranked": Reranker(found["sasrec"], vectors, vectors.__getitem__, retriever, ranker)
    }


@pytest.mark.parametrize("name", NAMES)
def test_a_list_is_full_ordered_unseen_allowed_and_independent_of_its_batch(scorers, name):
    scorer, lists = scorers[name], [[4], list(range(300)), [], [7, 7], *random_lists(70, ROWS)]
    for k, allowed in (20, None), (10**6, None), (20, np.arange(ROWS) % 30 == 1):
        rows, scores = scorer.top(Ragged.from_lists(lists), k, allowed)
        assert rows.shape == scores.shape == (len(lists), min(k, ROWS))
        for history, one, values in zip(lists, rows, scores, strict=True):
            left = set(range(ROWS) if allowed is None else np.flatnonzero(allowed)) - set(history)
            count = min(k, len(left))
            assert len(set(one[:count]) & left) == count and (one[count:] == -1).all()
            assert np.isfinite(values[:count]).all() and (np.diff(values[:count]) <= 0).all()
    rows, scores = scorer.top(Ragged.from_lists(lists), 20)
    for number in 0, 1, 70:
        alone = scorer.top(Ragged.from_lists([lists[number]]), 20)
        np.testing.assert_array_equal(alone[0][0], rows[number])
        np.testing.assert_allclose(alone[1][0], scores[number], atol=1e-3)


@pytest.mark.parametrize("name", ["playlist-kNN", "reranked"])
def test_callers_on_several_threads_get_the_lists_of_one(scorers, name, monkeypatch):
    seeds, allowed = Ragged.from_lists([[], *random_lists(300, ROWS)]), np.arange(ROWS) % 3 > 0
    alone = replace(scorers[name], spread=lambda *both: list(map(*both))).top(seeds, 20, allowed)
    monkeypatch.setattr("jplcont.retrieval.reranker._SEARCHED", 128)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(scorers[name].top, [seeds] * 4, [20] * 4, [allowed] * 4):
            np.testing.assert_array_equal(found[0], alone[0])
            np.testing.assert_allclose(found[1], alone[1], atol=1e-3)


def test_popularity_lists_the_most_played_unseen_tracks():
    scorer = popularity_scorer(np.array([2, 9, 2, 5]))
    assert scorer.top(Ragged.from_lists([[], [3]]), 4)[0].tolist() == [[1, 3, 0, 2], [1, 0, 2, -1]]


def test_cold_tracks_keep_the_places_that_the_sequence_model_gave_them(scorers):
    reranker, played = scorers["reranked"], ROWS - 100
    index = InvertedIndex(random_split(1500, played).train, ROWS)
    reranker = replace(reranker, retriever=Retriever(index, np.full((ROWS, 2), -1)))
    seeds = Ragged.from_lists(random_lists(40, ROWS))
    own, found = reranker.sequence.top(seeds, 30)[0], reranker.top(seeds, 30)[0]
    assert (own >= played).any() and (found != own).any()
    np.testing.assert_array_equal(found * (found >= played), own * (own >= played))


def test_a_ranker_finds_its_features_by_name(scorers):
    reranker, seeds = scorers["reranked"], Ragged.from_lists(random_lists(5, ROWS))
    ranker = reranker.ranker
    backwards = ranker | {name: ranker[name][::-1] for name in ("features", "kernel_0", "direct")}
    found = replace(reranker, ranker=backwards).top(seeds, 20)
    np.testing.assert_array_equal(found[0], reranker.top(seeds, 20)[0])
    with pytest.raises(InputError, match="'mood: score'"):
        Retriever(reranker.retriever.index, np.zeros((ROWS, 2), int), ["mood: score"])
