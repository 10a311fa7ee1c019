"""No ordinary step costs a fit."""

import json
import os
import re
import shlex
import shutil
import signal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jplcont import Recommender
from jplcont.cli.main import main
from jplcont.pipeline import sizing
from jplcont.system.manifest import empty_manifest
from jplcont.system.progress import Progress
from jplcont.system.retention import thinned
from jplcont.train import loop
from tests.support import (
    MODEL_ALONE,
    SMALL_FLAGS,
    launch,
    random_lists,
    refusal,
    report_hardware,
    run_flags,
    stage_folders,
    write_lists,
)


def steps_run(result):
    return sum(fit["steps_run"] for fit in result["fits"].values())


def test_a_trial_sets_the_fit_aside_and_says_how_to_get_it_back(workdir, trained, capsys):
    before = Recommender.load(workdir).recommend(["track0001"])
    assert launch("train", workdir, "--train.steps=3", *MODEL_ALONE)["steps_run"] == 3
    [message] = (line for line in capsys.readouterr().err.splitlines() if "set aside" in line)
    way_back, freeing = (shlex.split(one)[1:] for one in re.findall("`(.*?)`", message))
    assert "step 150" in message and Recommender.load(workdir).recommend(["track0001"]) != before

    back = launch(way_back[0], workdir, *way_back[2:])
    assert (back["steps"], steps_run(back)) == (150, 0)
    assert Recommender.load(workdir).recommend(["track0001"]) == before
    assert launch("evaluate", workdir)["systems"] == trained[1]["systems"]

    assert launch("train", workdir, "--train.steps=5", *MODEL_ALONE)["steps_run"] == 2
    assert launch("train", workdir, "--train.steps=152")["steps_run"] == 2
    assert len(list(workdir.glob("fits/model-*"))) == 2 and main(freeing) == 0
    assert len(list(workdir.glob("fits/model-*"))) == 1
    assert len(list((workdir / "stages").iterdir())) == len(stage_folders(workdir))
    assert launch("train", workdir, "--train.steps=153")["steps_run"] == 1


def test_an_unfinished_fit_outlasts_a_trial(tmp_path, monkeypatch, capsys):
    flags = write_lists(tmp_path / "a.txt", random_lists(60, 30)), *SMALL_FLAGS, *MODEL_ALONE
    judge, workdir = loop._judge, tmp_path / "workdir"
    with monkeypatch.context() as patch:
        patch.setattr(loop, "_judge", lambda *a: (judge(*a), os.kill(os.getpid(), signal.SIGTERM)))
        assert main(["train", f"--workdir={workdir}", *flags, "--train.steps=120"]) == 130
    refusal(capsys, "train", workdir, "--train.steps=2", "--train.learning_rate=1e38")
    launch("prune", workdir)  # a trial that failed is not the fit that was last worked on
    launch("train", workdir, *flags, "--train.steps=2")
    assert "fit, at step 101, is set aside" in capsys.readouterr().err
    assert launch("train", workdir, "--train.steps=120")["steps_run"] == 19


@given(st.lists(st.tuples(st.integers(1, 99), st.integers(1, 99)), min_size=1, max_size=12))
def test_the_bound_holds_and_includes_the_longest_with_its_sources(fits):
    manifest, lengths = empty_manifest(), {}
    for number, (steps, seconds) in enumerate(fits):
        origin = {"sources": [f"vectors-{number}"], "fit": f"model-{number}"}
        summary = {"steps": steps, "seconds": seconds}
        manifest["set_aside"] += manifest["stages"].values()
        manifest["stages"] = {
            "vectors": {"folder": f"vectors-{number}", "summary": {}, "origin": {"sources": []}},
            "model": {"folder": f"model-{number}", "summary": summary, "origin": origin},
        }
        manifest["fits"][origin["fit"]], lengths[origin["fit"]] = origin, Progress(steps, seconds)
        manifest = thinned(manifest, {one: lengths[one] for one in manifest["fits"]}, spares=True)

    kept = {one["folder"] for one in (*manifest["stages"].values(), *manifest["set_aside"])}
    for models in {one for one in kept if one in lengths}, manifest["fits"].keys():
        assert set(list(lengths)[-3:]) <= models and len(models) <= 5
        reached = [(lengths[one].step, lengths[one].seconds) for one in models]
        assert np.array_equal(np.max(reached, 0), np.max(fits, 0))
        assert {one.replace("model", "vectors") for one in models} <= kept
    assert not thinned(manifest, lengths, spares=False)["set_aside"]


def test_a_look_at_other_vectors_leaves_the_fits_that_follow_them(workdir, trained):
    for window in 3, 2, 4, 6:  # more than are kept for their own sake
        launch("word2vec", workdir, f"--word2vec.window={window}", "--word2vec.epochs=1")
    assert launch("evaluate", workdir)["systems"] == trained[1]["systems"]
    launch("export", workdir)
    exported = np.load(workdir / "export" / "word2vec.npz")["vectors"]
    np.testing.assert_array_equal(exported, np.load(next(trained[0].glob("stages/*/vectors.npy"))))
    assert (
        launch("word2vec", workdir, "--word2vec.window=5", "--word2vec.epochs=5")["steps_run"] == 0
    )
    assert steps_run(launch("train", workdir, "--train.steps=150")) == 0


def test_vectors_that_are_made_again_alike_leave_the_fits_that_follow_them(workdir):
    for folder in *workdir.glob("fits/*word2vec*"), *workdir.glob("stages/*.split-*"):
        shutil.rmtree(folder)
    with next(workdir.glob("stages/*word2vec*/vectors.npy")).open("r+b") as file:
        file.seek(500)
        file.write(b"damage")
    result = launch("train", workdir, "--train.steps=150")
    assert steps_run(result) == result["fits"]["word2vec"]["steps"]


def test_a_fit_continues_on_other_hardware_and_a_new_one_is_sized_for_it(tmp_path, monkeypatch):
    def sized(config, entries, hardware, clips):  # as if there were enough playlists to fill a GPU
        return sizing.sized(config, 6_000_000, hardware, clips)

    def train(steps, *flags):
        result = launch("train", tmp_path / "workdir", f"--train.steps={steps}", *flags)
        config = json.loads((tmp_path / "workdir" / "config.json").read_text())
        names = "train.batch_size", "train.learning_rate", "model.blocks", "train.precision"
        return result["steps_run"], *map(config.get, names)

    monkeypatch.setattr("jplcont.pipeline.stages.sized", sized)
    flags = write_lists(tmp_path / "a.txt", random_lists(60, 30)), "--model.width=4", *MODEL_ALONE
    report_hardware(monkeypatch, devices=1)
    assert train(2, *flags, "--model.length=4") == (2, 32, 3e-3, 1, "float32")
    report_hardware(monkeypatch, accelerated=True, devices=3)
    assert train(2) == (0, 32, 3e-3, 1, "bfloat16")
    assert train(3) == (1, 32, 3e-3, 1, "bfloat16")
    assert train(3, "--seed=1") == (3, 768, 3e-3 * 3**0.5, 2, "bfloat16")
    report_hardware(monkeypatch, devices=1)
    assert train(4) == (1, 768, 3e-3 * 3**0.5, 2, "float32")


def test_a_fit_comes_back_with_vectors_that_a_time_limit_cut_short(tmp_path):
    flags = write_lists(tmp_path / "a.txt", random_lists(60, 30)), *SMALL_FLAGS, *MODEL_ALONE
    flags, workdir = (*flags, "--table.init=word2vec"), tmp_path / "workdir"
    launch("word2vec", workdir, *flags, "--train.max_minutes=0.001")
    launch("train", workdir, "--train.steps=3")
    assert launch("word2vec", workdir)["steps_run"]
    assert launch("train", workdir, "--train.steps=2")["steps_run"] == 2
    assert steps_run(launch("train", workdir, "--train.steps=3")) == 0


def test_a_precision_that_is_asked_for_is_another_fit(tmp_path):
    flags = write_lists(tmp_path / "a.txt", random_lists(60, 30)), *SMALL_FLAGS
    launch("word2vec", tmp_path / "workdir", *flags)
    assert launch("word2vec", tmp_path / "workdir", "--train.precision=bfloat16")["steps_run"]


@pytest.mark.usefixtures("one_device")
def test_training_reads_what_has_changed_and_keeps_what_is_gone(corpus, tmp_path, capsys):
    source, workdir = tmp_path / "source", tmp_path / "workdir"
    shutil.copytree(corpus, source, ignore=shutil.ignore_patterns("audio"))
    playlists, flags = source / "playlists.txt", ("--train.steps=2", *MODEL_ALONE)
    launch("train", workdir, *run_flags(source), *flags)
    before = stage_folders(workdir)
    playlists.write_text(playlists.read_text() + "\n")
    (source / "features.csv").touch()
    launch("train", workdir, *flags)
    assert stage_folders(workdir) == before and "has changed" not in capsys.readouterr().err

    (source / "tracks.csv").unlink()
    (source / "features.csv").unlink()
    playlists.write_text(playlists.read_text() + "fresh track0001 track0002 track0003\n")
    assert launch("train", workdir, *flags)["steps_run"] == 2
    assert f"--playlists={playlists} has changed" in capsys.readouterr().err
    model = Recommender.load(workdir)
    assert "Study" in model.recommend(["fresh"], block=["fresh"])[0].title and model.feature_columns

    playlists.unlink()
    (source / "tracks.csv").write_text("track_id,title\nfresh,Salt\n")
    assert launch("train", workdir, *flags)["steps_run"] == 0
    assert Recommender.load(workdir).recommend(allow=["fresh"])[0].title == "Salt"


def test_training_looks_at_the_audio_unless_it_is_gone(music, tmp_path, capsys):
    audio, workdir = shutil.copytree(music / "audio", tmp_path / "audio"), tmp_path / "workdir"
    names = sorted(path.stem for path in audio.glob("*.wav"))
    playlists = write_lists(tmp_path / "a.txt", [names[:12], names[8:]])
    launch("spectrograms", workdir, playlists, f"--audio={audio}", "--spectrograms.workers=1")
    next(audio.glob("*.wav")).unlink()
    launch("word2vec", workdir, *SMALL_FLAGS)
    assert f"--audio={audio} has changed" in capsys.readouterr().err

    launch("spectrograms", workdir, "--spectrograms.workers=1")
    for path in audio.iterdir():
        path.unlink()
    (tmp_path / "a.txt").touch()
    assert launch("word2vec", workdir)["steps_run"] == 0
    write_lists(tmp_path / "a.txt", [names])
    assert f"--audio={audio} is gone" in refusal(capsys, "word2vec", workdir)
