import gzip
import io
import json
import multiprocessing
from collections import Counter

import numpy as np
import polars as pl
import pytest

from jplcont import InputError, Recommender, read_playlists
from jplcont.cli.display import as_text
from jplcont.cli.main import main
from jplcont.data.formats import read_tracks
from jplcont.retrieval.top_k import top_rows
from tests.support import ids, launch, run_flags, stage_folders, uri


@pytest.fixture(scope="module")
def model(trained):
    return Recommender.load(trained[0])


@pytest.fixture(scope="module")
def lists(corpus):
    return read_playlists(corpus / "playlists.txt").to_lists()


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
    plays = Counter(track for one in lists for track in one)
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
        for seed, answer in zip(seeds, model.recommend_batch(seeds, 5), strict=True)
        for track in unplayed.intersection(ids(answer))
    ]
    assert len(right) > 20 and sum(right) > 0.4 * len(right)  # six genres


@pytest.mark.parametrize("seed, k", [("track0001", 5), ([], 0), ([], 2.5)])
def test_mistaken_arguments_are_refused(model, seed, k):
    with pytest.raises(InputError):
        model.recommend(seed, k)


def test_an_answer_serves_wherever_a_track_is_named(model, lists):
    seed, answer = lists[0], model.recommend(lists[0], 5)
    names = ids(answer)
    assert model.recommend(seed, block=answer) == model.recommend(seed, block=names)
    assert ids(model.recommend(seed, allow=answer[:2])) == names[:2]
    assert model.recommend(seed + answer) == model.recommend(seed + names)
    assert model.recommend_batch([answer]) == model.recommend_batch([names])
    assert model.similar(answer[0]) == model.similar(names[0])
    assert ids(model.recommend(seed, allow=answer[:2].to_dicts())) == names[:2]
    for mistaken in answer[0], [answer], pl.DataFrame(answer.to_dicts()):
        with pytest.raises(InputError):
            model.recommend(seed, block=mistaken)


def test_answers_become_plain_dicts(model, lists):
    answer = model.recommend(lists[0], 3, explain=True)
    first, *_ = dicts = json.loads(json.dumps(answer.to_dicts()))
    assert dicts == [track.to_dict() for track in answer]
    assert list(first) == ["track_id", "score", "title", "artist", "reason"]
    assert first["reason"] == {"source": answer[0].reason.source, "seeds": answer[0].reason.seeds}
    assert pl.DataFrame(dicts)["track_id"].to_list() == ids(answer)


def test_an_empty_cell_is_no_title(titled):
    model = Recommender.load(titled)
    assert model.recommend(title=float("nan")) == model.recommend()
    titles = np.array(["jazz", np.nan, np.float32("nan"), None, 1989.0], object)
    answers = model.recommend_batch([[]] * 5, titles=titles)
    assert [answer.popular for answer in answers] == [False, True, True, True, True]


def test_a_new_k_seldom_compiles(trained, lists):
    model = Recommender.load(trained[0], rerank=False)
    longest, before = ids(model.recommend(lists[0], 64)), top_rows._cache_size()
    assert all(ids(model.recommend(lists[0], k)) == longest[:k] for k in range(17, 64))
    assert top_rows._cache_size() <= before + 1


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_told_what_to_do(model, trained):
    calls = [
        lambda: model.recommend(["track0001"]),
        lambda: model.recommend_batch([["track0001"]]),
        lambda: model.similar("track0001"),
        lambda: model.embed([]),
        lambda: model.add_tracks({}),
        lambda: Recommender.load(trained[0]),
        lambda: read_playlists("any.txt"),
    ]

    def child():
        for call in calls:
            with pytest.raises(InputError, match="spawn"):
                call()

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(30)
    assert process.exitcode == 0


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


def test_the_served_fit_knows_tracks_that_were_only_held_out(titled):
    model, scored = Recommender.load(titled), Recommender.load(stage_folders(titled)["scored"])
    assert uri(9000) in model.catalog.ids and uri(9000) not in scored.catalog.ids
    assert not model.recommend([uri(9000)]).popular
    assert uri(9000) in ids(
        model.recommend(read_playlists(titled.parent / "mpd.json").to_lists()[0][:-1], 30)
    )


@pytest.mark.parametrize("rerank", [True, False])
def test_allow_block_and_a_limit_per_artist_filter_the_list(trained, lists, rerank):
    model = Recommender.load(trained[0], rerank=rerank)
    best = ids(model.recommend(lists[0], 10))
    assert not set(best[:5]) & set(ids(model.recommend(lists[0], 200, block=best[:5])))
    allowed = [*best[3:6], lists[0][0], "track0100"]
    answer = model.recommend(lists[0], allow=allowed, block=best[3:4])
    assert set(ids(answer)) == set(allowed) - {best[3], *lists[0]}
    assert model.recommend(lists[0], allow=[]) == []
    assert ids(model.recommend([], allow=best[:1])) == best[:1]
    with pytest.warns(UserWarning, match="blocked track"):
        assert ids(model.recommend(lists[0], block=["nobody"])) == best

    firsts = {}
    for track in model.recommend(lists[0], 200):
        firsts.setdefault(track.artist, track.track_id)
    assert ids(model.recommend(lists[0], 30, per_artist=1)) == list(firsts.values())[:30]


def test_each_result_can_say_why(model, lists):
    answers = model.recommend_batch(lists[:20], 20, explain=True)
    assert list(map(ids, answers)) == list(map(ids, model.recommend_batch(lists[:20], 20)))
    for seed, answer in zip(lists, answers, strict=False):
        assert all(set(track.reason.seeds) <= set(seed) for track in answer)
        assert answer[0].reason.seeds or answer[0].reason.source == "popularity"
    assert "sequence model" in {track.reason.source for answer in answers for track in answer}


def test_a_title_alone_finds_its_tracks_or_says_that_it_fell_back(titled):
    model = Recommender.load(titled)
    answer = model.recommend(title="W O R K O U T!!", explain=True)
    assert not answer.popular and {track.reason.source for track in answer} == {"title"}
    assert all(track.track_id < uri(200) for track in answer)
    assert ids(model.recommend(title="zzzz")) == ids(model.recommend([]))
    assert "No playlist has a title like 'zzzz'" in as_text(
        launch("recommend", titled, "--title=zzzz")
    )


def test_similar_is_by_cosine(model, trained):
    vectors = model.vectors() / np.linalg.norm(model.vectors(), axis=1, keepdims=True)
    nearest = [model.catalog.ids[row] for row in np.argsort(-vectors @ vectors[7])[1:6]]
    assert ids(model.similar(model.catalog.ids[7], 5)) == nearest
    result = launch("similar", trained[0], model.catalog.ids[7], "--k=5")
    assert nearest[-1] in as_text(result)
    with pytest.raises(InputError, match="did you mean"):
        model.similar("track00001")


def test_seeds_come_by_name_or_file_and_lists_go_to_files(model, lists, trained, tmp_path, capsys):
    seed, workdir = lists[0][:3], f"--workdir={trained[0]}"
    best = ids(model.recommend(seed))
    rows = model.catalog.take(model.catalog.indices(seed)).frame.select("artist", "title").rows()
    names = [" - ".join(row).upper() for row in rows]
    result = launch("recommend", trained[0], *names, names[0] + "x")
    assert [one["track_id"] for one in result["continuations"][0]["recommendations"]] == best
    assert f"did you mean {' - '.join(rows[0])!r}" in as_text(result)

    path = tmp_path / "seed.m3u"
    path.write_text(
        "#EXTM3U\n" + "".join(f"#EXTINF:9,{name}\n{n}.mp3\n" for n, name in enumerate(names))
    )
    for name in "out.csv", "out.m3u8":
        assert main(["recommend", workdir, str(path), "--explain", f"--out={tmp_path / name}"]) == 0
        assert read_playlists(tmp_path / name).to_lists() == [best]
    assert main(["recommend", workdir, str(path), f"--out={path}"]) == 2
    assert main(["recommend", workdir, *seed, f"--block={path}", f"--out={path}"]) == 2
    assert main(["recommend", workdir, "mistyped.m3u"]) == 2
    assert "mistyped.m3u: no such file" in capsys.readouterr().err
    flags = "--format=csv", f"--block={tmp_path / 'out.csv'}"
    assert main(["recommend", workdir, *seed, "nobody", *flags]) == 0
    out, err = capsys.readouterr()
    assert out.count("\n") == 11 and best[0] not in out and "nobody" in err


def test_an_ascii_terminal_gets_escapes(trained, monkeypatch):
    monkeypatch.setattr("sys.stdout", terminal := io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert main(["recommend", f"--workdir={trained[0]}", "Été"]) == 0
    assert rb"left out: \xc9t\xe9" in terminal.buffer.getvalue()


def test_a_challenge_set_gets_a_valid_submission(titled, tmp_path):
    seeds = [[], [uri(1), uri(77777)], [uri(n) for n in range(300, 325)]]
    playlists = [
        {
            "pid": pid,
            "name": "sleep",
            "tracks": [{"pos": n, "track_uri": one} for n, one in enumerate(seed)],
        }
        for pid, seed in enumerate(seeds, 5)
    ]
    (tmp_path / "challenge_set.json").write_text(json.dumps({"playlists": playlists}))
    out = tmp_path / "answers.csv.gz"
    result = launch("challenge", titled, str(tmp_path / "challenge_set.json"), f"--out={out}")
    assert result["submission"]["unknown_seed_tracks"] == 1
    head, *rows = (
        line.split(",") for line in gzip.decompress(out.read_bytes()).decode().splitlines()
    )
    assert head[0] == "team_info" and [row[0] for row in rows] == ["5", "6", "7"]
    assert all(
        len(set(row[1:]) - set(seed)) == len(row) - 1 == 500
        for row, seed in zip(rows, seeds, strict=True)
    )
    assert uri(200) <= rows[0][1] < uri(400)
