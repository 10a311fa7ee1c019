"""What earlier releases stored still opens. stored/ holds their workdirs, of generated data."""

import json
import shutil
from pathlib import Path

import pytest

from jplcont import InputError, Recommender
from jplcont.data.store import SpectrogramStore
from tests.support import MODEL_ALONE, ids, launch, stage_folders

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(STORED / "release_0.1", tmp_path / "old")


def test_version_1_gives_the_answers_and_scores_that_it_gave(old):
    answer = Recommender.load(old).recommend(["track0001", "track0002"], 4)
    assert ids(answer) == ["track0008", "track0023", "track0000", "track0015"]
    assert answer[0].score == pytest.approx(1.49441, abs=1e-4)
    assert Recommender.load(old).recommend(title="anything").popular
    before = json.loads((old / "results.json").read_text())["metrics"]
    assert launch("evaluate", old)["metrics"] == pytest.approx(before)
    assert len(SpectrogramStore(old / "spectrograms").ids) == 4


def test_version_1_continues_from_its_checkpoint(old, capsys):
    manifest = json.loads((old / "workdir.json").read_text())
    del manifest["settings"]["overrides"]["audio"]  # four clips are too few to train on
    (old / "workdir.json").write_text(json.dumps(manifest))
    assert launch("train", old, "--train.steps=22")["steps"] == 22
    assert "resuming from step 20" in capsys.readouterr().err


def test_version_2_gives_the_answers_and_scores_that_it_gave_and_continues(tmp_path, capsys):
    old = shutil.copytree(STORED / "release_0.2", tmp_path / "old")
    model = Recommender.load(old)
    answer = model.recommend(["track0001", "track0002"], 4)
    assert ids(answer) == ["track0053", "track0016", "track0040", "track0008"]
    assert answer[0].score == pytest.approx(2.24918, abs=1e-4)
    assert ids(model.similar("new", 2)) == ["track0027", "track0004"]  # an added track
    assert model.recommend(["new"], 1)[0].score == pytest.approx(-13.8529, abs=1e-3)

    before = json.loads((old / "results.json").read_text())["systems"]
    after = launch("evaluate", old, "--eval.queries=150")["systems"]  # all of them, but anew
    assert after == {name: pytest.approx(metrics) for name, metrics in before.items()}
    assert launch("train", old, "--train.steps=22", *MODEL_ALONE)["steps"] == 22
    assert "resuming from step 20" in capsys.readouterr().err


def test_a_newer_model_is_refused(old):
    (stage_folders(old)["model"] / "model.json").write_text('{"version": 3}'.ljust(9999))
    with pytest.raises(InputError, match="newer jplcont"):
        Recommender.load(old)
