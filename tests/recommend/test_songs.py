import polars as pl
import pytest

from jplcont.data.catalog import Catalog
from jplcont.recommend.songs import lead_artists, song_numbers


def catalog_of(artists, titles=None):
    ids = list(map(str, range(len(artists))))
    return Catalog.from_frame(pl.DataFrame({"track_id": ids, "artist": artists, "title": titles}))


@pytest.mark.parametrize(
    "one, other, same",
    [
        (("Zoé", "Don't Go - Live"), ("ZOE\u0301 ", "don\u2019t  go\u2013live"), True),
        (("!!!", "1979"), ("!!!", "1979"), True),
        (("Unknown Mortal", "Introspection"), ("Unknown Mortal", "Introspection"), True),
        (("Zoé", "Salt"), ("Zoe", "Salt"), False),
        (("Zoé", "Salt"), ("Zoé", "Salt (Live)"), False),
    ],
)
def test_a_song_is_its_artist_and_title(one, other, same):
    numbers = song_numbers(catalog_of(*zip(one, other, strict=True)))
    assert numbers.tolist() == ([0, 0] if same else [-1, -1])


@pytest.mark.parametrize("artist", [None, " ", "Unknown Artist", "<unknown>", "V/A", "nan"])
def test_a_track_with_no_artist_matches_none_and_has_no_limit(artist):
    catalog = catalog_of([artist] * 2, ["Salt"] * 2)
    assert song_numbers(catalog).tolist() == lead_artists(catalog).tolist() == [-1, -1]


@pytest.mark.parametrize(
    "title",
    [
        None,
        "-",
        "Track 01",
        "track7",
        "03 - Track 3",
        "Untitled",
        "[untitled]",
        "INTRO",
        "Piste 2",
        "Untitled (1)",
        "Track No. 1",
        "Unknown Title 01",
        "Track 01.mp3",
        "Трек 1",
        "トラック 1",
    ],
)
def test_a_track_with_no_title_matches_none(title):
    assert song_numbers(catalog_of(["Zoé"] * 2, [title] * 2)).tolist() == [-1, -1]


def test_guests_do_not_count():
    by_lead = [
        ["Venn", "venn;Dovrin", "Venn feat. Dovrin", "Venn (Feat. Pell)", "Venn, Dovrin, Pell"],
        ["Venn, Jr.", "Venn, Jr., Dovrin", "Venn, Jr.; Pell"],
        ["Salt, Tin & Wire", "Salt, Tin & Wire, Venn"],
        ["Salt, the Younger"],
        ["Dovrin; Venn", "Dovrin, Pell", "Dovrin, JR Quire"],
        ["Little Feat", "Little Feat feat. Pell", "Little Feat - ft. Pell", "Little Feat ft Pell"],
        ["Little"],
    ]
    numbers = iter(lead_artists(catalog_of([one for credits in by_lead for one in credits])))
    found = [{next(numbers) for _ in credits} for credits in by_lead]
    assert all(len(one) == 1 for one in found) and len(set.union(*found)) == len(by_lead)
