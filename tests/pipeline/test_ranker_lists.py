import numpy as np

from jplcont.data.ragged import Ragged
from jplcont.pipeline.ranker_lists import count_of, drawn_positions, position_hits
from jplcont.retrieval.candidates import Retriever
from jplcont.retrieval.inverted_index import InvertedIndex
from tests.support import random_lists

ROWS = 60


def hits_of(lists, places):
    playlists = Ragged.from_lists(lists)
    retriever = Retriever(InvertedIndex(playlists, ROWS), np.arange(2 * ROWS).reshape(-1, 2) % 7)
    return retriever.features, position_hits(retriever, playlists, places, np.random.default_rng(0))


def test_every_position_with_a_track_before_it_can_be_drawn_once():
    playlists = Ragged.from_lists([[1, 2, 3], [], [4], [5, 6]])
    assert sorted(drawn_positions(playlists, 200, np.random.default_rng(0))) == [1, 2, 5]


def test_a_list_starts_with_its_target_as_other_playlists_know_it():
    names, [hits] = hits_of([[0, 1, 2], [0, 1], [0, 3], [0, 3], [0, 3]], np.array([1, 2]))
    assert hits.sizes.tolist() == [2]  # no other playlist has the target 2
    times_next = np.expm1(hits.features[:, names.index("sequential rules: times next")])
    np.testing.assert_allclose(times_next, [1, 3], atol=0.01)


def test_in_random_playlists_no_feature_gives_a_target_away():
    lists = random_lists(400, ROWS)
    places = drawn_positions(Ragged.from_lists(lists), 4000, np.random.default_rng(0))
    _, batches = hits_of(lists, places)
    features, sizes = map(np.concatenate, zip(*batches, strict=True))
    features, starts = features.astype(float), sizes.cumsum() - sizes
    lead = features[starts] - np.add.reduceat(features, starts) / sizes[:, None]
    assert count_of(batches) > 1000
    assert (lead.mean(0) <= 0.1 * features.std(0) + 1e-9).all()


def test_a_run_learns_from_more_training_positions_than_validation_lists(trained):
    ranker = trained[1]["fits"]["sasrec"]["ranker"]
    assert ranker["position_lists"] > ranker["lists"] > 0


def test_very_long_playlists_give_fewer_positions():
    playlists = Ragged.from_lengths(np.zeros(1_000_000), [20_000] * 50)
    assert len(drawn_positions(playlists, 200_000, np.random.default_rng(0))) == 5000
