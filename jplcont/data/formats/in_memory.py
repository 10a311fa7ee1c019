"""Lists and data frames as files, so that one reader serves Python and the command line."""

import io
import math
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


def as_file(
    name: str, given: Any, columns: Mapping[str, str | None] | None = None
) -> tuple[str, bytes]:
    """A file's name and content. `name` is that of the argument, and `columns` the settings."""
    if isinstance(given, pl.LazyFrame):
        given = given.collect()
    if hasattr(given, "columns") and hasattr(given, "index"):  # pandas, which need not be installed
        given = _from_pandas(given)
    if isinstance(given, pl.DataFrame):
        parquet = io.BytesIO()
        with blaming(name):
            _without_row_counter(given, columns or {}).write_parquet(parquet)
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


def _without_row_counter(frame: pl.DataFrame, columns: Mapping[str, str | None]) -> pl.DataFrame:
    """`reset_index` adds an "index", which the reader would take for the order of the plays.

    A real position starts again in each playlist.
    """
    roles = usual_roles(frame.columns)
    playlist = columns.get("playlist") or roles.get("playlist") or roles.get("user")
    timed = "time" in roles or "maybe_time" in roles
    if (
        not (timed and "index" in frame and playlist in frame.columns)
        or "index" in columns.values()
    ):
        return frame
    counts_rows = frame["index"].is_unique().all() and frame[playlist].n_unique() > 1
    return frame.drop("index") if counts_rows else frame


def _from_pandas(frame: Any) -> pl.DataFrame:
    """polars' own conversion would need pyarrow."""
    ordered = {"position", "time", "maybe_time"} & usual_roles(map(str, frame.columns)).keys()
    if frame.index.dtype.kind == "M" and frame.index.name is None and not ordered:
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
    return pl.Series(_texts(values), dtype=pl.String)


def _plain(cell: Any) -> Any:
    if isinstance(cell, np.ndarray | list | tuple):
        return [_plain(one) for one in cell]
    if isinstance(cell, Real) and not isinstance(cell, bool):
        if cell % 1 == 0:
            return int(cell)  # type: ignore[call-overload]
        return None if math.isnan(cell) else float(cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return cell if isinstance(cell, dict | NoneType) else str(cell)


def _texts(values: Iterable[Any]) -> list[str | None]:
    return [None if value is None else str(value) for value in values]


def _lists(cells: list[Any]) -> pl.Series:
    """Of features, entries or track ids. polars would take the type of them all from the first."""
    kinds = {type(one) for cell in cells for one in cell or []} - {NoneType}
    if float in kinds and kinds <= {int, float}:
        return pl.Series(cells, dtype=pl.List(pl.Float64), strict=False)
    if kinds == {dict}:
        keys = list({key: None for cell in cells for one in cell or [] for key in one or {}})
        records = [cell and [_record(one or {}, keys) for one in cell] for cell in cells]
        return pl.Series(
            records, dtype=pl.List(pl.Struct(dict.fromkeys(map(str, keys or ["none"]), pl.String)))
        )
    numbers = (one for cell in cells for one in cell or [] if one is not None)
    if kinds == {int} and max(map(abs, numbers)) < 2**63:
        return pl.Series(cells, dtype=pl.List(pl.Int64))
    return pl.Series([cell and _texts(cell) for cell in cells], dtype=pl.List(pl.String))


def _record(entry: dict[Any, Any], keys: list[Any]) -> dict[str, str | None]:
    return dict(zip(map(str, keys), _texts(_plain(entry.get(key)) for key in keys), strict=True))
