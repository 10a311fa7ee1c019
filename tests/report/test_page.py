import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib.figure import Figure

from jplcont.errors import InputError
from jplcont.report import write_report
from jplcont.report.contents import Curve, Example, Norms
from jplcont.report.plots import by_cutoff
from tests.report.samples import ARTISTS, AWKWARD, contents, old_scores, scores, track_map

pytestmark = pytest.mark.filterwarnings("error")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.pieces = [], [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(" ".join(piece for _, piece in self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        if data.strip():
            self.pieces.append((self.tags[-1], data))

    def within(self, tag):
        return [piece for parent, piece in self.pieces if parent == tag]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    everything = contents(
        generated=True,
        run=scores("leave_one_out", {"reranked": 0.6, "rules": 0.4}) | {"system": "reranked"},
        table={"paper": scores("paper", {"sasrec, word2vec": 0.2, "knn": 0.1, "rules": 0.4})},
        curves=[Curve("paper", "sasrec", "scratch", [10, 20], [0.1, end]) for end in (0.2, 0.3)],
        track_map=track_map(40),
        width_maps=[track_map(20, width=4), track_map(2, width=16)],
        norms=[Norms("cnn", np.ones(400), np.linspace(0.1, 0.9, 400), np.linspace(0, 1, 400))],
        examples=[Example([AWKWARD], ["b", "c"], ["<i>why</i>", ""])],
    )
    folder = tmp_path_factory.mktemp("report")
    path = write_report(everything, folder)
    assert {file.name for file in folder.iterdir()} == {
        *("report.html", "tables.md", "tables.csv", "tables.tex")
    }
    return Page(path)


def test_says_what_the_scores_rest_on(page):
    for fact in (
        "The data is generated",
        "Protocol paper, 200 queries, a sample of 5,000.",
        "Word2Vec has seen the targets",
        "25 (12.5%)",
        "HR@10 0.3000 [0.2700, 0.3300] +0.1000 [+0.0900, +0.1100] against rules",
        "37.5%",
        "1-4 plays 70 queries",
        "PCA of the directions of a sample of 40 of 9,000 tracks",
    ):
        assert fact in page.text


def test_draws_every_figure(page):
    assert page.tags.count("svg") == 6
    labels = {"sasrec under paper", "with audio (24)", "Word2Vec, width 16", "CNN, 400 tracks"}
    assert labels <= set(page.within("text"))


def test_each_kind_of_model_has_its_own_dashes():
    names = ["gru4rec, scratch", "sasrec, scratch", "bert4rec, scratch", "rules"]
    figure = Figure(layout="constrained")
    by_cutoff(figure, scores("cut", dict.fromkeys(names, 0.5)))
    assert [line.get_linestyle() for line in figure.axes[0].lines] == ["-", "--", "-.", ":"]


def test_is_self_contained(page):
    assert not {"script", "link", "iframe"} & set(page.tags)
    ids = [value for name, value in page.attributes if name == "id"]
    assert len(ids) == len(set(ids))
    links = [value for name, value in page.attributes if name.endswith(("href", "src"))]
    assert any(link.startswith("data:image/png") for link in links)  # the large scatter
    assert {link for link in links if not link.startswith("data:")} <= {f"#{id}" for id in ids}


def test_names_stay_text(page):
    assert {*ARTISTS[:4], "a  b"} <= set(page.within("text"))
    assert AWKWARD in page.within("li")
    assert "<i>why</i>" in page.within("small")


def test_scores_without_statistics_make_one_section(tmp_path):
    run = old_scores("cut", {"sasrec": 0.5}) | {"test_playlists": 200}
    page = Page(write_report(contents(run=run), tmp_path))
    assert page.within("h2") == ["This run"]
    assert "0.2500" in page.within("td")
    assert not any(word in page.text for word in ("bootstrap", "generated", "a sample"))


@pytest.mark.parametrize(
    ("artist", "audio_share", "title"),
    [
        (None, 0.5, "Tracks with features"),
        ("a", 0, "Regions and their most frequent artists"),
        (None, 0, "Tracks"),
    ],
)
def test_shows_only_the_maps_that_have_something_to_say(tmp_path, artist, audio_share, title):
    tracks = track_map(2, [artist], audio_share=audio_share)
    page = Page(write_report(contents(track_map=tracks, inputs={"with_features": 1}), tmp_path))
    assert [text for text in page.within("text") if text.startswith(("Tr", "Re"))] == [title]


def test_names_a_file_that_cannot_be_written(tmp_path):
    (tmp_path / "report.html").mkdir()
    with pytest.raises(InputError, match=r"report\.html: cannot be written"):
        write_report(contents(), tmp_path)


def test_importing_loads_no_heavy_library():
    heavy = {"jax", "jinja2", "matplotlib", "scipy", "sklearn"}
    check = f"import sys, jplcont.report; sys.exit(sorted({heavy} & set(sys.modules)) or 0)"
    subprocess.run([sys.executable, "-c", check], check=True)
