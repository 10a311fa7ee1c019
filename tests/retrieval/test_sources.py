"""The compiled sources against plain loops, with limits so low that random playlists reach them."""

from types import SimpleNamespace

import numpy as np
import pytest

from jplcont.data.ragged import Ragged
from jplcont.retrieval.baselines import counting_scorers
from jplcont.retrieval.candidates import Retriever
from jplcont.retrieval.compiled import scratch
from jplcont.retrieval.inverted_index import InvertedIndex
from jplcont.retrieval.queries import QueryBatch
from jplcont.retrieval.sources.base import Proposal
from jplcont.retrieval.sources.neighbours import PlaylistKnn
from jplcont.retrieval.sources.sequence_model import sequence_features
from tests.retrieval import plain_sources as plain

PLAYED, ROWS = 40, 44
DEPTH, PLAYS, NEIGHBOURS, ENTRIES, HITS = 6, 12, 5, 80, 3


def plainly(lists, history, groups, hits=HITS):
    near = plain.nearest(lists, history, PLAYS, NEIGHBOURS, ENTRIES)
    return {
        "sequential rules": plain.rules(lists, history, PLAYS),
        "playlist-kNN": plain.playlist_knn(near, history),
        "artist": plain.same_group(lists, history, groups[:, 0], hits),
        "album": plain.same_group(lists, history, groups[:, 1], hits),
        "popularity": ([], lambda track: [np.log(sum(one.count(track) for one in lists))]),
    }


def check_features(retriever, rows, found, lists, history, groups, hits=HITS):
    for name, (_, features_of) in plainly(lists, history, groups, hits).items():
        own, expected = found[:, retriever.columns[name]], list(map(features_of, rows))
        np.testing.assert_allclose(own, expected, atol=2e-5, err_msg=name)
    alignment = found[:, retriever.features.index("playlist-kNN: best alignment")].max()
    expected = [plain.seed(lists, history, alignment)] * len(rows)
    np.testing.assert_allclose(found[:, retriever.columns["seed"]], expected, atol=1e-5)


@pytest.fixture(params=range(8))
def case(request, monkeypatch):
    for name, value in {
        "inverted_index._MOST_PLAYS": PLAYS,
        "sources.neighbours._NEIGHBOURS": NEIGHBOURS,
        "sources.neighbours._MOST_ENTRIES": ENTRIES,
        "sources.artists_and_albums._GROUP_HITS": HITS,
        **{f"sources.{one}.DEPTH": DEPTH for one in ("rules", "neighbours", "artists_and_albums")},
    }.items():
        monkeypatch.setattr(f"jplcont.retrieval.{name}", value)
    rng = np.random.default_rng(request.param)

    def drawn(rows, length):
        return (rows * rng.random(length) ** 3).astype(int).tolist()

    lists = [drawn(PLAYED, length) for length in rng.integers(0, 40, 14)]
    lists.append(rng.permutation(PLAYED).tolist())
    histories = [drawn(ROWS, length) for length in (1, 70, 0, 2, 12, 25)] + [[ROWS - 1]]
    ruled_out = [one[-30:] + drawn(ROWS, 2) for one in histories]
    allowed = rng.random(ROWS) < (0.7 if request.param % 2 else 1)
    groups = rng.integers([-1, -12], [7, 4], (ROWS, 2)).clip(-1)
    queries = QueryBatch.of(
        Ragged.from_lists(histories), ROWS, allowed, Ragged.from_lists(ruled_out)
    )
    retriever = Retriever(InvertedIndex(Ragged.from_lists(lists), ROWS), groups)
    yield SimpleNamespace(**locals())
    assert not any(scratch(0, kind).any() for kind in (float, np.float32, np.int32))


def test_each_source_proposes_the_best_tracks_that_may_be_listed(case):
    for source in case.retriever.sources:
        proposed = source.propose(case.queries).lists
        for number, history in enumerate(case.histories):
            tallies, _ = plainly(case.lists, history, case.groups)[source.name]
            for lists, tally in zip(proposed, tallies, strict=True):
                left = set(np.flatnonzero(case.allowed)) - set(case.ruled_out[number])
                sums = {track: tally[track] for track in left if tally.get(track, 0) > 0}
                found = sorted(sums[track] for track in lists[number])
                assert len(set(lists[number])) == len(found)
                np.testing.assert_allclose(found, sorted(sums.values())[-DEPTH:], rtol=1e-5)


def test_the_features_of_every_candidate(case):
    favourites = np.tile(np.arange(-1, ROWS), (len(case.histories), 1))
    rows, features = case.retriever.candidates(case.queries, favourites)
    for number, own in enumerate(np.split(features, rows.offsets[1:-1])):
        left = set(np.flatnonzero(case.allowed[:PLAYED])) - set(case.ruled_out[number])
        assert rows[number].tolist() == sorted(left)
        if history := case.histories[number]:
            check_features(case.retriever, rows[number], own, case.lists, history, case.groups)


@pytest.mark.parametrize("name", ["sequential rules", "playlist-kNN"])
def test_a_baseline_lists_by_its_tally(case, name):
    scorer = counting_scorers(case.retriever.index)[name]
    rows, scores = scorer.top(case.queries.histories, 15)
    for history, listed, values in zip(case.histories, rows, scores, strict=True):
        tally = plainly(case.lists, history, case.groups)[name][0][0]
        sums = {track: tally.get(track, 0) for track in set(range(PLAYED)) - set(history)}
        best = sorted(sums.values(), reverse=True)[:15]
        np.testing.assert_allclose([sums[track] for track in listed[: len(best)]], best)
        np.testing.assert_allclose(values[: len(best)], best, atol=1e-10)


def test_explanations_give_each_seed_track_its_share(case):
    history, rows = case.histories[4], np.arange(PLAYED)
    query, context = QueryBatch.of(Ragged.from_lists([history]), ROWS), history[::-1]
    rules, knn, artist = (one.explain(query, rows) for one in case.retriever.sources[:3])
    near = plain.nearest(case.lists, history, PLAYS, NEIGHBOURS, ENTRIES)
    for age, track in enumerate(context):
        [alone], _ = plain.rules(case.lists, [track], PLAYS)
        together = [sum(alike for one, alike in near if {row, track} <= set(one)) for row in rows]
        same = (case.groups[rows, 0] == case.groups[track, 0]) & (case.groups[track, 0] >= 0)
        for found, expected in (
            (rules, [alone[row] for row in rows]),
            (knn, together),
            (artist, same),
        ):
            np.testing.assert_allclose(found[:, age], 0.85**age * np.array(expected))


def test_leaving_a_playlist_out_is_like_never_having_had_it(case, monkeypatch):
    """But for which tracks are a group's most played, so that limit is lifted."""
    monkeypatch.setattr("jplcont.retrieval.sources.artists_and_albums._GROUP_HITS", ROWS)
    lists, numbers = [*case.lists[:-1], case.lists[-1] * 2], np.array([0, 3, -1, 7, 13, 14, 14])
    histories = Ragged.from_lists([lists[number][:5] for number in numbers])
    retriever = Retriever(InvertedIndex(Ragged.from_lists(lists), ROWS), case.groups)
    everything = np.tile(np.arange(ROWS), (len(numbers), 1))
    queries = QueryBatch.of(histories, ROWS, left_out=numbers)
    rows, features = retriever.candidates(queries, everything)
    for n, history in enumerate(histories.to_lists()):
        others = [one for number, one in enumerate(lists) if number != numbers[n]]
        assert set(rows[n]) == set().union(*others) - set(history)
        if history:
            own = features[rows.offsets[n] : rows.offsets[n + 1]]
            check_features(retriever, rows[n], own, others, history, case.groups, ROWS)


@pytest.mark.parametrize("width", [3, 37])
def test_the_features_of_the_sequence_model(width):
    rng = np.random.default_rng(width)
    table, outputs = rng.normal(size=(ROWS, width)).astype("f4"), rng.normal(size=(4, width))
    histories = [rng.integers(0, ROWS, length) for length in (1, 14, 3, 10)]
    candidates = Ragged.from_lists([rng.permutation(ROWS)[:count] for count in (9, 30, 0, 1)])
    last = Ragged.from_lists(histories).tails(10)
    found = sequence_features(table, candidates, outputs, table[last.values], last.lengths)
    each = zip(histories, outputs, candidates.to_lists(), strict=True)
    expected = np.concatenate([plain.sequence_model(table, *one) for one in each])
    np.testing.assert_allclose(found.T, expected, atol=2e-5)


def test_no_source_can_propose_a_seed_or_a_blocked_track(monkeypatch):
    everything = Proposal([Ragged.from_lists([range(-1, 12)] * 2)])
    monkeypatch.setattr(PlaylistKnn, "describe", lambda *_: 0)
    monkeypatch.setattr(PlaylistKnn, "propose", lambda *_: everything)
    retriever = Retriever(InvertedIndex(Ragged.from_lists([range(8)]), 10), np.full((10, 2), -1))
    queries = QueryBatch.of(Ragged.from_lists([[6, 2], [0]]), 10, np.arange(10) % 2 == 0)
    found = retriever.candidates(queries, np.array([[4, -1], [0, 8]]))
    assert found.rows.to_lists() == [[0, 4], [2, 4, 6]]
    with pytest.raises(ValueError, match="a list for each query"):
        retriever.candidates(next(queries.parts(1)), np.array([[4]]))


@pytest.mark.parametrize("row", [-1, 10])
def test_a_track_without_a_row_never_reaches_a_kernel(row):
    with pytest.raises(IndexError, match="10 rows"):
        QueryBatch.of(Ragged.from_lists([[3, row]]), 10)
