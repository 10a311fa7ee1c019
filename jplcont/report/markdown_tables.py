"""The tables in GitHub's Markdown."""

import re
from collections.abc import Iterable, Iterator

from jplcont.report.outline import Outline
from jplcont.report.table import Cell, Table
from jplcont.report.wording import printable

# An underscore inside a word is no emphasis, and names such as dilated_cnn stay readable.
_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")


def as_markdown(outline: Outline) -> str:
    blocks = [
        "# Results",
        outline.warning,
        "\n".join(f"- `{name}`: {definition}" for name, definition in outline.protocols.items()),
    ]
    for title, table in outline.titled_tables():
        blocks += [f"## {_escape(title)}", _escape(table.caption), "\n".join(_lines(table))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _lines(table: Table) -> Iterator[str]:
    headings = []
    for column in table.columns:
        note = f" ({column.group_note})" if column.group_note else ""
        headings.append(_escape(f"{column.group} {column.heading}{note}"))
    yield _line(["system", *headings])
    yield _line(["---", *["---:"] * len(headings)])
    for row in table.rows:
        yield _line([_escape(row.system), *map(_cell, row.cells)])


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(cell: Cell) -> str:
    text = f"**{_escape(cell.text)}**" if cell.bold else _escape(cell.text)
    return f"{text} {cell.interval}".rstrip()


def _escape(text: str) -> str:
    return _SYNTAX.sub(r"\\\g<0>", printable(text))
