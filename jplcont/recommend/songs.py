"""Which tracks are one song, and which artist leads each. docs/data.md has the rules."""

import re

import numpy as np
import polars as pl

from jplcont.data.catalog import Catalog, numbered
from jplcont.recommend.lookup import name_key

# These match names as `name_key` spells them, in brackets or not.
_UNKNOWN = r"unknown|none|null|nan|n/a|id|[-?._ ]*"
_NO_ARTIST = (
    rf"{_UNKNOWN}|(unknown |no )?artist(s|\(s\))?|various( artists)?|v[./]?a\.?|varios artistas"
    r"|artiste inconnu|unbekannter (interpret|künstler)"
    r"|artista (desconocido|desconhecido|sconosciuto)"
)
_NUMBER = r"[-_#. ]*(no\.? ?)?\(?\d+\)?"
_NAMELESS = (
    r"((unknown|untitled|hidden|bonus|audio|no) ?)?(track|title)|unknown song|untitled"
    r"|intro|outro|interlude|skit|sans titre|sin título|ohne titel"
)
_NO_TITLE = (
    rf"{_UNKNOWN}|0\d+|(\d+[-. ]*)?"
    rf"(({_NAMELESS})({_NUMBER})?|(piste|pista|titel|traccia|faixa|spur|трек|トラック){_NUMBER})"
    r"(\.(mp3|flac|wav|m4a))?"
)
# Without its full stop, "feat" may end a name, as in "Little Feat & Friends".
_GUESTS = re.compile(r"\s*;|[-\s(\[,]+(feat\.|ft\.|featuring |(feat|ft) (?!&|and |feat|ft))")
_DIVIDING_COMMA = re.compile(r"\s*,(?!\s*jr(\.|\s*($|[,&])))")


def _known(column: str, placeholders: str) -> pl.Expr:
    key = name_key(pl.col(column))
    return pl.when(~key.str.contains(rf"^[<(\[]?({placeholders})[>)\]]?$")).then(key)


def _first_places(keys: pl.Series) -> np.ndarray:
    """The place of the first equal key, or -1 for a null."""
    numbers, firsts = numbered(keys)
    return np.where(keys.is_null().to_numpy(), -1, firsts.astype(np.int32)[numbers])


def song_numbers(catalog: Catalog) -> np.ndarray:
    """For each track a number that it shares with the other ids of its song, or -1 if it has none.

    >>> titles = ["Intro", "Été", "été ", "Intro"]
    >>> frame = pl.DataFrame({"track_id": list("abcd"), "artist": "Zoé", "title": titles})
    >>> song_numbers(Catalog.from_frame(frame)).tolist()
    [-1, 1, 1, -1]
    """
    song = pl.concat_str(_known("artist", _NO_ARTIST), _known("title", _NO_TITLE), separator="-")
    numbers = _first_places(catalog.frame.lazy().select(song).collect().to_series())
    return np.where(np.bincount(numbers + 1)[numbers + 1] > 1, numbers, -1)


def lead_artists(catalog: Catalog) -> np.ndarray:
    """A number for each track's first artist, or -1 where that is unknown.

    >>> artists = ["Venn", "Venn, Dovrin", "Venn, Jr.", "Pell, Quire", "Pell, Oslet", None]
    >>> frame = pl.DataFrame({"track_id": list("abcdef"), "artist": artists})
    >>> lead_artists(Catalog.from_frame(frame)).tolist()
    [0, 0, 2, 3, 4, -1]
    """
    credits = catalog.frame.select(pl.col("artist").unique().drop_nulls())
    keys = credits.select(_known("artist", _NO_ARTIST)).to_series()
    hosts = [key and _GUESTS.split(key, maxsplit=1)[0] for key in keys]
    known = set(hosts)
    leads = pl.Series([host and _before_guests(host, known) for host in hosts], dtype=pl.String)
    artists = catalog.frame["artist"]
    return _first_places(artists.replace_strict(credits["artist"], leads, return_dtype=pl.String))


def _before_guests(credit: str, artists: set[str]) -> str:
    """Many names hold a comma, so one divides only after a name that stands alone elsewhere."""
    for comma in _DIVIDING_COMMA.finditer(credit):
        if credit[: comma.start()] in artists:
            return credit[: comma.start()]
    return credit
