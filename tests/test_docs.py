"""The manual's examples run, on tiny generated data under the names that they use."""

import re
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import jplcont
from jplcont import read_playlists
from jplcont.cli.flags import parse
from jplcont.cli.main import main
from jplcont.data.formats import registry
from jplcont.models.content import ENCODERS
from jplcont.models.sequence import MODELS
from jplcont.retrieval.sources import SOURCES
from tests.support import ALONE, launch, stage_folders, write_lists

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NEED_OTHER_DATA = ("results.md", "performance.md", "clusters.md", "audio.md")
BRIEF = ALONE | {"train.steps": 20, "cnn.epochs": 1}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    words = (shlex.split(line, comments=True) for line in lines)
    return [one[3:] for one in words if one[:3] == ["python", "-m", "jplcont.launch"]]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_have_real_flags_and_links_lead_somewhere(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    for arguments in commands(page):
        assert parse([re.sub(r"=[A-Z]$", "=1", word) for word in arguments]).command == arguments[0]
    for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists()


@pytest.mark.usefixtures("one_device")
def test_the_examples_run(trained, music, corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained[0], "runs/demo")
    shutil.copy(corpus / "tracks.csv", ".")
    Path("Music").symlink_to(music / "audio")
    shutil.copy(
        music / "mixes" / "0.m3u", shutil.copytree(music / "mixes", "Playlists") + "/road.m3u"
    )
    Path("new").mkdir()
    shutil.copy(corpus / "audio" / "track0199.wav", "new/salt.wav")
    lists = read_playlists(corpus / "playlists.txt").to_lists()
    rows = (f"{number},{track}\n" for number, one in enumerate(lists) for track in one)
    Path("mixes.csv").write_text("playlist,track_id\n" + "".join(rows))

    Path("u.data").write_text("7\t1\t5\t100\n7\t2\t3\t200\n")

    write_lists(Path("earlier.txt"), lists[:500])
    write_lists(Path("later.txt"), lists[500:])
    plays = pl.read_csv("mixes.csv").with_row_index("minute")
    plays.with_columns(timestamp=1706300000 + 60 * pl.col("minute")).write_csv("plays.csv")
    Path("theirs.jsonl").write_text('{"query": "17", "tracks": ["track0001"]}')

    real_fit = jplcont.fit

    def brief_fit(*inputs, settings=None, **more):
        return real_fit(*inputs, settings=(settings or {}) | BRIEF, **more)

    monkeypatch.setattr(jplcont, "fit", brief_fit, raising=False)
    monkeypatch.setattr("jplcont.models.sequence.MODELS", dict(MODELS))
    ran, names = 0, {"jplcont": jplcont}
    for page in (page for page in PAGES if page.name not in NEED_OTHER_DATA):
        for arguments in commands(page):
            if arguments[0] in ("run", "train"):
                arguments += [f"--{name}={value}" for name, value in BRIEF.items()]
            assert main(arguments) == 0, arguments
            ran += 1
        for block in blocks(page, "python"):
            exec(block, names)
    assert ran >= 20 and names["vectors"].shape == (1, 16)
    assert names["scores"].systems["mine"]["hr@100"] > 0.5
    assert "last_track" in names["model"].results["systems"]


@pytest.fixture
def example():
    """The names of the extending page's examples, but for the first, which trains."""
    names = {}
    for block in blocks(ROOT / "docs" / "extending.md", "python")[1:]:
        exec(block, names)
    return SimpleNamespace(**names)


def test_the_example_source_joins_new_rankers_and_leaves_stored_ones_alone(example, workdir):
    def ranker_and_answer():
        stored = np.load(stage_folders(workdir)["model"] / "params.npz")
        answer = jplcont.Recommender.load(workdir).recommend(["track0085", "track0112"])
        return stored["ranker/features"].tolist(), answer

    features, answer = ranker_and_answer()
    SOURCES.insert(0, example.Predecessors)
    try:
        assert ranker_and_answer() == (features, answer)
        result = launch("train", workdir, "--train.steps=150")
        assert set(ranker_and_answer()[0]) == {*features, "predecessors: times before"}
    finally:
        SOURCES.pop(0)
    assert result["steps_run"] == 0 and result["ranker"]["validation"]["predecessors"] > 0


@pytest.mark.usefixtures("one_device")
def test_the_example_format_and_encoder_work(example, music, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "FORMATS", [example, *registry.FORMATS])
    monkeypatch.setitem(ENCODERS, "band_means", example.BandMeans)
    files = sorted((music / "audio").iterdir())
    (tmp_path / "mixes").mkdir()
    for first in range(12):
        lines = (f"File{n}={path}\n" for n, path in enumerate(files[first : first + 9], 1))
        (tmp_path / "mixes" / f"{first}.pls").write_text("[playlist]\n" + "".join(lines))
    inputs = tmp_path / "mixes", tmp_path / "workdir", None, music / "audio"
    model = jplcont.fit(*inputs, settings=BRIEF | {"cnn.encoder": "band_means"})
    assert model.results["inputs"]["entries"] == 108 and "band_means" in model.results["fits"]
    assert model.embed(files[:2]).shape == (2, 16)
    with pytest.raises(jplcont.InputError, match="cnn, dilated_cnn, band_means"):
        jplcont.fit(*inputs, settings=BRIEF | {"cnn.encoder": "features"})
