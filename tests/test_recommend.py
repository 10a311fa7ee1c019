from collections import Counter

import pytest

from jplcont import InputError, Recommender, read_playlists
from jplcont.data.readers import read_tracks
from jplcont.display import as_text
from jplcont.launch import main
from tests.support import launch, run_flags


@pytest.fixture(scope="module")
def model(trained):
    return Recommender.load(trained[0])


@pytest.fixture(scope="module")
def lists(corpus):
    return read_playlists(corpus / "playlists.txt").to_lists()


def ids(answer):
    return [item.track_id for item in answer]


def test_answers_are_ordered_described_and_the_same_in_a_batch(model, lists, corpus):
    answer = model.recommend(lists[0], k=5)
    rows = {row[0]: row[1:3] for row in read_tracks(corpus / "tracks.csv").frame.rows()}
    assert [(item.title, item.artist) for item in answer] == [rows[one] for one in ids(answer)]
    assert [item.score for item in answer] == sorted((item.score for item in answer), reverse=True)
    assert ids(model.recommend_batch([lists[1], [], lists[0]], k=5)[2]) == ids(answer)
    assert model.recommend_batch([]) == []


def test_a_large_k_gives_every_track_but_the_seed(model, lists, corpus):
    everything = read_tracks(corpus / "tracks.csv").ids
    assert sorted(ids(model.recommend(lists[0], k=10**6)) + lists[0]) == everything
    assert model.recommend(everything) == []


def test_an_empty_seed_gives_the_most_played(model, lists):
    plays = Counter(track for one in lists for track in one[:-2])
    answer = model.recommend([], k=4)
    assert answer.popular
    assert [plays[one] for one in ids(answer)] == [count for _, count in plays.most_common(4)]


def test_unknown_tracks_are_reported_and_change_nothing(model, lists):
    with pytest.warns(UserWarning, match="'nobody'"):
        answer = model.recommend(["nobody", *lists[0]])
    assert (answer, answer.unknown, answer.popular) == (
        model.recommend(lists[0]),
        ["nobody"],
        False,
    )


def test_a_track_that_nobody_played_is_recommended_within_its_genre(model, lists, corpus):
    tracks = read_tracks(corpus / "tracks.csv").frame
    genre = {one: artist.split()[0] for one, artist in tracks.select("track_id", "artist").rows()}
    unplayed = genre.keys() - {track for one in lists for track in one}
    seeds = [one[:4] for one in lists[:200]]
    right = [
        genre[track] == genre[seed[-1]]
        for seed, answer in zip(seeds, model.recommend_batch(seeds, 25), strict=True)
        for track in unplayed.intersection(ids(answer))
    ]
    assert len(right) > 20 and sum(right) > 0.4 * len(right)  # six genres


@pytest.mark.parametrize("seed, k", [("track0001", 5), ([], 0), ([], 2.5)])
def test_mistaken_arguments_are_refused(model, seed, k):
    with pytest.raises(InputError):
        model.recommend(seed, k)


def test_the_command_gives_the_same_answers(model, lists, trained, corpus):
    result = launch("recommend", trained[0], *lists[0], "nobody", "--k=3")
    best = model.recommend(lists[0], 3)
    assert [one["track_id"] for one in result["continuations"][0]["recommendations"]] == ids(best)
    assert all(word in as_text(result) for word in (best[0].title, best[0].artist, "nobody"))
    assert (
        launch("recommend", trained[0], *lists[0], "nobody", "--k=3", *run_flags(corpus)) == result
    )
    assert main(["recommend", f"--workdir={trained[0]}", "--model.width=8"]) == 2
    from_file = launch("recommend", trained[0], f"--playlists={corpus / 'playlists.txt'}")
    assert [one["seed"] for one in from_file["continuations"]] == lists
