"""Rows and named columns, from whichever format."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from jplcont.errors import InputError


@dataclass(frozen=True)
class Table:
    rows: pl.LazyFrame  # lazy, so that unused columns of a large file are never held
    first_row: int = 1  # the number of the first row as the user's editor shows it
    overflow: str | None = None  # a column past the header's last, which must stay empty

    @property
    def names(self) -> list[str]:
        return [name for name in self.rows.collect_schema().names() if name != self.overflow]

    def select(self, columns: Mapping[str, pl.Expr]) -> pl.DataFrame:
        """The given columns and `row`, each row's number."""
        extra = as_text(pl.col(self.overflow)).is_not_null() if self.overflow else pl.lit(False)
        frame = self.rows.select(**columns, overflows=extra).collect()
        frame = frame.with_row_index("row", self.first_row)
        if frame["overflows"].any():
            raise InputError(
                f"row {frame.filter('overflows')['row'][0]} has more cells than the header; "
                "put quotes round a cell that holds the separator"
            )
        return frame.drop("overflows")


def as_text(column: pl.Expr) -> pl.Expr:
    """Without surrounding space, and null where blank."""
    text = column.cast(pl.String).str.strip_chars()
    return pl.when(text != "").then(text)


def distinct_names(names: list[str]) -> list[str]:
    """Blank and repeated names become "column N", as do those polars would take for patterns."""
    seen: dict[str, None] = {}
    for place, name in enumerate(names, 1):
        is_usable = name not in ("", "*") and name not in seen and not name.startswith("^")
        name = name if is_usable else f"column {place}"
        while name in seen:
            name += "'"
        seen[name] = None
    return list(seen)
