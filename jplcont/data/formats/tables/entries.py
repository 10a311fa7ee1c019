"""Tables with one entry a row to playlists, and tables with one track a row to a catalogue."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from jplcont.data.catalog import SPOTIFY_ID, SPOTIFY_PREFIX, Catalog, numbered
from jplcont.data.formats.assemble import NO_ID, cleaned_catalog, distinct_tracks, from_entries
from jplcont.data.formats.problems import NoPlaylists, quoted
from jplcont.data.formats.tables.columns import TIME, usual_roles
from jplcont.data.formats.tables.layout import Layout, playlist_layout, sample_of, track_layout
from jplcont.data.formats.tables.ordering import seconds_of, sort_keys
from jplcont.data.formats.tables.table import Table, as_text
from jplcont.data.playlists import Playlists
from jplcont.errors import InputError

_TOTAL = r"(?i)^(grand )?(totals?|sum):?$"
_LISTED_ID = r""""[^"]*"|'[^']*'|[^\s,;|\[\]"']+"""


def track_columns(layout: Layout) -> dict[str, pl.Expr]:
    """`track_id` and the details, as expressions over the table."""
    columns = {detail: as_text(pl.col(name)) for detail, name in layout.details.items()}
    if layout.track is None:
        track_id = pl.concat_str(columns["artist"], columns["title"], separator=" - ")
        return {"track_id": track_id.fill_null(columns["title"]).str.normalize("NFC"), **columns}
    track_id = as_text(pl.col(layout.track))
    if layout.bare_ids_are_spotify:
        track_id = track_id.str.replace(f"^{SPOTIFY_ID}$", SPOTIFY_PREFIX + "$0")
    return {"track_id": track_id, **columns}


def data_rows(
    table: Table, layout: Layout, more: Mapping[str, pl.Expr]
) -> tuple[pl.DataFrame, dict[str, int]]:
    """The rows that have a track, with `more` columns, and counts of those that do not."""
    columns = {**track_columns(layout), **more}
    rows = table.select(columns)
    rows = rows.filter(pl.any_horizontal(pl.col(*columns).is_not_null()))
    skipped = {NO_ID: rows["track_id"].null_count()}
    # Files that were joined end to end repeat their header.
    rows = rows.filter(
        pl.col("track_id").is_not_null() & pl.col("track_id").ne_missing(layout.track)
    )
    labels = [name for name in ("track_id", "playlist") if name in rows.columns]
    for label in (rows[name] for name in labels if rows.height > 1):
        if label.tail(1).str.contains(_TOTAL).any() and (label == label[-1]).sum() == 1:
            rows, skipped["rows of totals"] = rows[:-1], 1
            break
    return rows.with_columns(_whole_number_ids(rows)), skipped


def _whole_number_ids(rows: pl.DataFrame) -> pl.Series:
    """Undoes what becomes of numeric ids in a column of floats, or refuses if digits were lost."""
    ids = rows["track_id"]
    rounded = ids.str.contains(r"^\d(?:[.,]\d+)?[eE]\+\d+$")
    if rounded.any():
        row = rows.filter(rounded).row(0, named=True)
        raise InputError(
            f"row {row['row']}: the track id {quoted(row['track_id'])} was turned into a number "
            "by a spreadsheet; export the column as text"
        )
    if ids.head(1).str.ends_with(".0").all() and ids.str.contains(r"^\d+\.0$").all():
        return ids.str.strip_suffix(".0")
    return ids


def table_playlists(table: Table, flags: Mapping[str, str], file_name: str) -> Playlists:
    as_read = table
    table, flags = _one_entry_a_row(table, flags)
    layout = playlist_layout(table, flags)
    more = {}
    if layout.playlist:
        keys = [as_text(pl.col(name)) for name in layout.playlist]
        more["playlist"] = as_text(pl.concat_str(keys, separator="\t", ignore_nulls=True))
        more["key"] = more["playlist"] if table is as_read else as_text(pl.col("playlist_key"))
    if layout.name:
        more["name"] = as_text(pl.col(layout.name))
    if layout.order:
        more["order"] = order_column(table, layout.order)
    if layout.time:
        more[TIME] = order_column(table, layout.time)
    rows, skipped = data_rows(table, layout, more)
    if rows.is_empty():
        raise NoPlaylists("the table is empty: no row has a track")

    owners, firsts = np.zeros(rows.height, np.int32), np.zeros(1, np.int64)
    if layout.playlist:
        if rows["playlist"].has_nulls():
            row = rows.filter(pl.col("playlist").is_null())["row"][0]
            raise InputError(f"row {row} has a track but no {quoted(layout.playlist[0])}")
        owners, firsts = numbered(rows["playlist"])
    names: list[str | None] | None = None if layout.playlist else [file_name]
    if layout.name:
        names = rows["name"].gather(firsts).to_list()
    entries = in_order(rows, owners, layout)
    playlists = from_entries(entries, np.bincount(owners), names, skipped)
    return (
        replace(playlists, keys=rows["key"].gather(firsts).to_list())
        if layout.playlist
        else playlists
    )


def order_column(table: Table, names: list[str]) -> pl.Expr:
    kind = table.rows.collect_schema()[names[0]]
    if len(names) == 1 and (kind.is_numeric() or kind.is_temporal()):
        return pl.col(names[0])
    return pl.concat_str([as_text(pl.col(name)) for name in names], separator=" ")


def in_order(rows: pl.DataFrame, owners: np.ndarray, layout: Layout) -> pl.DataFrame:
    """The track columns by playlist, then by the `order` column if any, then as they were."""
    keys = {"owner": owners}
    in_place = owners[1:] >= owners[:-1]
    if layout.order:
        order = keys["order"] = sort_keys(rows["order"].alias(layout.order[0]), rows["row"])
        in_place &= (order[1:] >= order[:-1]) | (owners[1:] != owners[:-1])
    entries = rows.select("track_id", *layout.details)
    if layout.time:
        seconds = seconds_of(rows[TIME].alias(layout.time[0]), rows["row"])
        entries = entries.with_columns(pl.Series(TIME, seconds))
    if in_place.all():
        return entries
    places = pl.DataFrame(keys).select(pl.arg_sort_by(list(keys), maintain_order=True))
    return entries[places.to_series()]


def _one_entry_a_row(table: Table, flags: Mapping[str, str]) -> tuple[Table, Mapping[str, str]]:
    """Spreads out a table that has a whole playlist in one cell."""
    roles = usual_roles(table.names)
    name = flags.get("track") or roles.get("track") or roles.get("track_list")
    if name is None or name not in table.names:
        return table, flags
    lists = pl.col(name)
    if not table.rows.collect_schema()[name].is_nested():
        lists = lists.cast(pl.String).str.extract_all(_LISTED_ID)
        lists = lists.list.eval(pl.element().str.replace(r"""^["'](.*)["']$""", "$1"))
        several = table.rows.head(100).select((lists.list.len() > 1).any())
        if name != roles.get("track_list") or not several.collect().item():
            return table, flags
    title = roles.get("playlist_name") or roles.get("title")
    others = {"playlist_name": title, "playlist_key": roles.get("playlist") or roles.get("user")}
    plain = sample_of(table).columns
    columns = {role: pl.col(one) if one in plain else pl.lit(None) for role, one in others.items()}
    rows = table.select({"track_id": lists, **columns})
    rows = rows.rename({"row": "playlist_id"}).explode("track_id")
    if rows["track_id"].dtype == pl.Struct:
        rows = rows.unnest("track_id")
    return Table(rows.lazy()), {}


def table_catalog(table: Table) -> Catalog:
    layout = track_layout(sample_of(table), entries=False)
    rows, _ = data_rows(table, layout, {})
    # A track may be listed more than once, as in a table of playlist entries.
    _, catalog = distinct_tracks(rows.drop("row"))
    _, catalog, _ = cleaned_catalog(catalog)
    if not len(catalog):
        raise InputError("the table is empty: no row has a track")
    return catalog
