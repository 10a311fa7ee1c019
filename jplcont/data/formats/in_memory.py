"""Lists and data frames as files, so that one reader serves Python and the command line."""

import io
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import msgspec
import polars as pl

from jplcont.data.formats.problems import blaming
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
            given.write_parquet(parquet)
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


def _from_pandas(frame: Any) -> pl.DataFrame:
    """polars' own conversion would need pyarrow."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = {}
    for name, column in (frame.reset_index(named) if named else frame).items():
        values = column.to_numpy()
        if values.dtype.kind == "M":
            values = values.astype("datetime64[us]")  # polars has no unit of seconds
        elif values.dtype.kind not in "biuf":
            values = column.astype(object).where(column.notna(), None).tolist()
        columns[str(name)] = pl.Series(values, strict=False, nan_to_null=True)
    return pl.DataFrame(columns)
