"""What earlier releases stored still opens. stored/ holds their workdirs, of generated data."""

import json
import shutil
from pathlib import Path

import pytest

from jplcont import InputError, Recommender
from jplcont.data.store import SpectrogramStore
from tests.support import ids, launch, stage_folders


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(Path(__file__).parent / "stored" / "version_1", tmp_path / "old")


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


def test_a_newer_model_is_refused(old):
    (stage_folders(old)["model"] / "model.json").write_text('{"version": 3}'.ljust(9999))
    with pytest.raises(InputError, match="newer jplcont"):
        Recommender.load(old)
