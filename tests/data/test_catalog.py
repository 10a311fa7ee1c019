import json

import polars as pl
import pytest

from jplcont import InputError
from jplcont.data.catalog import Catalog
from jplcont.data.playlists import Playlists
from jplcont.data.ragged import Ragged


def catalog(**columns):
    return Catalog.from_frame(pl.DataFrame(columns))


def test_a_spotify_track_is_found_under_any_spelling():
    spellings = ["abc", " spotify:track:abc", "https://open.spotify.com/intl-de/track/abc?si=1"]
    for stored in "spotify:track:abc", "abc":
        found = Catalog.from_ids(["007", stored]).indices([*spellings, "ABC", "7", "007"])
        assert found.tolist() == [1, 1, 1, -1, -1, 0]
        assert found.dtype == "int32"


def test_merging_keeps_indices_and_prefers_the_other_catalogue():
    ours = catalog(track_id=["a", "spotify:track:b"], title=["A", "B"], artist=["x", "y"])
    theirs = catalog(track_id=["new", "b"], title=["N", "Better"], artist=["z", None])
    assert ours.merged(theirs).frame[:, :3].rows() == [
        ("a", "A", "x"),
        ("spotify:track:b", "Better", "y"),
        ("new", "N", "z"),
    ]


def test_take():
    assert Catalog.from_ids(["a", "b", "c"]).take([2, 0]).ids == ["c", "a"]


def test_playlists_survive_saving_and_a_newer_format_is_refused(tmp_path):
    folder = tmp_path / "run [1]"
    tracks = catalog(track_id=["a", "é"], title=[None, "É"])
    Playlists(Ragged.from_lists([[1, 0], []]), tracks, [None, "été"], {"why": 2}).save(folder)
    loaded = Playlists.load(folder)
    assert loaded.to_lists() == [["é", "a"], []]
    assert (loaded.names, loaded.skipped) == ([None, "été"], {"why": 2})
    assert loaded.catalog.frame.equals(tracks.frame)

    (folder / "playlists.json").write_text(json.dumps({"version": 2}))
    with pytest.raises(InputError, match="newer"):
        Playlists.load(folder)
