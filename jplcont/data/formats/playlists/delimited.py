"""CSV, TSV and the like: finds the separator and the header, and parses the rest as text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Mapping
from statistics import median_high
from typing import NamedTuple

import polars as pl

from jplcont.data.formats import limits
from jplcont.data.formats.continuations import CSV_COLUMNS, as_written
from jplcont.data.formats.files import InputFile
from jplcont.data.formats.playlists import parquet
from jplcont.data.formats.tables.columns import NONE, TIME, key_of, usual_roles
from jplcont.data.formats.tables.entries import table_playlists
from jplcont.data.formats.tables.table import Table, distinct_names
from jplcont.data.formats.text import check_line_lengths, first_lines
from jplcont.data.playlists import Playlists
from jplcont.errors import InputError

suffixes = frozenset({".csv", ".tsv"})
_SEPARATORS = ",;\t| "
_SPOTIFY_CELL = re.compile(r"spotify:|https?://")


class Header(NamedTuple):
    recognised: int  # how many of its names are known
    is_separated: bool
    regularity: int  # how many cells lie in rows of the commonest width
    separator: str
    line: int
    cells: list[str]


def read(file: InputFile) -> Playlists | None:
    text, flags = file.utf8, file.flags
    header = _find_header(text, flags)
    is_named_table = file.suffix in suffixes | parquet.suffixes or "track" in flags
    is_exportify = header.is_separated and b"spotify:artist:" in text[:10_000]
    if not (is_named_table or header.recognised or is_exportify):
        return None
    return table_playlists(_parsed(text, header, flags), flags, file.name)


def table_in(file: InputFile) -> Table:
    return _parsed(file.utf8, _find_header(file.utf8, {}), {})


def _find_header(text: bytes, flags: Mapping[str, str]) -> Header:
    check_line_lengths(text)
    lines = first_lines(text)
    declared = re.fullmatch(r'"?sep=(.)"?[,;\s]*', lines[0], re.IGNORECASE)
    if declared:
        lines[0] = ""
    named = (name for flag, name in flags.items() if flag != TIME)
    wanted = {key_of(name) for name in named if not name.isdecimal()} - {NONE}
    separators = declared[1] if declared else _SEPARATORS
    headers = [_header_under(separator, lines, wanted) for separator in separators]
    # Spaces also occur inside names and titles, so they are the last resort.
    return max(headers, key=lambda one: (one.is_separated, one.recognised, one.regularity))


def _header_under(separator: str, lines: list[str], wanted: set[str]) -> Header:
    most = csv.field_size_limit()
    rows = [
        ([] if line.startswith("# ") else line.split())  # a comment
        if separator == " "
        else next(csv.reader([line[:most]], delimiter=separator, skipinitialspace=True), [])
        for line in lines
    ]
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    width, count = (Counter(len(row) for row in rows if row).most_common(1) or [(1, 0)])[0]
    usual = median_high([cells for cells in filled if cells] or [0])

    def recognised(line: int) -> int:
        if 2 * filled[line] < usual or (filled[line] == 1 < usual):
            return 0
        roles = usual_roles(rows[line])
        known = len(roles) + sum(key_of(cell) in wanted for cell in rows[line])
        # One known word among many is a coincidence, unless it heads a full row.
        return known if known > 1 or filled[line] >= usual else 0

    candidates = range(min(len(rows), 30))
    line = max(candidates, key=recognised)
    if not recognised(line):
        line = next((line for line in candidates if filled[line] >= usual), 0)
    is_separated = separator != " " and width > 1 and len(rows[line]) > 1
    regularity = count * (width > 1)
    return Header(recognised(line), is_separated, regularity, separator, line, rows[line])


def _parsed(text: bytes, header: Header, flags: Mapping[str, str]) -> Table:
    cells = [cell.strip() for cell in header.cells]
    if len(cells) > limits.MAX_COLUMNS:
        raise InputError(f"has {len(cells):,} columns; the limit is {limits.MAX_COLUMNS:,}")
    by_number = flags.get("track", "").isdecimal() and any(re.search(r"\d", c) for c in cells)
    is_data = not header.recognised and (by_number or any(map(_SPOTIFY_CELL.match, cells)))
    skipped = header.line + (not is_data)
    start = 0
    for _ in range(skipped):
        start = text.find(b"\n", start) + 1 or len(text)
    body, separator = text[start:], header.separator
    if separator == " ":
        body = re.sub(rb"(?m)^ +|(?<= ) +", b"", body.replace(b"\t", b" "))

    quote = '"' if b'"' in body else None
    if quote and not _is_well_quoted(body, separator):
        if separator == "\t":  # most programs write TSV without quoting: 12" Mix
            quote = None
        else:
            body = _requoted(body, separator, skipped)
    names = distinct_names([""] * (len(cells) + 1) if is_data else [*cells, ""])
    # A header of our own fixes the width, whatever the first row holds.
    stand_in = separator.join(map(str, range(len(names)))).encode() + b"\n"
    rows = pl.scan_csv(
        stand_in + body,
        separator=separator,
        quote_char=quote,
        infer_schema=False,
        truncate_ragged_lines=True,
    )
    renamed = rows.rename({str(place): name for place, name in enumerate(names)})
    if cells == CSV_COLUMNS:
        renamed = renamed.with_columns(as_written(pl.all()))
    return Table(renamed, skipped + 1, overflow=names[-1])


def _is_well_quoted(body: bytes, separator: str) -> bool:
    edge = re.escape(separator) + r"\n"
    pattern = rf'(?:[^"]*+(?<![^{edge}])(?:"[^"]*+")++(?![^{edge}]))*+[^"]*+'
    return re.fullmatch(pattern.encode(), body) is not None


def _requoted(body: bytes, separator: str, lines_above: int) -> bytes:
    """polars needs strict quoting; `csv` also takes spaces round quotes and quotes in a word."""
    strict = io.StringIO()
    writer = csv.writer(strict, delimiter=separator, lineterminator="\n")
    lines = io.TextIOWrapper(io.BytesIO(body), encoding="utf-8")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 0
    for row in reader:
        spans_lines = reader.line_num > line + 1
        if spans_lines and any("\n" in cell and separator in cell for cell in row):
            raise InputError(f"line {lines_above + line + 1} opens a quote that is not closed")
        writer.writerow(row)
        line = reader.line_num
    return strict.getvalue().encode()
