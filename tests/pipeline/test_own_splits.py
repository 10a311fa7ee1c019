"""The user's own test playlists, and the split at a point in time."""

import json
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

import jplcont
from jplcont import Evaluator, InputError
from jplcont.cli.display import as_text
from jplcont.config.settings import Config
from jplcont.data.catalog import Catalog
from jplcont.data.formats import read_playlists, read_times
from jplcont.data.playlists import Playlists
from jplcont.data.ragged import Ragged
from jplcont.pipeline.own_test import own_test
from jplcont.pipeline.results import stored_scores
from jplcont.system.workdir import Workdir
from tests.support import (
    ALONE,
    SMALL,
    SMALL_FLAGS,
    launch,
    random_lists,
    refusal,
    stage_folders,
    write_lists,
)

BRIEF = {"train.steps": 3}
DAY = 86_400
START = 1_700_006_400  # 2023-11-15


def as_text_lists(lists):
    return [list(map(str, one)) for one in lists]


@pytest.mark.usefixtures("one_device")
def test_own_test_playlists_are_scored_and_never_trained_on(tmp_path, capsys):
    train, test = random_lists(80, 30), random_lists(20, 33, seed=1)
    copy = max(train, key=len)[:5]
    workdir, flags = tmp_path / "workdir", [*SMALL_FLAGS, "--norerank.enabled", "--train.steps=3"]
    playlists = write_lists(tmp_path / "train.txt", train)

    def test_flag(name, lists):
        return write_lists(tmp_path / name, lists).replace("--playlists", "--test")

    assert "leaks" in refusal(capsys, "run", workdir, playlists, test_flag("same.txt", train))
    assert "none of its" in refusal(capsys, "run", workdir, playlists, test_flag("x.txt", ["abc"]))
    assert not workdir.exists()
    result = launch("run", workdir, playlists, test_flag("a.txt", [*test, copy, [4]]), *flags)
    assert result["queries"] == 20 and result["test"]["copies_left_out"] == 1
    assert "Skipped 1: fewer than 2 tracks" in as_text(result)
    assert result["unreachable"] == sum(one[-1] >= 30 for one in test) > 0
    evaluator = Evaluator.load(workdir)
    assert [one.seed for one in evaluator.queries] == [one[:-1] for one in as_text_lists(test)]
    assert evaluator.train == [one[:-1] for one in as_text_lists(train)]
    assert len(jplcont.Recommender.load(workdir).catalog) == 30

    for keeps in True, False:
        kept = launch("run", workdir, *flags, f"--split.keep_copies={keeps}")["test"]["copies_kept"]
        assert kept == keeps

    other = test_flag("b.txt", test[:7])
    launch("train", workdir, other, "--train.steps=3")
    assert stored_scores(Workdir(workdir), "results.json") is None
    again = launch("run", workdir, other, "--split.protocol=leave_one_out", *flags)
    assert again["queries"] == 7 and not any(one["steps_run"] for one in again["fits"].values())
    assert launch("evaluate", workdir, other)["systems"] == again["systems"]
    (tmp_path / "b.txt").unlink()
    assert launch("run", workdir, *flags)["systems"] == again["systems"]
    assert "does not go with --test" in refusal(capsys, "run", workdir, "--split.protocol=time")


def plays(later_seed):
    """A play a day in each playlist. Only the tracks from day 40 on depend on the seed."""
    rng, rows = np.random.default_rng(later_seed), []
    for number, tracks in enumerate(random_lists(90, 30)):
        for day, track in enumerate(tracks, number // 2):
            rows.append((number, track if day < 40 else int(rng.integers(60)), START + DAY * day))
    return pl.DataFrame(rows, ["playlist", "track_id", "timestamp"], orient="row")


@pytest.mark.usefixtures("one_device")
def test_nothing_after_the_cut_changes_any_weight(tmp_path):
    settings = SMALL | BRIEF | {"split.protocol": "time", "split.time": "2023-12-25"}
    stored = []
    for seed in 0, 1:
        model = jplcont.fit(plays(seed), tmp_path / str(seed), settings=settings)
        assert len(model.catalog) == 30
        folders = stage_folders(tmp_path / str(seed))
        names = "params.npz", "table.npy", "playlists.values.npy"
        stored.append(
            [(folders[fit] / name).read_bytes() for fit in ("scored", "model") for name in names]
        )
    assert stored[0] == stored[1]

    later = plays(1).filter(pl.col("timestamp") >= START + 40 * DAY)
    assert model.results["time"] == {"cut": "2023-12-25T00:00:00+00:00", "later_plays": len(later)}
    whole = plays(1).group_by("playlist", maintain_order=True).agg(pl.col("track_id").cast(str))
    asked = whole.filter(pl.col("playlist").is_in(later["playlist"].implode())).iter_rows()
    queries = Evaluator.load(tmp_path / "1").queries
    assert [(one.id, one.seed) for one in queries] == [(str(n), one[:-1]) for n, one in asked]


@pytest.mark.usefixtures("one_device")
def test_the_cut_follows_edited_times_and_queries_have_the_users_own_ids(tmp_path):
    path, workdir = tmp_path / "plays.csv", tmp_path / "workdir"
    settings = ALONE | BRIEF | {"split.protocol": "time", "split.time": "2023-12-25"}
    for days in 0, 20:
        frame = plays(0).with_columns(100 - pl.col("playlist"), pl.col("timestamp") + days * DAY)
        frame = frame.rename({"literal": "user_id"}).drop("playlist")
        frame.write_csv(path)
        later = frame.filter(pl.col("timestamp") >= START + 40 * DAY)
        results = jplcont.fit(path, workdir, settings=settings).results
        assert results["time"]["later_plays"] == len(later)

    whole = dict(frame.cast(str).group_by("user_id").agg("track_id").iter_rows())
    evaluator = Evaluator.load(workdir)
    assert all(one.seed == whole[one.id][:-1] for one in evaluator.queries)
    assert len(evaluator.validation) > 20
    for user, tracks in zip(evaluator.train_ids, evaluator.train, strict=True):
        known = [*tracks, *filter(None, [evaluator.validation.get(user)])]
        assert whole[user][: len(known)] == known
    assert launch("word2vec", workdir, "--split.protocol=leave_one_out")["steps_run"]


@pytest.mark.parametrize(
    "name, text, ids",
    [
        ("a.csv", "pid,track_id\n9,a\n4,b\n9,c\n", ["9", "4"]),
        ("a.csv", "user,tracks\nx,a b\ny,c d\n", ["x", "y"]),
        ("a.csv", "name,tracks\nx,a b\ny,c d\n", ["0", "1"]),
        ("a.json", '{"playlists": [{"pid": 7, "tracks": [{"track_uri": "a"}]}]}', ["7"]),
        ("a.jsonl", '{"id": "x", "tracks": ["a"]}\n{"id": "y", "tracks": ["b"]}', ["x", "y"]),
        ("a.jsonl", '{"id": "x", "tracks": ["a"]}\n{"id": "x", "tracks": ["b"]}', ["0", "1"]),
    ],
)
def test_playlists_keep_their_ids_if_those_tell_them_apart(tmp_path, name, text, ids):
    (tmp_path / name).write_text(text)
    assert read_playlists(tmp_path).ids() == ids


@pytest.mark.parametrize(
    "frame, settings, words",
    [
        (plays(0).drop("timestamp"), {}, "needs the time of every play"),
        (plays(0).rename({"timestamp": "position"}), {}, "needs the time of every play"),
        (
            plays(0),
            {"split.time": "2030-01-01"},
            "no plays after it, since they run from 2023-11-15",
        ),
        (plays(0), {"split.time": "12/01/2023"}, "a date like 2024-01-31"),
        (plays(0), {"split.time_column": "when"}, "--split.time_column=when is not a column"),
    ],
)
def test_a_cut_that_cannot_be_made_is_explained(tmp_path, frame, settings, words):
    with pytest.raises(InputError, match=words):
        jplcont.fit(frame, tmp_path, settings=ALONE | {"split.protocol": "time"} | settings)


SPELLINGS = {
    "seconds": lambda at: int(at.timestamp()),
    "milliseconds": lambda at: int(at.timestamp()) * 1000,
    "iso": datetime.isoformat,
    "day first": lambda at: f"{at:%d/%m/%Y %H:%M}",
    "words": lambda at: f"{at:%b %d %Y}",
}


@pytest.mark.parametrize("spelling", SPELLINGS.values(), ids=SPELLINGS)
def test_each_entry_keeps_its_time_however_that_is_spelled(tmp_path, spelling):
    def row(number, track, position, day):
        at = spelling(datetime.fromtimestamp(START + day * DAY, UTC))
        return {"playlist": number, "track_uri": track, "position": position, "added_at": at}

    rows = [
        row(1, "b", 2, 0),
        row(1, "spotify:episode:x", 1, 3),
        row(2, "c", 0, 2),
        row(1, "a", 0, 1),
    ]
    pl.DataFrame(rows).write_csv(tmp_path / "1.csv")
    (tmp_path / "2.json").write_text(
        json.dumps([{"tracks": [row(3, "e", 1, 5), row(3, "d", 0, 4)]}])
    )
    whole = {"modified_at": START, "tracks": [{"pos": 0, "track_uri": "f"}]}
    (tmp_path / "3.json").write_text(json.dumps({"playlists": [whole]}))
    assert read_playlists(tmp_path).to_lists() == [["a", "b"], ["c"], ["d", "e"], ["f"]]
    assert ((read_times(tmp_path, {}, None) - START) / DAY).tolist() == [1, 0, 2, 4, 5, 0]


def test_a_date_that_may_start_with_its_month_gives_no_time(tmp_path):
    (tmp_path / "a.csv").write_text("playlist,track_id,date\n1,a,01/02/2024\n1,b,01/03/2024\n")
    assert read_playlists(tmp_path).to_lists() == [["a", "b"]]
    with pytest.raises(InputError, match="ambiguous date"):
        read_times(tmp_path, {}, None)


def test_a_name_in_a_test_playlist_is_the_file_beside_it(tmp_path):
    names = [f"{album}/{number}.mp3" for album in "ab" for number in "12"]
    files = {"track_id": names, "audio_path": [str(tmp_path / name) for name in names]}
    training = Playlists(
        Ragged.from_lists([[0, 1]]), Catalog.from_frame(pl.DataFrame(files)), [None]
    )
    (tmp_path / "b").mkdir()
    (tmp_path / "b" / "mix.m3u").write_text("2.mp3\n../a/2.mp3\nnew.mp3\n1.mp3\n")
    found = own_test(read_playlists(tmp_path / "b"), training, Config(audio=str(tmp_path)))
    assert found.playlists.to_lists() == [["b/2.mp3", "a/2.mp3", "new.mp3", "b/1.mp3"]]
