"""No command costs a user's file, and no damaged model answers."""

import shutil

import numpy as np
import pytest

from jplcont import InputError, Recommender
from jplcont.recommend.bundle import FILES
from tests.support import STORED, launch, refusal, snapshot, stage_folders


@pytest.mark.parametrize(
    "name, text",
    [
        ("model/model.json", '{"format": "layers-model", "version": 1, "config": {}}'),
        ("model/notes.txt", "mine"),
        ("word2vec.txt", "1 1\nsalt 0.5\n"),
        ("model", "a file"),
    ],
)
def test_an_export_overwrites_nothing_of_the_users(workdir, tmp_path, capsys, name, text):
    path = tmp_path / "site" / name
    path.parent.mkdir(parents=True)
    path.write_text(text)
    assert "would be overwritten" in refusal(capsys, "export", workdir, f"--out={tmp_path}/site")
    assert snapshot(tmp_path / "site") == {path: text.encode()}


def test_an_export_leaves_even_an_empty_folder_alone(workdir, tmp_path, capsys):
    (tmp_path / "model").mkdir()
    assert "would be overwritten" in refusal(capsys, "export", workdir, f"--out={tmp_path}")


def test_a_second_export_replaces_only_what_the_first_wrote(workdir, titled, tmp_path, capsys):
    site, other = tmp_path / "site", shutil.copytree(titled, tmp_path / "titled")
    launch("export", workdir, f"--out={site}")
    for name in "model/notes.txt", "index.html", "content.txt":
        (site / name).write_text("mine")
    launch("export", other, f"--out={site}")  # a model with titles and no content
    assert {path.name for path, data in snapshot(site).items() if data == b"mine"} == {
        "notes.txt",
        "index.html",
        "content.txt",
    }
    assert not (site / "content.npz").exists() and not (site / "model" / "encoder.npz").exists()
    assert not Recommender.load(site).recommend(title="jazz").popular
    assert "content.txt would be overwritten" in refusal(capsys, "export", workdir, f"--out={site}")


def test_out_is_never_an_input_or_a_stored_file(workdir, corpus, music, tmp_path, capsys):
    (tmp_path / "link.txt").symlink_to(corpus / "playlists.txt")
    (tmp_path / "folder").symlink_to(workdir)
    exported = shutil.copytree(STORED / "release_0.3_export", tmp_path / "exported")
    inputs = [corpus / name for name in ("playlists.txt", "tracks.csv", "features.csv")]
    own = [workdir / name for name in ("workdir.json", "results.json", "table.json")]
    own += [stage_folders(workdir)["model"] / "table.npy", tmp_path / "folder" / "config.json"]
    places = [(workdir, out) for out in (*inputs, *own, tmp_path / "link.txt")]
    places += [(stage_folders(workdir)["model"], inputs[0])]
    places += [(exported, exported / "model" / "catalog.parquet")]
    places += [(music / "workdir", music / name) for name in ("mixes/3.m3u", "audio/track0001.wav")]
    for model, out in places:
        before = out.exists() and out.read_bytes()
        for command in "recommend", "similar":
            flags = "track0001" + ".wav" * (music in model.parents), f"--out={out}", "--format=csv"
            assert "would overwrite" in refusal(capsys, command, model, *flags)
        assert before == (out.exists() and out.read_bytes())
    assert "part of the workdir" in refusal(capsys, "export", workdir, f"--out={workdir}/stages")
    assert "is not a file" in refusal(capsys, "recommend", workdir, "track0001", "--out=.")
    for _ in "new", "again":
        launch("recommend", workdir, "track0001", f"--out={workdir / 'next.csv'}")


def spoil(path):
    data = np.frombuffer(path.read_bytes(), np.uint8).copy()
    data[len(data) // 2 :][:64] ^= 1
    path.write_bytes(data.tobytes())


def test_damage_to_any_file_of_a_model_is_noticed(workdir, titled, tmp_path, capsys):
    model = Recommender.load(workdir)
    model.add_tracks({"new": np.zeros(len(model.feature_columns))})
    named = shutil.copytree(titled, tmp_path / "titled")
    files = [(workdir, path) for path in stage_folders(workdir)["model"].iterdir()]
    files += [(named, stage_folders(named)["model"] / "titles.json")]
    assert {path.name for _, path in files} == set(FILES)
    for home, path in *files, (workdir, next(workdir.glob("added_tracks/*"))):
        whole = path.read_bytes()
        spoil(path)
        assert "is damaged" in refusal(capsys, "recommend", home, "track0001")
        if path.name not in ("model.json", *(one.name for one in workdir.glob("added_tracks/*"))):
            path.unlink()
            with pytest.raises(InputError, match="is damaged"):
                Recommender.load(path.parent)
        path.write_bytes(whole)


@pytest.mark.parametrize("name", ["table.npy", "model.json"])
def test_a_damaged_export_is_written_again(workdir, capsys, name):
    launch("export", workdir)
    spoil(workdir / "export" / "model" / name)
    assert "`export` to the same place" in refusal(capsys, "recommend", workdir / "export", "a")
    launch("export", workdir)
    assert len(Recommender.load(workdir / "export").recommend()) == 10


def test_training_mends_a_damaged_model_from_its_checkpoint(workdir):
    before = Recommender.load(workdir).recommend(["track0001"])
    spoil(stage_folders(workdir)["model"] / "table.npy")
    result = launch("train", workdir, "--train.steps=150")
    assert not any(fit["steps_run"] for fit in result["fits"].values())
    assert Recommender.load(workdir).recommend(["track0001"]) == before
