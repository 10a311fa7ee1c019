"""Parquet: a table of playlist entries, or of playlists with their lists of tracks."""

import io

import polars as pl

from jplcont.data.formats.files import InputFile
from jplcont.data.formats.tables.entries import table_playlists
from jplcont.data.formats.tables.table import Table, distinct_names
from jplcont.data.playlists import Playlists

suffixes = frozenset({".parquet", ".pq"})
_MAGIC = b"PAR1"


def read(file: InputFile) -> Playlists | None:
    table = table_in(file)
    return table_playlists(table, file.flags, file.name) if table else None


def table_in(file: InputFile) -> Table | None:
    data = file.data
    if not (data.startswith(_MAGIC) and (data.endswith(_MAGIC) or file.suffix == ".parquet")):
        return None
    rows = pl.scan_parquet(io.BytesIO(data))
    names = rows.collect_schema().names()
    return Table(rows.rename(dict(zip(names, distinct_names(names), strict=True))))
