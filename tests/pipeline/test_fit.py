"""`jplcont.fit`, and the forms in which it takes its inputs."""

import json
import shutil
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pytest

import jplcont
from jplcont import InputError, read_playlists
from jplcont.data.formats.in_memory import as_file
from jplcont.system.given import store_given
from tests.support import ALONE, ids, launch, random_lists, run_settings

LISTS = [["7", "30", "5"], ["5", "7"]]
ROWS = {"user_id": [2, 2, 9, 2, 9], "item_id": [30, 7, 5, 5, 7], "timestamp": [20, 10, 11, 30, 12]}
DATES = pd.to_datetime(ROWS["timestamp"], unit="D", utc=True)


@pytest.mark.parametrize(
    "given",
    [
        LISTS,
        [np.array([7, 30, 5]), (np.int64(5), 7.0)],
        (iter(one) for one in LISTS),
        pd.Series(LISTS),
        pl.Series(LISTS),
        pl.DataFrame(ROWS),
        pl.LazyFrame(ROWS),
        pl.DataFrame({"tracks": LISTS}),
        pd.DataFrame(ROWS),
        pd.DataFrame(ROWS).set_index("user_id"),
        pd.DataFrame(ROWS).astype({"item_id": float, "user_id": "category"}),
        pd.DataFrame(ROWS).astype({"item_id": "Int64", "user_id": str}),
        pd.DataFrame(ROWS).assign(timestamp=DATES, weight=[1, None, "x", 2.5, np.nan]),
        pd.DataFrame(ROWS).assign(timestamp=DATES.tz_localize(None).as_unit("s")),
        pd.DataFrame(ROWS).reset_index(),
        pd.DataFrame(ROWS, DATES).drop(columns="timestamp"),
        pd.DataFrame(ROWS).assign(item_id=[30, "7", 5.0, 5, np.int8(7)]),
        pd.DataFrame(ROWS).assign(user_id=[UUID(int=user) for user in ROWS["user_id"]]),
        pd.DataFrame(ROWS).assign(a=pd.cut(range(5), 2), b=[{}] * 5, c=[np.ones(2), *[None] * 4]),
        pd.DataFrame({"tracks": [[7, 30.0, 5], (5, "7")]}),
        pd.DataFrame({"tracks": [["7", None, b"30", 5.0], [5, np.nan, 7]]}),
        pd.DataFrame({"tracks": [[{"track_uri": track} for track in one] for one in LISTS]}),
        pd.DataFrame(ROWS, DATES[::-1]),
        pl.DataFrame({"playlist_id": [b"\xff", b"\xfe"], "tracks": LISTS}),
        pd.DataFrame({"tracks": LISTS}),
        pd.DataFrame({"tracks": [np.array(one) for one in LISTS]}),
    ],
)
def test_every_form_holds_the_same_playlists(given, tmp_path):
    name, content = as_file("playlists", given)
    (tmp_path / name).write_bytes(content)
    assert read_playlists(tmp_path / name).to_lists() == LISTS


def test_large_ids_beside_a_missing_one_stay_apart(tmp_path):
    frame = pd.DataFrame({"user_id": 1, "item_id": pd.array([2**53, None, 2**53 + 1], "Int64")})
    name, content = as_file("playlists", frame)
    (tmp_path / name).write_bytes(content)
    assert read_playlists(tmp_path / name).to_lists() == [[str(2**53), str(2**53 + 1)]]


def test_dates_under_an_unknown_name_are_not_passed_over(tmp_path):
    frame = pd.DataFrame(ROWS).drop(columns="timestamp").assign(released=DATES, play_date=DATES)
    path = tmp_path / "plays.parquet"
    path.write_bytes(as_file("playlists", frame)[1])
    with pytest.raises(InputError, match="not in the order of the dates in 'play_date'"):
        read_playlists(path)
    assert read_playlists(path, {"order": "play_date"}).to_lists() == LISTS
    assert read_playlists(path, {"order": "none"}).to_lists()[0] == ["30", "7", "5"]
    frame.sort_values("play_date").assign(released=DATES).to_csv(
        tmp_path / "plays.csv", index=False
    )
    assert read_playlists(tmp_path / "plays.csv").to_lists() == LISTS


@pytest.mark.parametrize(
    "frame, columns, lists",
    [
        ({"tracks": [[2**63 + 1, 2]]}, {}, [[str(2**63 + 1), "2"]]),
        ({"index": [1, 0], "track_id": ["b", "a"], "ts": [1, 2], "user": 1}, {}, [["a", "b"]]),
        (ROWS | {"index": [0, 1, 3, 2, 4]}, {"order": "index"}, [["30", "7", "5"], ["5", "7"]]),
    ],
)
def test_a_frame_loses_no_id_and_no_real_position(frame, columns, lists, tmp_path):
    name, content = as_file("playlists", pd.DataFrame(frame), columns)
    (tmp_path / name).write_bytes(content)
    assert read_playlists(tmp_path / name, columns).to_lists() == lists


def test_a_fit_that_loses_the_race_for_a_workdir_deletes_nothing(tmp_path, monkeypatch):
    def overtaken(*_):
        store_given(tmp_path, "playlists.jsonl", b"theirs")
        raise InputError("in use by another command")

    monkeypatch.setattr("jplcont.pipeline.fit.run_stages", overtaken)
    with pytest.raises(InputError, match="in use"):
        jplcont.fit(__file__, tmp_path)
    assert [path.read_bytes() for path in tmp_path.glob("stages/*/*")] == [b"theirs"]


def test_ids_in_lists_stay_as_they_are(tmp_path):
    lists = [["track_id", "1e+5", "a b", "007", "2.0", "Total"]]
    name, content = as_file("playlists", lists)
    (tmp_path / name).write_bytes(content)
    assert read_playlists(tmp_path / name).to_lists() == lists


@pytest.mark.parametrize(
    "playlists, more, words",
    [
        (["a", "b"], {}, "a str stands where a list should"),
        ({"a": ["b"]}, {}, "a dict stands"),
        ([["a", None]], {}, "unlike None"),
        ([[1.5]], {}, "unlike 1.5"),
        (None, {}, "needs playlists"),
        ("nowhere.csv", {}, "no such file"),
        (LISTS, {"tracks": [1]}, "tracks must be a path or a data frame"),
        (LISTS, {"settings": {"train.step": 5}}, "did you mean train.steps"),
        (LISTS, {"settings": {"train.steps": 0}}, "train.steps=0"),
        (LISTS, {"settings": {"train.loss": "hinge"}}, "sampled"),
        (LISTS, {"settings": {"playlists": "a.txt"}}, "both as an argument and in settings"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(playlists, more, words, tmp_path):
    with pytest.raises(InputError, match=words):
        jplcont.fit(playlists, tmp_path / "workdir", **more)
    assert not list(tmp_path.iterdir())


def test_it_is_the_run_command(trained, workdir, corpus):
    files = corpus / "playlists.txt", workdir, corpus / "tracks.csv"
    model = jplcont.fit(*files, features=corpus / "features.csv", settings=run_settings())
    assert not any(fit["steps_run"] for fit in model.results["fits"].values())
    assert model.results.keys() == trained[1].keys()
    assert model.results["systems"] == trained[1]["systems"]
    assert model.results == json.loads((workdir / "results.json").read_text())


@pytest.mark.usefixtures("one_device")
def test_lists_and_frames_train_once_and_the_commands_go_on_from_them(tmp_path):
    lists, settings = random_lists(80, 30), ALONE | {"train.steps": 3}
    tracks = pd.DataFrame({"track_id": range(30), "title": [f"Song {n}" for n in range(30)]})
    model = jplcont.fit(lists, tmp_path, tracks, settings=settings)
    [answer] = model.recommend([4, 5], 1)
    assert answer.title == f"Song {answer.track_id}"
    assert ids(model.recommend(["4", "5"], 1)) == [answer.track_id]

    frame = pl.DataFrame({"playlist": range(80), "track_id": lists}).explode("track_id")
    for same in lists, frame:
        again = jplcont.fit(same, tmp_path, tracks, settings=settings).results
        assert (again["fits"]["sasrec"]["steps_run"], again["systems"]) == (
            0,
            model.results["systems"],
        )

    copies = set(tmp_path.glob("stages/given-*/*"))
    with pytest.raises(InputError, match=r'^<playlists>: has no track.*settings={"columns.track"'):
        jplcont.fit(pl.DataFrame({"a": [1]}), tmp_path, settings=settings)
    assert set(tmp_path.glob("stages/given-*/*")) == copies
    moved = shutil.move(tmp_path, tmp_path.with_name("moved"))
    assert launch("train", moved, "--train.steps=5")["steps_run"] == 2
    assert json.loads((moved / "config.json").read_text())["playlists"].startswith(str(moved))
