import polars as pl
import pytest

from jplcont import read_playlists
from jplcont.data.catalog import Catalog
from jplcont.recommend.lookup import TrackFinder

ROWS = [
    ("spotify:track:abc", "Été à vélo", "Zoé", None),
    ("7", "Salt + Wire", "The Tin Orchards", "/home/zoe/music/Tin/01.mp3"),
    ("8", "SALT + WIRE", "the tin orchards", "/home/zoe/music/Live/01.mp3"),
    ("9", "Straße - Don't Go", "Jay-Z", "/home/zoe/music/Déjà.flac"),
    ("../Music/Old/b.mp3", None, None, None),
    ("track0042", "Brume", None, None),
    ("Pike - Ash", None, None, None),
]
SCHEMA = ["track_id", "title", "artist", "audio_path"]


@pytest.fixture
def finder():
    return TrackFinder(Catalog.from_frame(pl.DataFrame(ROWS, SCHEMA, orient="row")))


def test_ids_alone_build_no_index(finder):
    assert finder.indices(["8", "https://open.spotify.com/track/abc?si=1"]).tolist() == [2, 0]
    assert list(vars(finder)) == ["_catalog"]


def test_names_and_paths(finder):
    expected = {
        " zoe\u0301  \u2014 E\u0301TÉ à   vélo": 0,
        "the tin orchards - SALT + WIRE": 1,
        "jay\u2010z \u2013 STRASSE - don\u2019t go": 3,
        "brume": 5,
        "pike - ash": 6,
        "/home/zoe/music/Live/01.mp3": 2,
        "E:\\Music\\Tin\\01.MP3": 1,
        "/mnt/usb/De\u0301ja\u0300.flac": 3,
        "Old/b.mp3": 4,
        **dict.fromkeys(["01.mp3", "Other/01.mp3", "TRACK0042", "Zoé", "", "\udce9"], -1),
    }
    assert dict(zip(expected, finder.indices(list(expected)), strict=True)) == expected


@pytest.mark.parametrize(
    "name, near",
    [
        ("Tin Orchards - Salt and Wire", ["The Tin Orchards - Salt + Wire"]),
        ("salt + wire - the tin orchards", ["The Tin Orchards - Salt + Wire"]),
        ("Zoe - Ete a velo", ["Zoé - Été à vélo"]),
        ("été à vélo", ["Zoé - Été à vélo"]),
        ("track042", ["track0042"]),
        ("Nobody - Nothing Alike", []),
        ("spotify:track:abd", []),
        (" ", []),
    ],
)
def test_near_matches_can_be_given_back(finder, name, near):
    assert finder.near(name) == near
    assert (finder.indices(near) >= 0).all()


def test_a_seed_with_foreign_ids_is_found_by_its_details(finder, tmp_path):
    (tmp_path / "seed.csv").write_text(
        "track_id,title,artist,path\n8,Brume,,\nx,Été à vélo,ZOÉ,\ny,Other,Zoé,\n"
        'z,Salt + Wire,"The Tin Orchards, Zoé",\nw,,,Live/01.mp3\n'
    )
    seed = read_playlists(tmp_path / "seed.csv")
    assert finder.indices_of(seed.catalog).tolist() == [2, 0, -1, 1, 2]


def test_a_catalogue_of_bare_ids():
    finder = TrackFinder(Catalog.from_ids(["a", "b"]))
    assert finder.indices(["b", "x - y", "x.mp3"]).tolist() == [1, -1, -1]
    assert finder.near("x - y") == []
