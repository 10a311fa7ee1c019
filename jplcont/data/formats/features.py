"""Reads content vectors that stand in for audio: a vector file, or a table of numeric columns."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from jplcont.data.formats.files import locate
from jplcont.data.formats.problems import blaming, quoted
from jplcont.data.formats.registry import TABLE_SUFFIXES, open_table
from jplcont.data.formats.tables.columns import key_of
from jplcont.data.formats.tables.entries import data_rows
from jplcont.data.formats.tables.layout import sample_of, track_layout
from jplcont.data.formats.tables.table import Table, as_text
from jplcont.data.formats.vectors.matrix import allocate, checked
from jplcont.data.formats.vectors.reading import read_vectors
from jplcont.errors import InputError

_ROW_COUNTERS = {"column1", "unnamed0", "index", "indexlevel0"}  # as pandas writes its index
_WORDS = {"true": "1", "false": "0"}


class Features(NamedTuple):
    ids: list[str]
    vectors: np.ndarray
    columns: list[str]  # their names, if they come from a table


def read_features(path: str | Path) -> Features:
    """Raises InputError if the file is unusable."""
    path = Path(path)
    if locate(path).suffix not in TABLE_SUFFIXES:
        return Features(*read_vectors(path), [])
    table = open_table(path)
    with blaming(path):
        return _table_features(table)


def _as_number(column: pl.Expr, kind: pl.DataType) -> pl.Expr:
    if kind != pl.String:
        return column.cast(pl.Float32, strict=False)
    text = as_text(column).str.to_lowercase().replace(_WORDS)
    text = text.str.replace_many([",", "\N{MINUS SIGN}"], [".", "-"])
    return column.cast(pl.Float32, strict=False).fill_null(text.cast(pl.Float32, strict=False))


def _table_features(table: Table) -> Features:
    sample, schema = sample_of(table), table.rows.collect_schema()
    layout = track_layout(sample, entries=False)
    described = {layout.track, *layout.details.values()}
    columns: dict[str, pl.Expr] = {}
    for name in table.names:
        if name in described or key_of(name) in _ROW_COUNTERS:
            continue
        if isinstance(schema[name], pl.List | pl.Array):
            columns |= _spread(table, name)
        elif name in sample.columns and _is_numeric(sample[name]):
            columns[name] = _as_number(pl.col(name), schema[name])
    if not columns:
        raise InputError("has no numeric column beside the track ids")

    # Under names that cannot clash with those that `data_rows` adds.
    values = {f"column {name!r}": value for name, value in columns.items()}
    rows, _ = data_rows(table, layout, values)
    vectors = allocate(rows.height, len(columns))
    for name in values:
        if rows[name].has_nulls():
            row = rows["row"].filter(rows[name].is_null())[0]
            raise InputError(f"row {row}: the value in {name} is missing or not a plain number")
    start = 0
    for block in rows.select(*values).iter_slices():
        vectors[start : start + block.height] = block.to_numpy()
        start += block.height
    return Features(*checked(rows["track_id"].to_list(), vectors), list(columns))


def _is_numeric(cells: pl.Series) -> bool:
    """Mostly numbers; the cells that are not are reported later, with their rows."""
    thousands = cells.str.contains(r"^-?[1-9]\d{0,2},\d{3}$")
    if thousands.any() and not cells.str.contains(r"0,\d|,(\d\d?|\d{4,})$").any():
        raise InputError(
            f"{quoted(cells.filter(thousands)[0])} in column {quoted(cells.name)} is ambiguous: "
            "write numbers with a decimal point and without thousands separators"
        )
    numbers = cells.to_frame("cell").select(_as_number(pl.col("cell"), cells.dtype)).to_series()
    return 2 * numbers.count() > cells.count()


def _spread(table: Table, name: str) -> dict[str, pl.Expr]:
    """A column of number lists as one column for each place in them."""
    kind = table.rows.collect_schema()[name]
    assert isinstance(kind, pl.List | pl.Array)
    if not kind.inner.is_numeric():
        return {}
    lists = pl.col(name).arr.to_list() if isinstance(kind, pl.Array) else pl.col(name)
    width = table.rows.select(lists.list.len().max()).collect().item() or 0
    return {
        f"{name}[{place}]": lists.list.get(place, null_on_oob=True).cast(pl.Float32)
        for place in range(width)
    }
