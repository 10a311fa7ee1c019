"""Continuations as CSV and as extended M3U. `read_playlists` reads both back to the same ids."""

import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

import polars as pl

from jplcont.data.formats.continuations import CSV_COLUMNS, ID_DIRECTIVE, kept_as_text
from jplcont.data.formats.playlists.m3u import entry_id

# Each track has track_id, score, title, artist, audio_path and reason; the last four may be None.
Answer = Sequence[Mapping[str, Any]]

_NUMBERS = {"playlist": pl.Int64, "rank": pl.Int64, "score": pl.Float32}
_BREAKS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def as_csv(answers: Sequence[Answer]) -> str:
    """A row for each track. Playlists and ranks count from 1."""
    rows = [
        (playlist, rank, *(track.get(name) for name in CSV_COLUMNS[2:]))
        for playlist, answer in enumerate(answers, 1)
        for rank, track in enumerate(answer, 1)
    ]
    schema = {name: _NUMBERS.get(name, pl.String) for name in CSV_COLUMNS}
    frame = pl.DataFrame(rows, schema, orient="row")
    return frame.with_columns(kept_as_text(pl.col(pl.String))).write_csv()


def as_m3u(answer: Answer) -> str:
    """One playlist of audio paths, and of ids where no path is known. Save it as UTF-8."""
    lines = ["#EXTM3U"]
    for track in answer:
        track_id = track["track_id"]
        if title := track.get("title"):
            label = " - ".join(filter(None, [track.get("artist"), title]))
            lines.append(f"#EXTINF:-1,{_BREAKS.sub(' ', label)}")
        entry = _entry(str(track.get("audio_path") or track_id))
        if entry_id(entry) != track_id:
            lines.append(f"{ID_DIRECTIVE}:{quote(track_id, safe='/:')}")
        lines.append(entry)
    return "\n".join(lines) + "\n"


def _entry(location: str) -> str:
    """Players take a path as it stands, so only what would break the line is changed."""
    entry = _BREAKS.sub(lambda mark: quote(mark[0]), location).strip()
    return f"./{entry}" if entry.startswith("#") else entry
