"""What earlier releases stored still opens. stored/ holds their workdirs, of generated data."""

import json
import shutil

import numpy as np
import pytest

from jplcont import InputError, Recommender
from jplcont.cli.display import as_text
from jplcont.data.audio.store import SpectrogramStore
from tests.support import MODEL_ALONE, STORED, ids, launch, refusal, report_hardware, stage_folders

SEED = ["track0001", "track0002"]


@pytest.fixture
def copy_of(tmp_path):
    return lambda name: shutil.copytree(STORED / f"release_{name}", tmp_path / name)


def test_release_1_gives_the_answers_and_scores_that_it_gave(copy_of):
    old = copy_of("0.1")
    answer = Recommender.load(old).recommend(SEED, 4)
    assert ids(answer) == ["track0008", "track0023", "track0000", "track0015"]
    assert answer[0].score == pytest.approx(1.49441, abs=1e-4)
    assert Recommender.load(old).recommend(title="anything").popular
    before = json.loads((old / "results.json").read_text())["metrics"]
    assert launch("evaluate", old)["metrics"] == pytest.approx(before)
    assert len(SpectrogramStore(old / "spectrograms").ids) == 4


@pytest.mark.parametrize("bfloat16", [False, True])
def test_release_1_continues_from_its_checkpoint(copy_of, capsys, monkeypatch, bfloat16):
    old = copy_of("0.1")
    manifest = json.loads((old / "workdir.json").read_text())
    del manifest["settings"]["overrides"]["audio"]  # four clips are too few to train on
    (old / "workdir.json").write_text(json.dumps(manifest))
    report_hardware(monkeypatch, bfloat16=bfloat16)
    result = launch("train", old, "--train.steps=22")
    assert (result["steps"], result["steps_run"]) == (22, 2)
    assert "resuming from step 20" in capsys.readouterr().err


def test_release_2_gives_the_answers_and_scores_that_it_gave_and_continues(copy_of, capsys):
    old = copy_of("0.2")
    model = Recommender.load(old)
    answer = model.recommend(SEED, 4)
    assert ids(answer) == ["track0053", "track0016", "track0040", "track0008"]
    assert answer[0].score == pytest.approx(2.24918, abs=1e-4)
    assert ids(model.similar("new", 2)) == ["track0027", "track0004"]  # an added track
    assert model.recommend(["new"], 1)[0].score == pytest.approx(-13.8529, abs=1e-3)

    before = json.loads((old / "results.json").read_text())["systems"]
    after = launch("evaluate", old, "--eval.queries=150")["systems"]  # all of them, but anew
    # That release left it to chance which of two equally alike playlists was the last neighbour.
    assert after.pop("reranked") == pytest.approx(before.pop("reranked"), abs=5e-4)
    assert after == {name: pytest.approx(metrics) for name, metrics in before.items()}
    assert launch("train", old, "--train.steps=22", *MODEL_ALONE)["steps"] == 22
    assert "resuming from step 20" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["0.3", "0.3_export"])
def test_release_3_gives_the_answers_that_it_gave(copy_of, name):
    model = Recommender.load(copy_of(name))
    answer = model.recommend(SEED, 8, distinct=False)
    assert [int(one[-2:]) for one in ids(answer)] == [53, 16, 48, 17, 40, 8, 12, 32]
    assert answer[0].score == pytest.approx(4.2517, abs=1e-3)
    assert ids(model.recommend(SEED, 7)) == [one for one in ids(answer) if one != "track0017"]
    assert ids(model.recommend(["new"], 3, distinct=False))[1:] == ["track0044", "track0046"]
    assert model.embed([[0.5, -0.25]])[0, 0] == pytest.approx(-0.010744, abs=2e-4)
    with pytest.raises(InputError, match="far outside"):
        model.add_tracks({"big": [1e6, 1e6]})


def test_an_outsized_track_that_release_3_added_is_bounded(copy_of):
    old = copy_of("0.3")
    [path] = old.glob("added_tracks/*.npz")
    stored = dict(np.load(path))
    np.savez(path, **stored | {name: 1e6 * stored[name] for name in ("inputs", "vectors")})
    lengths = np.linalg.norm(Recommender.load(old).vectors(), axis=1)
    assert lengths[-1] < 2 * lengths[:-1].max()


def test_release_3_continues_on_its_own_split_and_sizes_until_a_new_run(
    copy_of, monkeypatch, capsys
):
    """It was trained on three devices in bfloat16, with ten older copies among its playlists."""
    old = copy_of("0.3")
    report_hardware(monkeypatch, devices=4, bfloat16=False)
    last = json.loads((old / "config.json").read_text())
    (old / "config.json").write_text(json.dumps(last | {"model.blocks": 2}))  # as `table` leaves it
    launch("prepare", old)
    assert not any(
        fit["steps_run"] for fit in launch("train", old, "--train.steps=20")["fits"].values()
    )
    launch("word2vec", old, "--word2vec.window=3")
    result = launch("train", old, "--word2vec.window=5", "--train.steps=22", *MODEL_ALONE)
    assert result["steps_run"] == 2 and result["older_copies"]["kept"] >= 10
    assert json.loads((old / "config.json").read_text())["train.batch_size"] == 33
    scores = launch("evaluate", old)
    assert scores["queries"] == 160 and "flatters the scores" in as_text(scores)

    capsys.readouterr()
    kept = json.loads((old / "workdir.json").read_text())["settings"]["overrides"]
    flags = [f"--{name}={value}" for name, value in kept.items() if "/" not in str(value)]
    leaking = json.loads((STORED / "release_0.3" / "results.json").read_text())
    (old / "table.json").write_text(json.dumps(leaking))  # as an earlier `table` would leave it
    scores = launch("run", old, *flags, "--train.steps=22")
    report = (old / "report" / "tables.md").read_text()
    assert "playlists are left out" in report and "160 queries" not in report
    assert capsys.readouterr().err.count("--split.keep_copies") == 2  # why, and the way back
    assert scores["queries"] == 160 - result["older_copies"]["kept"]
    assert launch("train", old, "--train.steps=22")["older_copies"]["kept"] == 0
    assert launch("train", old, "--train.steps=22", "--split.keep_copies")["steps_run"] == 0


def test_an_export_of_release_3_is_replaced_and_what_was_added_to_it_stays(copy_of, capsys):
    old, out = copy_of("0.3"), copy_of("0.3_export")
    Recommender.load(out).add_tracks({"only here": [0.1, 0.2]})
    (out / "final.txt").write_text("my thesis")
    assert "would be overwritten" in refusal(capsys, "export", old, f"--out={out}")
    shutil.copy(STORED / "release_0.3_export" / "final.txt", out)
    launch("export", old, f"--out={out}")
    assert list(Recommender.load(out).added_sounds()) == ["new", "only here"]
    assert (out / "model" / "checksums.json").exists()

    Recommender.load(old).add_tracks({"only here": [0.3, 0.2]})
    assert "as two different tracks" in refusal(capsys, "export", old, f"--out={out}")


@pytest.mark.parametrize("name", ["0.4", "0.4_export"])
def test_release_4_gives_the_answers_that_it_gave(copy_of, name):
    model = Recommender.load(copy_of(name))
    answer = model.recommend(SEED, 8)
    assert [int(one[-2:]) for one in ids(answer)] == [48, 12, 53, 10, 24, 28, 56, 16]
    assert answer[0].score == pytest.approx(0.9869, abs=1e-3)
    assert ids(model.similar("new", 2)) == ["track0059", "track0015"]
    assert model.embed([[0.5, -0.25]])[0, 0] == pytest.approx(-0.010774, abs=2e-4)


def test_release_4_finds_its_fits_done_and_continues_them(copy_of):
    old = copy_of("0.4")
    fits = launch("train", old, "--train.steps=20")["fits"]
    assert len(fits) == 4 and not any(fit["steps_run"] for fit in fits.values())
    assert launch("train", old, "--train.steps=22", *MODEL_ALONE)["steps_run"] == 2


def test_a_newer_model_is_refused(copy_of):
    old = copy_of("0.1")
    (stage_folders(old)["model"] / "model.json").write_text('{"version": 99}'.ljust(9999))
    with pytest.raises(InputError, match="newer jplcont"):
        Recommender.load(old)
