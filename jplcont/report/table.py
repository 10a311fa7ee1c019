"""A table of formatted text, which each output escapes and lays out in its own way."""

from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple


class Cell(NamedTuple):
    text: str
    interval: str = ""
    bold: bool = False


class Column(NamedTuple):
    group: str  # neighbours with the same group share a heading
    heading: str
    cells: list[Cell]  # one a system
    group_note: str = ""


class Group(NamedTuple):
    heading: str
    note: str
    span: int


class Row(NamedTuple):
    system: str
    cells: list[Cell]
    ruled: bool  # the first of another model, or of the baselines


def kind_and_init(system: str) -> tuple[str, str]:
    """Table 1 names its models "kind, init". Any other system has neither.

    >>> kind_and_init("sasrec, word2vec + cnn"), kind_and_init("popularity")
    (('sasrec', 'word2vec + cnn'), ('', ''))
    """
    kind, comma, init = system.partition(", ")
    return (kind, init) if comma else ("", "")


@dataclass(frozen=True)
class Table:
    title: str
    caption: str
    systems: list[str]
    columns: list[Column]
    folded: bool = False  # for look-up: the page shows it on request

    @property
    def groups(self) -> list[Group]:
        runs = groupby(self.columns, lambda column: (column.group, column.group_note))
        return [Group(heading, note, len(list(run))) for (heading, note), run in runs]

    @property
    def rows(self) -> list[Row]:
        kinds = [kind_and_init(system)[0] for system in self.systems]
        return [
            Row(system, [c.cells[n] for c in self.columns], n > 0 and kinds[n] != kinds[n - 1])
            for n, system in enumerate(self.systems)
        ]
