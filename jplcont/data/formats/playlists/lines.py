"""Text without a header: one playlist a line, or `user item` pairs."""

import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl

from jplcont.data.formats.assemble import from_entries, joined
from jplcont.data.formats.files import InputFile
from jplcont.data.formats.problems import NoPlaylists, quoted
from jplcont.data.formats.tables.entries import table_playlists
from jplcont.data.formats.tables.table import Table
from jplcont.data.formats.text import first_lines, line_blocks
from jplcont.data.playlists import Playlists
from jplcont.errors import InputError

suffixes = frozenset({".txt"})
_COMMENT = r"^\s*#(?:\s|#|$)"
_SPACES = ["\t", "\v", "\f", "\N{NO-BREAK SPACE}", "\N{IDEOGRAPHIC SPACE}"]
_TIMESTAMP = re.compile(r"\d{9,13}(\.\d+)?|\d{4}-\d\d-\d\d.*")
_ARTIST_AND_TITLE = re.compile(r"\S [-\N{EN DASH}] \S")
_ENOUGH_LINES = 6


def read(file: InputFile) -> Playlists:
    text = file.utf8
    sample = [line for line in first_lines(text) if line.strip() and not re.match(_COMMENT, line)]
    if 2 * sum(bool(_ARTIST_AND_TITLE.search(line)) for line in sample) > len(sample):
        return _artists_and_titles(text, file.name)
    marks = [mark for mark in ",;|" if 2 * sum(mark in line for line in sample) > len(sample)]
    if all("::" in line for line in sample):
        marks.append("::")
    separator = marks[0] if marks and not _holds_ids(sample, marks[0]) else " "
    _refuse_tables([_fields(line, separator) for line in sample], separator)

    if any(np.any(lengths != 2) for _, lengths in _field_blocks(text, separator)):
        parts = _field_blocks(text, separator)
        return joined(from_entries(ids.to_frame("track_id"), lengths) for ids, lengths in parts)
    pairs = [
        pl.DataFrame({"user": fields.gather_every(2), "item": fields.gather_every(2, 1)})
        for fields, _ in _field_blocks(text, separator)
    ]
    if not any(block.height for block in pairs):
        raise NoPlaylists("the file is empty apart from comments")
    return table_playlists(Table(pl.concat(pairs).lazy()), {}, file.name)


def _holds_ids(sample: list[str], mark: str) -> bool:
    """Whether the mark is only a character of some ids, between which there are spaces."""
    words = [word for line in sample for word in line.split()]
    return 4 * sum(mark in word for word in words) < len(words)


def _fields(line: str, separator: str) -> list[str]:
    fields = line.split(None if separator == " " else separator)
    return [field.strip() for field in fields if field.strip()]


def _lines(text: bytes) -> pl.Series:
    lines = pl.Series([text]).cast(pl.String).str.split("\n").explode()
    return lines.filter(~lines.str.contains(_COMMENT))


def _field_blocks(text: bytes, separator: str) -> Iterator[tuple[pl.Series, np.ndarray]]:
    """Block by block: all fields, and how many each line that has any holds."""
    for block in line_blocks(text):
        lines = _lines(text[block]).str.replace_many(_SPACES, [" "] * len(_SPACES))
        split = lines.str.strip_chars().str.split(separator)
        fields = split.explode().alias("field")
        if separator != " ":
            fields = fields.str.strip_chars(' "')
        filled = (fields != "").fill_null(False)
        widths = np.maximum(split.list.len().to_numpy().astype(np.int64), 1)
        lengths = np.add.reduceat(filled.to_numpy(), np.cumsum(widths) - widths, dtype=np.int64)
        yield fields.filter(filled), lengths[lengths > 0]


def _artists_and_titles(text: bytes, file_name: str) -> Playlists:
    lines = _lines(text).str.replace(" \N{EN DASH} ", " - ", literal=True).str.strip_chars()
    ids = lines.filter(lines.str.contains(" - ", literal=True)).str.normalize("NFC")
    skipped = {'a line that is not "artist - title"': int((lines != "").sum()) - len(ids)}
    entries = ids.str.extract_groups("^(?P<artist>.*?) - (?P<title>.*)$").struct.unnest()
    entries = entries.with_columns(track_id=ids)
    return from_entries(entries, np.array([len(ids)]), [file_name], skipped)


def _refuse_tables(rows: list[list[str]], separator: str) -> None:
    """Any text can be read as playlists, so look for signs that this is something else."""
    if len(rows) < 2 or not all(rows):
        return
    first, rest = rows[0], rows[1:]
    widths = [len(row) for row in rest]
    width = max(set(widths), key=widths.count)
    regular = [row for row in rest if len(row) == width]
    has_digit = re.compile(r"\d").search
    is_wordy = not any(map(has_digit, first))
    if is_wordy and len(rest) > 1 and all(has_digit(field) for row in rest for field in row):
        raise InputError(
            f"the first line, {quoted(separator.join(first))}, looks like a title or a header "
            "with no known track column; remove it, or pass --columns.playlist and --columns.track"
        )
    if width < 2 or len(regular) < 0.9 * len(rest):
        return
    runs = sum(above[0] == below[0] for above, below in pairwise(regular))
    is_grouped = len(regular) >= _ENOUGH_LINES and len(regular) / 2 <= runs < len(regular) - 1
    if width == 2:
        odd = next((row for row in rows if len(row) != 2), None)
        if odd and is_grouped:
            line = quoted(separator.join(odd))
            raise InputError(f"looks like `user item` pairs, but {line} has not two fields")
        return
    stamped = [all(_TIMESTAMP.fullmatch(row[at]) for row in regular) for at in range(min(width, 5))]
    is_csv = separator != " " and len(regular) >= _ENOUGH_LINES and is_wordy
    if is_csv or (width <= 5 and (is_grouped or (any(stamped[2:]) and not stamped[0]))):
        raise InputError(
            "looks like a table with no known track column; add a header, or give column names or "
            "numbers, as in --columns.playlist=1 --columns.track=2 --columns.order=3"
        )
