"""The manual's examples run, on tiny generated data under the names that they use."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import jplcont
from jplcont import read_playlists
from jplcont.cli.flags import parse
from jplcont.cli.main import main
from tests.support import SMALL_FLAGS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NEED_OTHER_DATA = ("results.md", "performance.md", "clusters.md", "audio.md")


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

    ran, names = 0, {"jplcont": jplcont}
    for page in (page for page in PAGES if page.name not in NEED_OTHER_DATA):
        for arguments in commands(page):
            brief = [*SMALL_FLAGS, "--train.steps=20", "--cnn.epochs=1"] * (
                arguments[0] in ("run", "train")
            )
            assert main([*arguments, *brief]) == 0, arguments
            ran += 1
        for block in blocks(page, "python"):
            exec(block, names)
    assert ran >= 12 and names["vectors"].shape == (1, 16)
