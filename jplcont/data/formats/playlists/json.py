"""JSON and JSON Lines: playlists with their tracks inside, or the rows of a table."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import polars as pl

from jplcont.data.formats import limits
from jplcont.data.formats.assemble import NO_ID, from_entries, joined
from jplcont.data.formats.files import InputFile
from jplcont.data.formats.problems import NoPlaylists
from jplcont.data.formats.tables.columns import TIME, flagged_columns, key_of, usual_roles
from jplcont.data.formats.tables.entries import (
    in_order,
    order_column,
    table_playlists,
    track_columns,
)
from jplcont.data.formats.tables.layout import sample_of, time_columns, track_layout
from jplcont.data.formats.tables.ordering import seconds_of
from jplcont.data.formats.tables.table import Table, distinct_names
from jplcont.data.formats.text import line_blocks
from jplcont.data.playlists import Playlists
from jplcont.errors import InputError

suffixes = frozenset({".json", ".jsonl", ".ndjson"})
_START = re.compile(rb'\s*(\{\s*"|\[\s*[{\["])')
_decoder = msgspec.json.Decoder()
_SECOND_VALUE = re.compile(rb"[}\]][ \t\r]*\n\s*[{\[]")


def read(file: InputFile) -> Playlists | None:
    if (data := json_in(file)) is None:
        return None
    blocks, flags = filter(None, _record_blocks(data)), file.flags
    first = next(blocks, None)
    if first is None:
        raise NoPlaylists("is empty: it has no playlists")
    if any(_entries_of(record, flags.get("track")) is not None for record in first[:100]):
        parts = (
            _described(_nested_playlists(one, flags), one, flags) for one in chain([first], blocks)
        )
        return joined(parts)
    return table_playlists(_records_table(chain([first], blocks)), flags, file.name)


def table_in(file: InputFile) -> Table | None:
    data = json_in(file)
    return None if data is None else _records_table(_record_blocks(data))


def json_in(file: InputFile) -> bytes | None:
    if file.suffix in suffixes and _START.match(file.data):
        return file.data  # UTF-8 by its standard, and too large to decode twice
    return file.utf8 if file.suffix in suffixes or _START.match(file.utf8) else None


def _record_blocks(data: bytes) -> Iterator[list[Any]]:
    """The top-level records, some thousands at a time for JSON Lines."""
    first_line = re.match(rb"\s*[{\[].*", data)
    is_lines = first_line and _SECOND_VALUE.match(data, len(first_line[0].rstrip()) - 1)
    try:
        if is_lines:
            yield from (_decoder.decode_lines(data[block]) for block in line_blocks(data))
            return
        document = _decoder.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"is not valid JSON ({error})") from None
    if isinstance(document, dict):
        wrapped = [v for key, v in document.items() if key_of(key) in ("playlists", "data", "rows")]
        document = wrapped[0] if wrapped else document
    if isinstance(document, dict) and _entries_of(document) is None:
        is_named_lists = all(isinstance(value, list) for value in document.values())
        if is_named_lists and not usual_roles(document):
            document = [{"name": name, "tracks": tracks} for name, tracks in document.items()]
    yield document if isinstance(document, list) else [document]


def _records_table(blocks: Iterable[list[Any]]) -> Table:
    frame = pl.concat([_frame_of(block) for block in blocks], how="diagonal")
    if not frame.width:
        raise NoPlaylists("is empty: it has no records with tracks")
    frame.columns = distinct_names(frame.columns)
    return Table(frame.lazy())


def _entries_of(record: Any, flagged: str | None = None) -> list[Any] | None:
    """The list of tracks, if the record is a playlist."""
    if isinstance(record, dict):
        lists = [key for key, value in record.items() if isinstance(value, list | dict)]
        roles = usual_roles(lists)
        record = record.get(flagged if flagged in lists else roles.get("track_list"))
        if isinstance(record, dict):  # a page of Spotify's Web API
            record = record.get("items")
    return record if isinstance(record, list) else None


def _name_of(record: Any) -> str | None:
    if not isinstance(record, dict):
        return None
    roles = usual_roles(record)
    return _text(record.get(roles.get("playlist_name") or roles.get("title")))


def _nested_playlists(records: list[Any], flags: Mapping[str, str]) -> Playlists:
    lists = [_entries_of(record, flags.get("track")) for record in records]
    if None in lists:
        name = _name_of(records[lists.index(None)]) or f"number {lists.index(None) + 1}"
        raise InputError(f"playlist {name} has no list of tracks")
    lengths = np.array([len(entries or ()) for entries in lists])
    names = [_name_of(record) for record in records]
    table = _records_table([list(chain.from_iterable(filter(None, lists))) or [None]])
    if not lengths.any() or table.names == ["track_id"]:
        return from_entries(table.rows.head(lengths.sum()).collect(), lengths, names)

    sample = sample_of(table)
    inner = {flag: name for flag, name in flags.items() if flag == "order" or name in table.names}
    flagged = flagged_columns(table.names, inner)
    layout = track_layout(sample, flagged.get("track"), entries=True)
    roles = usual_roles(table.names)
    order = flagged.get("order", roles.get("position") or roles.get("time"))
    columns = track_columns(layout)
    if order:
        layout.order, columns["order"] = [order], order_column(table, [order])
    if TIME in flags and (TIME in flagged or not flags[TIME]):
        layout.time = time_columns([one.name for one in sample if one.count()], flagged)
    if layout.time:
        columns[TIME] = order_column(table, layout.time)
    rows = table.select(columns)
    has_id = rows["track_id"].is_not_null()
    owners = np.repeat(np.arange(len(lengths)), lengths)[has_id.to_numpy()]
    entries = in_order(rows.filter(has_id), owners, layout)
    skipped = {NO_ID: rows.height - entries.height}
    return from_entries(entries, np.bincount(owners, minlength=len(lengths)), names, skipped)


def _described(playlists: Playlists, records: list[Any], flags: Mapping[str, str]) -> Playlists:
    """With their records' ids. Entries with no time, if one is wanted, get their playlist's."""
    if not isinstance(records[0], dict):
        return playlists
    roles = usual_roles(records[0])
    if key := roles.get("playlist") or roles.get("user") or ("id" in records[0] and "id"):
        playlists = replace(playlists, keys=[_text(_flat(one).get(key)) for one in records])
    if TIME not in flags or playlists.times is not None:
        return playlists
    usual = ["modified_at"] if "modified_at" in records[0] else time_columns(list(records[0]), {})
    name = flags[TIME] or next(iter(usual), None)
    if name is None or name not in records[0]:
        return playlists
    values = _text_column(name, [_flat(record).get(name) for record in records])
    seconds = seconds_of(values, pl.Series(range(1, len(records) + 1)))
    return replace(playlists, times=seconds.repeat(playlists.tracks.lengths))


def _frame_of(records: list[Any]) -> pl.DataFrame:
    if dict not in set(map(type, records)):
        return _text_column("track_id", records).to_frame()
    records = [_flat(record) for record in records]
    keys = dict.fromkeys(chain.from_iterable(records))
    if len(keys) > limits.MAX_JSON_KEYS:
        raise NoPlaylists(f"its records have over {limits.MAX_JSON_KEYS:,} different keys")
    return pl.DataFrame({key: _text_column(key, [one.get(key) for one in records]) for key in keys})


def _flat(record: Any) -> dict[str, Any]:
    """Lifts the fields of a track that is wrapped, as in Spotify's account data and Web API."""
    if not isinstance(record, dict):
        return {} if record is None else {"track_id": record}
    if "track" not in record and "episode" not in record:
        return record
    for wrapper in "track", "episode", "localTrack":
        if isinstance(inner := record.get(wrapper), dict):
            uri = inner.get("trackUri") or inner.get("episodeUri") or inner.get("uri")
            outer = {key: value for key, value in record.items() if key != wrapper}
            return outer | inner | ({"trackUri": uri} if uri else {})
    return record


def _text_column(name: str, values: list[Any]) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    return pl.Series(name, values if kinds <= {str} else list(map(_text, values)), pl.String)


def _text(value: Any) -> str | None:
    if isinstance(value, dict):  # an artist or an album
        return _text(value.get("name"))
    if isinstance(value, list):
        return ", ".join(filter(None, map(_text, value)))
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else str(value)
