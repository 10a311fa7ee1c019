"""Someone else's ranked lists, for `evaluate --lists`. docs/evaluating.md has the forms."""

from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from jplcont.data.formats.files import locate, opened
from jplcont.data.formats.playlists.json import json_in
from jplcont.data.formats.problems import blaming, quoted
from jplcont.data.formats.registry import open_table
from jplcont.data.formats.tables.columns import key_of, listed
from jplcont.data.formats.tables.entries import data_rows
from jplcont.data.formats.tables.layout import sample_of, track_layout
from jplcont.data.formats.tables.table import Table, as_text
from jplcont.errors import InputError

Lists = dict[str, dict[str, list[Any]]]  # by system, and then by query

_QUERY = ("query", "queryid", "qid", "playlist", "playlistid", "pid", "userid", "user", "id")
_SYSTEM = ("system", "model")
_RANK = ("rank", "position", "pos", "order")
_SCORE = ("score", "prediction", "pred", "similarity", "relevance")
_TRACKS = ("tracks", "trackids", "items", "recommendations", "list")


def read_lists(path: Path) -> Lists:
    """Lists that name no system are named after the file."""
    with opened(locate(path), {}) as file:
        is_parquet = file.data.startswith(b"PAR1")
        if not is_parquet and (data := json_in(file)) and (lists := _nested(data, file.name)):
            return lists
    table = open_table(path)
    with blaming(path):
        return _of_rows(table, file.name)


def _named(names: Any, wanted: tuple[str, ...]) -> str | None:
    by_key = {key_of(name): name for name in names}
    return next((by_key[key] for key in wanted if key in by_key), None)


def _nested(data: bytes, name: str) -> Lists | None:
    """None if the records are the rows of a table."""
    try:
        records = msgspec.json.Decoder().decode_lines(data)
    except msgspec.DecodeError as error:
        raise InputError(f"is not valid JSON ({error})") from None
    if len(records) == 1 and isinstance(records[0], list):
        records = records[0]
    if not records or not all(isinstance(record, dict) for record in records):
        raise InputError('must hold objects, such as {"query": "17", "tracks": ["a", "b"]}')
    query, tracks = _named(records[0], _QUERY), _named(records[0], _TRACKS)
    if not (query and tracks):
        if len(records) > 1 or query:
            return None
        by_system = records[0] and all(isinstance(one, dict) for one in records[0].values())
        return records[0] if by_system else {name: records[0]}
    lists: Lists = {}
    for number, record in enumerate(records, 1):
        if query not in record or tracks not in record:
            raise InputError(f"record {number} lacks {query!r} or {tracks!r}")
        own = lists.setdefault(str(record.get(_named(record, _SYSTEM), name)), {})
        if str(record[query]) in own:
            raise InputError(f"has two lists for the query {quoted(record[query])}")
        own[str(record[query])] = record[tracks]
    return lists


def _of_rows(table: Table, name: str) -> Lists:
    """A row for each listed track, ordered by a rank, by a falling score, or as in the file."""
    query, system = _named(table.names, _QUERY), _named(table.names, _SYSTEM)
    if query is None:
        raise InputError(f"has no column named query; {listed(table.names)}")
    rank, score = _named(table.names, _RANK), _named(table.names, _SCORE)
    systems = as_text(pl.col(system)) if system else pl.lit(None, pl.String)
    more = {"query": as_text(pl.col(query)), "system": systems}
    if (tracks := _named(table.names, _TRACKS)) and table.rows.collect_schema()[tracks].is_nested():
        rows = table.select(more | {"track_id": pl.col(tracks)})
        if rows.select("query", "system").is_duplicated().any():
            raise InputError("has two lists for one query")
        rows, order = rows.explode("track_id").drop_nulls("track_id"), None
    else:
        if order := rank or score:
            more["order"] = (
                as_text(pl.col(order)).str.replace(",", ".").cast(pl.Float64, strict=False)
            )
        rows, _ = data_rows(table, track_layout(sample_of(table).drop(query), entries=False), more)
    if rows["query"].has_nulls():
        raise InputError(f"row {rows.filter(pl.col('query').is_null())['row'][0]} has no query")
    if order:
        if len(wrong := rows.filter(pl.col("order").is_nan().fill_null(True))):
            raise InputError(f"row {wrong['row'][0]} has no number in the column {quoted(order)}")
        rows = rows.sort("order", descending=not rank, maintain_order=True)
    lists: Lists = {}
    grouped = rows.group_by(pl.col("system").fill_null(name), "query", maintain_order=True)
    for one, query_id, tracks in grouped.agg("track_id").iter_rows():
        lists.setdefault(one, {})[query_id] = tracks
    return lists
