"""The contract that every scorer keeps, and the counting ones against plain loops."""

from collections import Counter
from dataclasses import replace

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jplcont import InputError
from jplcont.data.ragged import Ragged
from jplcont.models.ranker import first_ranker
from jplcont.retrieval.baselines import counting_scorers, popularity_scorer
from jplcont.retrieval.candidates import Retriever
from jplcont.retrieval.inverted_index import InvertedIndex
from jplcont.retrieval.reranker import Reranker
from jplcont.retrieval.scorers import mean_vector_scorer, sequence_scorer
from jplcont.retrieval.sources.artists_and_albums import in_history
from jplcont.retrieval.sources.base import Proposal, Query
from jplcont.retrieval.sources.neighbours import PlaylistKnn, nearest_playlists, neighbour_votes
from jplcont.retrieval.sources.rules import rule_votes
from jplcont.train.sequence_task import sequence_task
from tests.support import mesh_of, random_lists, random_split, small_config

ROWS = 400
NAMES = ["popularity", "sequential rules", "playlist-kNN", "mean", "sasrec", "bert4rec", "reranked"]
playlists = st.lists(st.lists(st.integers(0, 19), max_size=25), min_size=1, max_size=12)
histories = st.lists(st.integers(0, 19), min_size=1, max_size=30)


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
    return found | {"reranked": Reranker(found["sasrec"], vectors.__getitem__, retriever, ranker)}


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


@pytest.mark.parametrize("name", ["sequential rules", "reranked"])
def test_workers_give_the_lists_of_one_process(scorers, name, monkeypatch):
    seeds, allowed = Ragged.from_lists([[], *random_lists(70, ROWS)]), np.arange(ROWS) % 3 > 0
    alone = scorers[name].top(seeds, 20, allowed)
    monkeypatch.setattr("jplcont.retrieval.parallel.FEWEST", 1)
    monkeypatch.setattr("jplcont.retrieval.reranker._AT_ONCE", 64)
    spread = scorers[name].top(seeds, 20, allowed)
    np.testing.assert_array_equal(spread[0], alone[0])
    np.testing.assert_allclose(spread[1], alone[1], atol=1e-3)


def test_popularity_lists_the_most_played_unseen_tracks():
    scorer = popularity_scorer(np.array([2, 9, 2, 5]))
    assert scorer.top(Ragged.from_lists([[], [3]]), 4)[0].tolist() == [[1, 3, 0, 2], [1, 0, 2, -1]]


@given(playlists, histories)
def test_sequential_rules_match_counting_every_pair(lists, history):
    plays, expected = Counter(track for one in lists for track in one), np.zeros(20)
    for age, recent in enumerate(history[::-1][:20]):
        for one in lists:
            for place in (place for place, track in enumerate(one) if track == recent):
                for gap, track in enumerate(one[place + 1 : place + 11], 1):
                    expected[track] += 0.85**age / gap / plays[recent]
    votes = rule_votes(InvertedIndex(Ragged.from_lists(lists), 20), Query(np.array(history)))
    np.testing.assert_allclose(np.bincount(*votes, 20)[:20], expected, atol=1e-12)


@given(playlists, histories)
def test_playlist_knn_matches_comparing_with_every_playlist(lists, history):
    plays, expected = Counter(track for one in lists for track in one), np.zeros(20)
    recent = history[::-1]
    weights = [0.93**age * np.log1p(len(lists) / max(plays[t], 1)) for age, t in enumerate(recent)]
    for one in lists:
        overlap = np.dot(weights, [one.count(track) for track in recent]) / sum(weights)
        np.add.at(expected, np.array(one, int), overlap**2 / np.sqrt(len(one) + 10))
    votes = neighbour_votes(InvertedIndex(Ragged.from_lists(lists), 20), Query(np.array(history)))
    np.testing.assert_allclose(np.bincount(*votes, 20)[:20], expected, atol=1e-12)


@given(playlists, histories)
def test_alignment_matches_looking_round_each_entry(lists, history):
    index, query = InvertedIndex(Ragged.from_lists(lists), 20), Query(np.array(history))
    recency = {track: 0.85**age for age, track in reversed(list(enumerate(history[::-1])))}
    alignment = PlaylistKnn(index, None).propose(query).evidence
    real = alignment.votes.tracks < 20
    for way, found in (-1, alignment.before), (1, alignment.after):
        expected = [
            sum(recency.get(t, 0) / gap for gap, t in enumerate(one[place::way][1:11], 1))
            for one in map(lists.__getitem__, nearest_playlists(index, query)[0])
            for place in range(len(one))
        ]
        np.testing.assert_allclose(found[real], expected, atol=1e-5)


@given(st.lists(st.integers(0, 5), min_size=1, max_size=70))
def test_group_features_match_reading_the_history_backwards(history):
    recent = history[::-1][:50]
    expected = [
        [
            recent.index(group) if group in recent else 100,
            sum(0.95**age for age, one in enumerate(recent) if one == group),
            history.count(group),
        ]
        for group in range(5)
    ]
    found = in_history(np.arange(6), np.array(history), unknown=5)
    np.testing.assert_allclose(np.expm1(found.T), [*expected, [100, 0, 0]])


def test_no_source_can_propose_a_seed_or_a_blocked_track(scorers, monkeypatch):
    monkeypatch.setattr(PlaylistKnn, "describe", lambda *_: 0)
    monkeypatch.setattr(PlaylistKnn, "propose", lambda *_: Proposal(np.arange(-1, ROWS + 2)))
    allowed = np.arange(ROWS) % 2 == 0
    found = scorers["reranked"].retriever.candidates(np.array([8, 2]), np.array([4, -1]), allowed)
    assert found.rows.tolist() == sorted(set(range(0, ROWS, 2)) - {2, 8})


def test_a_ranker_finds_its_features_by_name(scorers):
    reranker, seeds = scorers["reranked"], Ragged.from_lists(random_lists(5, ROWS))
    ranker = reranker.ranker
    backwards = ranker | {name: ranker[name][::-1] for name in ("features", "kernel_0", "direct")}
    found = replace(reranker, ranker=backwards).top(seeds, 20)
    np.testing.assert_array_equal(found[0], reranker.top(seeds, 20)[0])
    with pytest.raises(InputError, match="'mood: score'"):
        Retriever(reranker.retriever.index, np.zeros((ROWS, 2), int), ["mood: score"])
