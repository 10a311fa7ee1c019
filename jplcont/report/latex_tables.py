"""The tables in LaTeX, to be \\input into a document that loads booktabs."""

from collections.abc import Iterable, Iterator

from jplcont.report.outline import Outline
from jplcont.report.table import Cell, Table
from jplcont.report.wording import MISSING, printable

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After the \\ that ends a row, a bare [ or * would be read as its option.
    | {character: f"{{{character}}}" for character in "[*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        MISSING: "--",
    }
)
_PREAMBLE = r"""% Needs \usepackage{booktabs}. With graphicx too, wide tables shrink to the line.
\providecommand{\fittoline}[1]{\sbox0{#1}%
  \ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi
  \usebox0}"""


def as_latex(outline: Outline) -> str:
    lines = [_PREAMBLE, *(f"% {name}: {text}" for name, text in outline.protocols.items())]
    for number, (title, table) in enumerate(outline.titled_tables(), 1):
        lines += ["", *_float(f"{title}. {table.caption} {outline.warning}".rstrip(), table)]
        if number % 16 == 0:  # LaTeX can hold back only so many floats.
            lines.append(r"\clearpage")
    return "\n".join(lines) + "\n"


def _float(caption: str, table: Table) -> Iterator[str]:
    yield r"\begin{table}[htbp]"
    yield rf"\caption{{{_escape(caption)}}}"
    yield r"\smallskip\centering\footnotesize\setlength{\tabcolsep}{4pt}"
    yield rf"\fittoline{{\begin{{tabular}}{{l{'r' * len(table.columns)}}}"
    yield r"\toprule"
    yield from _headings(table)
    yield r"\midrule"
    for row in table.rows:
        if row.ruled:
            yield r"\midrule"
        yield _line([_escape(row.system), *map(_cell, row.cells)])
        if any(cell.interval for cell in row.cells):
            yield _line(["", *(rf"{{\tiny {_signed(cell.interval)}}}" for cell in row.cells)])
    yield r"\bottomrule"
    yield r"\end{tabular}}"
    yield r"\end{table}"


def _headings(table: Table) -> Iterator[str]:
    groups = table.groups
    for texts in ([group.heading for group in groups], [group.note for group in groups]):
        if any(texts):
            spans = zip(groups, map(_escape, texts), strict=True)
            yield _line(["", *(rf"\multicolumn{{{g.span}}}{{c}}{{{text}}}" for g, text in spans)])
    first = 2
    for group in groups:
        yield rf"\cmidrule(lr){{{first}-{first + group.span - 1}}}"
        first += group.span
    yield _line(["system", *(_escape(column.heading) for column in table.columns)])


def _line(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _cell(cell: Cell) -> str:
    return rf"\textbf{{{_signed(cell.text)}}}" if cell.bold else _signed(cell.text)


def _signed(numbers: str) -> str:
    return r"$-$".join(map(_escape, numbers.split("-")))


def _escape(text: str) -> str:
    return printable(text).translate(_ESCAPES)
