"""Adding tracks to a trained model, and exporting it."""

import shutil

import numpy as np
import polars as pl
import pytest
from gensim.models import KeyedVectors

from jplcont import InputError, Recommender, read_playlists
from jplcont.cli.display import as_text
from jplcont.cli.main import main
from jplcont.data.formats.vectors.reading import read_vectors
from tests.support import ids, launch, run_flags


@pytest.fixture(scope="module")
def features(corpus):
    return dict(zip(*read_vectors(corpus / "features.npz"), strict=True))


def test_an_added_track_is_a_seed_and_a_result_beside_its_like(workdir, corpus, features):
    model, lists = Recommender.load(workdir), read_playlists(corpus / "playlists.txt").to_lists()
    twin = model.recommend([], 1)[0]
    assert (
        model.add_tracks({"new 100%": features[twin.track_id]}, {"new 100%": {"title": "Salt"}})
        == {}
    )
    for one in model, Recommender.load(workdir):
        near = [seed[: seed.index(twin.track_id)] for seed in lists if twin.track_id in seed[1:]]
        ranks = [
            np.median([ids(answer).index("new 100%") for answer in one.recommend_batch(seeds, 300)])
            for seeds in (near[:40], lists[:40])
        ]
        assert ranks[0] < 10 and 2 * ranks[0] < ranks[1]
        genres = [track.artist.split()[0] for track in one.recommend(["new 100%"], 5)]
        assert genres.count(twin.artist.split()[0]) >= 3
    [track] = model.recommend(near[0], allow=["new 100%"], explain=True)
    assert (track.title, track.reason.source) == ("Salt", "content")


@pytest.mark.parametrize(
    "track, source", [("track0001", None), ("b", [1, 2]), ("b", "b.mp3"), ("b", "nan"), ("", None)]
)
def test_one_unusable_track_adds_none(workdir, features, track, source):
    good = features["track0001"]
    source = good * np.nan if source == "nan" else source or good
    with pytest.raises(InputError):
        Recommender.load(workdir).add_tracks({"a": good, track: source})
    assert "a" not in Recommender.load(workdir).catalog.ids


def test_a_table_of_new_features_is_read_by_its_column_names(workdir, corpus, tmp_path, capsys):
    table, path = pl.read_csv(corpus / "features.csv", n_rows=1), tmp_path / "new.csv"
    backwards = table.select(table.columns[::-1]).rename(str.upper)
    for name, one in ("a", table), ("b", backwards):
        one.with_columns(pl.col("^(?i)track_id$").str.replace(".*", name)).write_csv(path)
        launch("add", workdir, f"--features={path}")
    model = Recommender.load(workdir)
    assert model.feature_columns == table.columns[:-1]
    np.testing.assert_allclose(*model.vectors()[-2:], atol=1e-6)

    table.rename({table.columns[0]: "tempo"}).write_csv(path)
    assert main(["add", f"--workdir={workdir}", f"--features={path}"]) == 2
    assert f"{path}: the model needs a column {table.columns[0]!r}" in capsys.readouterr().err


def test_added_tracks_outlive_a_retraining_and_travel_with_an_export(
    workdir, corpus, features, tmp_path
):
    np.savez(
        tmp_path / "new.npz",
        track_ids=["new 100%", "track0001"],
        features=[features["track0002"]] * 2,
    )
    result = launch("add", workdir, f"--features={tmp_path / 'new.npz'}")
    assert result["added"] == ["new 100%"] and "Not added: track0001" in as_text(result)
    table = pl.read_csv(corpus / "features.csv")
    table.select(table.columns[::-1]).write_csv(tmp_path / "backwards.csv")
    changes = f"--features={tmp_path / 'backwards.csv'}", "--norerank.enabled"
    launch("train", workdir, *run_flags(corpus, 20), *changes)
    model = Recommender.load(workdir)
    model.add_tracks({"twin": features["track0002"][::-1]})
    np.testing.assert_allclose(*model.vectors()[-2:], atol=1e-5)
    expected = model.recommend(["new 100%"])

    launch("export", workdir, f"--out={tmp_path / 'out'}")
    shutil.rmtree(workdir)
    assert Recommender.load(tmp_path / "out").catalog.ids == model.catalog.ids
    moved = Recommender.load((tmp_path / "out" / "model").rename(tmp_path / "moved"))
    assert moved.recommend(["new 100%"]) == expected and not expected.popular
    assert not [path for path in (tmp_path / "moved").rglob("*") if "checkpoint" in path.name]
    final = KeyedVectors.load_word2vec_format(tmp_path / "out" / "final.txt")
    np.testing.assert_allclose(final["new%20100%25"], model.vectors()[-1], rtol=1e-6)
    content = dict(zip(*read_vectors(tmp_path / "out" / "content.npz"), strict=True))
    np.testing.assert_allclose(
        moved.embed([features["track0002"][::-1]])[0], content["track0002"], atol=1e-5
    )
    assert len(read_vectors(tmp_path / "out" / "word2vec.txt")[0]) > 150


def test_a_value_far_outside_training_is_refused_and_a_nearer_one_is_bounded(workdir, features):
    model, usual = Recommender.load(workdir), features["track0001"]
    column = model.feature_columns[usual.argmax()]
    with pytest.raises(InputError, match=f"1e\\+06 in column {column!r}"):
        model.add_tracks({"big": 1e6 * usual})
    np.testing.assert_array_equal(model.embed([5 * usual]), model.embed([usual]))


def test_a_labelled_row_is_read_by_its_labels(workdir, features):
    class Row(list):  # as a pandas Series is
        def keys(self):
            return model.feature_columns[::-1]

    model, usual = Recommender.load(workdir), features["track0001"]
    np.testing.assert_array_equal(model.embed([Row(usual[::-1])]), model.embed([usual]))


def test_a_loaded_model_stays_whole_when_its_files_are_gone(workdir, features):
    model, vector = Recommender.load(workdir), features["track0001"]
    expected = Recommender.load(workdir).embed([vector])
    shutil.rmtree(workdir / "stages")  # as a retraining and `prune` would
    np.testing.assert_array_equal(model.embed([vector]), expected)
    model.add_tracks({"new": vector})
    assert model.feature_columns and ids(model.recommend(["track0002"], allow=["new"])) == ["new"]


def test_a_music_folder_with_m3u_playlists_takes_new_files(music, corpus, tmp_path):
    workdir, new = shutil.copytree(music / "workdir", tmp_path / "workdir"), tmp_path / "new"
    files, mixes = sorted((corpus / "audio").iterdir()), music / "mixes"
    new.mkdir()
    for path in files[24:26]:
        shutil.copy(path, new)
    (new / "broken.mp3").write_text("not audio")

    assert launch("evaluate", workdir)["candidates"] == 18  # each file once, but the last two
    result = launch("add", workdir, f"--audio={new}")
    assert result["added"] == ["track0024", "track0025"] and list(result["not_added"]) == ["broken"]
    launch("recommend", workdir, str(mixes / "0.m3u"), "--k=99", f"--out={tmp_path / 'next.m3u'}")
    listed = {line for line in (tmp_path / "next.m3u").read_text().splitlines() if line[0] != "#"}
    assert listed == {
        str((music / "audio" if n < 24 else new) / files[n].name) for n in range(9, 26)
    }

    (tmp_path / "other").mkdir()
    launch("add", workdir, shutil.copy(files[26], f"{tmp_path}/other/track0024.wav"))
    launch("add", workdir, str(new.rename(tmp_path / "moved") / files[24].name))
    (tmp_path / "moved").rename(new)
    assert len(Recommender.load(workdir).added_sounds()) == 3

    beside = music / "audio" / "album.m3u"
    beside.write_text(f"{files[3].name}\ngone.wav\n")
    [answer] = launch("recommend", workdir, str(beside))["continuations"]
    beside.unlink()  # other tests share that folder
    assert answer["seed"] == [f"../audio/{files[3].name}", "gone.wav"]

    model = Recommender.load(workdir)
    stored = np.load(next(workdir.glob("stages/*cnn*/predicted.npy")))
    np.testing.assert_allclose(model.embed([files[0], files[1]]), stored[:2], atol=1e-4)
    with pytest.raises(InputError, match="broken"):
        model.embed([new / "broken.mp3"])
