"""Tells a file's form from its content and name, and hands it to the right reader."""

import io
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import polars as pl

from jplcont.data.formats.delimited import (
    Table,
    distinct_names,
    find_header,
    parse_delimited,
)
from jplcont.data.formats.files import (
    JSON_SUFFIXES,
    M3U_SUFFIXES,
    TABLE_SUFFIXES,
    Source,
    content,
    file_source,
)
from jplcont.data.formats.lines import line_playlists
from jplcont.data.formats.m3u import m3u_playlist
from jplcont.data.formats.mpd import read_mpd
from jplcont.data.formats.problems import blaming
from jplcont.data.formats.records import json_playlists, record_blocks, records_table
from jplcont.data.formats.tables.entries import table_playlists
from jplcont.data.formats.text import as_utf8, check_line_lengths
from jplcont.data.playlists import Playlists

_JSON_START = re.compile(rb'\s*(\{\s*"|\[\s*[{\["])')
_M3U_START = re.compile(rb"\s*#EXT(M3U|INF)", re.IGNORECASE)


def _is_parquet(data: bytes, source: Source) -> bool:
    magic = b"PAR1"
    return data.startswith(magic) and (data.endswith(magic) or source.suffix == ".parquet")


def _parquet_table(data: bytes) -> Table:
    rows = pl.scan_parquet(io.BytesIO(data))
    names = rows.collect_schema().names()
    return Table(rows.rename(dict(zip(names, distinct_names(names), strict=True))))


def _decoded(data: bytes, source: Source) -> tuple[bytes, bool]:
    """The file as UTF-8, and whether it is JSON."""
    if source.suffix in JSON_SUFFIXES and _JSON_START.match(data):
        return data, True  # UTF-8 by its standard, and too large to decode twice
    text = as_utf8(data)
    if source.suffix in JSON_SUFFIXES or _JSON_START.match(text):
        return text, True
    check_line_lengths(text)
    return text, False


def playlists_in(data: bytes | bytearray, source: Source, flags: Mapping[str, str]) -> Playlists:
    if not flags and (playlists := read_mpd(data)) is not None:
        return playlists
    data = bytes(data)
    # The name of a file need not be valid Unicode, but a playlist's must.
    name = source.name.stem.encode(errors="replace").decode()
    if _is_parquet(data, source):
        return table_playlists(_parquet_table(data), flags, name)
    text, is_json = _decoded(data, source)
    if is_json:
        return json_playlists(text, flags, name)
    if source.suffix in M3U_SUFFIXES or _M3U_START.match(text):
        folders = {} if source.member else {0: str(source.path.parent.resolve())}
        return replace(m3u_playlist(text, name), folders=folders)
    header = find_header(text, flags)
    is_table = source.suffix in TABLE_SUFFIXES or "track" in flags or header.recognised
    if is_table or (header.is_separated and b"spotify:artist:" in text[:10_000]):  # Exportify
        return table_playlists(parse_delimited(text, header, flags), flags, name)
    return line_playlists(text, name)


def open_table(path: Path) -> Table:
    """A file that can only be a table."""
    source = file_source(path)
    data = content(source)
    with blaming(path):
        if _is_parquet(data, source):
            return _parquet_table(data)
        text, is_json = _decoded(data, source)
        if is_json:
            return records_table(record_blocks(text))
        return parse_delimited(text, find_header(text, {}), {})
