"""Decides which column of a table is which, from the flags, the names and the first rows."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from jplcont.data.catalog import DETAILS
from jplcont.data.formats.problems import NoPlaylists, quoted
from jplcont.data.formats.tables.columns import (
    TIME,
    flagged_columns,
    is_understood,
    key_of,
    listed,
    usual_roles,
)
from jplcont.data.formats.tables.table import Table, as_text
from jplcont.errors import InputError

_SAMPLE_ROWS = 200
_SPOTIFY_ENTRY = r"^(?:spotify:|https?://open\.spotify\.com/(?:[a-z-]+/)?)(?:track|local|episode)\b"
_NOT_A_PLAY = re.compile("releas|album|year|publish|record|modif|updat|added|birth|regist|last")
_ISO_DATE = r"^\d{4}-\d\d-\d\d"
_EXPORTIFY_MIN_COLUMNS = 12


@dataclass
class Layout:
    track: str | None  # None: the id is "artist - title"
    details: dict[str, str]  # catalogue column -> table column
    bare_ids_are_spotify: bool
    is_exportify: bool
    playlist: list[str] = field(default_factory=list)  # together they tell playlists apart
    name: str | None = None
    order: list[str] = field(default_factory=list)  # a position, a time, or a date and a time
    time: list[str] = field(default_factory=list)  # likewise, if the times were asked for


def sample_of(table: Table) -> pl.DataFrame:
    """The first rows of the plain columns, as text."""
    schema = table.rows.collect_schema()
    plain = [name for name in table.names if not schema[name].is_nested()]
    plain = [name for name in plain if schema[name] not in (pl.Duration, pl.Binary)]
    return table.rows.head(_SAMPLE_ROWS).select(as_text(pl.col(plain))).collect()


def _mostly(column: pl.Series, pattern: str) -> bool:
    matches = column.drop_nulls().str.contains(pattern)
    return 2 * matches.sum() > len(matches)


def _counts_rows(column: pl.Series) -> bool:
    return column.drop_nulls().head(3).to_list() in (["0", "1", "2"], ["1", "2", "3"])


def track_layout(sample: pl.DataFrame, flagged: str | None = None, *, entries: bool) -> Layout:
    """`entries` says that rows are playlist entries, so that an `id` may only number the rows."""
    names = sample.columns
    roles = usual_roles(names)
    details = {detail: roles[detail] for detail in DETAILS if detail in roles}
    track = flagged or roles.get("track")
    track = track or next((one.name for one in sample if _mostly(one, _SPOTIFY_ENTRY)), None)

    for name in sorted(names, key=lambda name: key_of(name) == "id"):
        if name == track or "maybe_track" not in usual_roles([name]):
            continue
        has_title = key_of(details.get("title", "name")) != "name"
        is_title = key_of(name) != "id" and "artist" in details and not has_title
        if is_title and not _mostly(sample[name], r"^\S*\d\S*$"):
            details["title"] = name
        elif not (entries and "title" in details and _counts_rows(sample[name])):
            track = track or name

    is_exportify = bool({"artistnames", "addedby"} & set(map(key_of, names)))
    if track and len(names) >= _EXPORTIFY_MIN_COLUMNS and _mostly(sample[track], _SPOTIFY_ENTRY):
        # Exportify translates its header, but each name follows the URI that it belongs to.
        for detail, kind in ("title", "track"), ("artist", "artist"), ("album", "album"):
            uris = (one.name for one in sample[:, :-1] if _mostly(one, f"^spotify:{kind}:"))
            if uri := next(uris, None):
                details.setdefault(detail, names[names.index(uri) + 1])
                is_exportify |= kind == "artist"

    if track is None and not {"artist", "title"} <= details.keys():
        track = details.get("audio_path")
        if track is None:
            advice = "name it with --columns.track" if entries else "call it track_id"
            raise NoPlaylists(f"has no track column; {advice} ({listed(names)})")
    return Layout(track, details, is_exportify or "spotify" in key_of(track or ""), is_exportify)


def playlist_layout(table: Table, flags: Mapping[str, str]) -> Layout:
    sample = sample_of(table)
    flagged = flagged_columns(sample.columns, flags)
    claimed = [flagged.get("playlist"), flagged.get("order")]
    layout = track_layout(
        sample.drop(filter(None, set(claimed))), flagged.get("track"), entries=True
    )
    roles = usual_roles(name for name in sample.columns if name != layout.track)

    layout.name = roles.get("playlist_name")
    if "playlist" in flagged:
        layout.playlist = list(filter(None, [flagged["playlist"]]))
    elif "playlist" in roles:
        layout.playlist = [roles["playlist"]]
    else:  # two users may give their playlists the same name
        layout.playlist = [roles[role] for role in ("user", "playlist_name") if role in roles]
        if not layout.playlist and not layout.is_exportify:
            _check_single_playlist(table, layout, flagged.get("order"), sample.columns)
    if layout.playlist and not layout.name:
        spare = [name for name in sample.columns if name not in layout.details.values()]
        layout.name = next((name for name in spare if key_of(name) == "name"), None)

    if "order" in flagged:
        layout.order = list(filter(None, [flagged["order"]]))
    else:
        with_values = [one.name for one in sample if one.count() and one.name != layout.track]
        any_date_orders = bool(layout.playlist) and not layout.is_exportify
        layout.order = _order_columns(with_values, any_date_orders)
        if any_date_orders and not layout.order:
            _check_no_other_order(table, layout, sample)
    if TIME in flags:
        layout.time = time_columns([one.name for one in sample if one.count()], flagged)
    return layout


def time_columns(names: list[str], flagged: Mapping[str, str | None]) -> list[str]:
    """The flagged one, or one by its name, or else a flagged order that is not a position."""
    if column := flagged.get(TIME):
        return [column]
    names = [name for name in names if "position" not in usual_roles([name])]
    order = flagged.get("order")
    return _order_columns(names, any_date_orders=True) or ([order] if order in names else [])


def _order_columns(names: list[str], any_date_orders: bool) -> list[str]:
    roles = usual_roles(names)
    if order := roles.get("position") or roles.get("time"):
        return [order]
    if "maybe_time" not in roles or not any_date_orders:
        return []
    by_key = {key_of(name): name for name in names}
    if {"date", "time"} <= by_key.keys():
        return [by_key["date"], by_key["time"]]
    return [roles["maybe_time"]]


def _check_no_other_order(table: Table, layout: Layout, sample: pl.DataFrame) -> None:
    """Refuses to keep the order of the rows when an unknown column of dates contradicts it."""
    used = {layout.track, layout.name, *layout.playlist}
    for column in sample:
        known = usual_roles([column.name]) or _NOT_A_PLAY.search(key_of(column.name))
        if column.name in used or known or not _mostly(column, _ISO_DATE):
            continue
        dates = as_text(pl.col(column.name))
        earlier = (dates < dates.shift()).over(layout.playlist)
        if table.rows.select(earlier.any()).collect().item():
            raise InputError(
                f"the rows are not in the order of the dates in {quoted(column.name)}. To sort by "
                "that column, name it with --columns.order; otherwise pass --columns.order=none"
            )


def _check_single_playlist(
    table: Table, layout: Layout, order: str | None, names: list[str]
) -> None:
    """Refuses to run playlists together when an unknown column could be telling them apart."""
    used = {layout.track, order, *layout.details.values()}
    for name in names:
        if name in used or is_understood(name):
            continue
        values = table.rows.select(as_text(pl.col(name))).collect().to_series().drop_nulls()
        if 1 < values.n_unique() < len(values):
            raise InputError(
                f"has no known playlist column. If it is {quoted(name)} or another, name it with "
                "--columns.playlist; if the file is one playlist, pass --columns.playlist=none"
            )
