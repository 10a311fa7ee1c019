"""Lists and data frames as files, so that one reader serves Python and the command line."""

import io
from collections.abc import Iterable, Mapping
from numbers import Real
from types import NoneType
from typing import Any

import msgspec
import numpy as np
import polars as pl

from jplcont.data.formats.problems import blaming
from jplcont.data.formats.tables.columns import usual_roles
from jplcont.errors import InputError


def as_file(name: str, given: Any) -> tuple[str, bytes]:
    """A file's name and content. `name` is that of the argument."""
    if isinstance(given, pl.LazyFrame):
        given = given.collect()
    if hasattr(given, "columns") and hasattr(given, "index"):  # pandas, which need not be installed
        given = _from_pandas(given)
    if isinstance(given, pl.DataFrame):
        parquet = io.BytesIO()
        with blaming(name):
            _without_row_counter(given).write_parquet(parquet)
        return f"{name}.parquet", parquet.getvalue()
    if name not in ("playlists", "test"):
        raise InputError(f"{name} must be a path or a data frame, not a {type(given).__name__}")
    lines = (msgspec.json.encode({"tracks": ids_in(one, name)}) for one in _listed(given, name))
    return f"{name}.jsonl", b"\n".join(lines)


def _listed(items: Any, name: str) -> list[Any]:
    if isinstance(items, str | bytes | Mapping | set) or not isinstance(items, Iterable):
        raise InputError(f"{name}: a {type(items).__name__} stands where a list should")
    return items.tolist() if hasattr(items, "tolist") else list(items)


def ids_in(tracks: Any, name: str) -> list[str]:
    """A number stands for its digits, also where a data frame has made a float of it."""
    return [one if type(one) is str else id_of(one, name) for one in _listed(tracks, name)]


def id_of(value: Any, name: str) -> str:
    """
    >>> id_of(7.0, "playlists"), id_of("007", "playlists")
    ('7', '007')
    """
    value = getattr(value, "track_id", value)
    if isinstance(value, str):
        return str(value)
    if isinstance(value, Real) and value % 1 == 0:
        return str(int(value))  # type: ignore[call-overload]
    raise InputError(f"{name}: an id is text or a whole number, unlike {value!r}")


def _without_row_counter(frame: pl.DataFrame) -> pl.DataFrame:
    """`reset_index` adds an "index", which the reader would take for the order of the plays."""
    timed = {"time", "maybe_time"} & usual_roles(frame.columns).keys()
    counts_rows = "index" in frame.columns and frame["index"].is_unique().all()
    return frame.drop("index") if timed and counts_rows else frame


def _from_pandas(frame: Any) -> pl.DataFrame:
    """polars' own conversion would need pyarrow."""
    if frame.index.dtype.kind == "M" and frame.index.name is None:
        frame = frame.rename_axis("timestamp")
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    return pl.DataFrame({str(name): _series(column) for name, column in frame.items()})


def _series(column: Any) -> pl.Series:
    if column.dtype.kind == "M":  # polars has no unit of seconds
        return pl.Series(column.to_numpy("datetime64[us]"))
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    if column.dtype.name == "category" or column.dtype.kind in "iuf":  # each value only once
        codes, distinct = column.factorize()
        return _series(distinct.astype(object)).gather(pl.Series(codes).replace(-1, None))
    values = column.astype(object).where(column.notna(), None).tolist()
    if set(map(type, values)) <= {str, NoneType}:
        return pl.Series(values, dtype=pl.String)
    values = list(map(_plain, values))
    if all(isinstance(one, list | NoneType) for one in values):
        return _lists(values)
    return pl.Series([None if one is None else str(one) for one in values], dtype=pl.String)


def _plain(cell: Any) -> Any:
    if isinstance(cell, np.ndarray | list | tuple):
        return [_plain(one) for one in cell]
    if isinstance(cell, Real) and not isinstance(cell, bool):
        return int(cell) if cell % 1 == 0 else float(cell)  # type: ignore[call-overload]
    return cell if cell is None else str(cell)


def _lists(cells: list[Any]) -> pl.Series:
    """Of track ids, or of features. polars would take the type of them all from the first."""
    kinds = {type(one) for cell in cells for one in cell or []} - {NoneType}
    if kinds <= {int, float}:
        return pl.Series(
            cells, dtype=pl.List(pl.Float64 if float in kinds else pl.Int64), strict=False
        )
    return pl.Series([cell and list(map(str, cell)) for cell in cells], dtype=pl.List(pl.String))
