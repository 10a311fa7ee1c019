"""Every sample file reads to its expected playlists or message."""

import json
from pathlib import Path

import pytest

from jplcont import InputError, read_playlists

SAMPLES = Path(__file__).parents[2] / "inputs" / "playlists"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("case", EXPECTED)
def test_sample(case):
    if "error" in EXPECTED[case]:
        with pytest.raises(InputError) as refusal:
            read_playlists(SAMPLES / case)
        name, _, cause = str(refusal.value).partition(": ")
        assert name == str(SAMPLES / case)
        assert EXPECTED[case]["error"] in cause.lower()
        return
    playlists = read_playlists(str(SAMPLES / case))
    assert playlists.to_lists() == EXPECTED[case]["playlists"]
    in_order = dict.fromkeys(track for one in EXPECTED[case]["playlists"] for track in one)
    assert playlists.catalog.ids == list(in_order)
    assert len(playlists.names) == len(playlists)


@pytest.mark.parametrize(
    "case, details",
    [
        ("mpd_all_fields.json", ("Тихий трамвай", "Лида Ветрякова", "Тихий трамвай EP")),
        ("exportify_italian.csv", ("Über den Kieseln", "Zoé Brûlevent", "Déjà la brume EP")),
        (
            "spotify_account/Playlist1.json",
            ('The "Other" Ferry', "Pike, Fennel & Ash", 'The "Other" Ferry EP'),
        ),
        ("table_plain.csv", ("Slow, Then Slower", "The Tin Orchards", None)),
        ("m3u_latin1.m3u", ("Déjà la brume", "Zoé Brûlevent", None)),
        # The first file has bare paths, so these come from the second.
        ("m3u_folder", ("Gravel Lanterns", "Marlo Quennet", None)),
    ],
)
def test_details_of_the_first_track(case, details):
    assert read_playlists(SAMPLES / case).catalog.frame.row(0)[1:4] == details


def test_names():
    assert read_playlists(SAMPLES / "challenge_set.json").names[:3] == [
        "run 🏃",
        "Été à vélo",
        None,
    ]
    assert read_playlists(SAMPLES / "m3u_folder").names == ["mix 1", "mix 2 été", "mix 3", "mix 10"]


def test_skipped_entries_are_counted():
    assert read_playlists(SAMPLES / "spotify_account").skipped == {
        "podcast episodes": 1,
        "local files": 1,
        "entries without a track id": 1,
    }
