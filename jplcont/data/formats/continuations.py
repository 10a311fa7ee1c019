"""The marks in the CSV and M3U files that jplcont writes, which their readers must undo."""

import polars as pl

CSV_COLUMNS = ["playlist", "rank", "track_id", "title", "artist", "score", "reason"]
ID_DIRECTIVE = "#JPLCONT-ID"  # names the track of the M3U entry below, if its path does not

# Apostrophes that a cell already starts with count too, so that adding one can be undone.
_FORMULA = r"('*[=+\-@\t\r])"


def kept_as_text(cells: pl.Expr) -> pl.Expr:
    """With an apostrophe before what a spreadsheet would run as a formula."""
    return cells.str.replace(f"^{_FORMULA}", "'${1}")


def as_written(cells: pl.Expr) -> pl.Expr:
    return cells.str.replace(f"^'{_FORMULA}", "${1}")
