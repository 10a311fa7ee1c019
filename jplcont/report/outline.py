"""The order and titles of the results, which the page and the table files share."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from jplcont.report.contents import Contents, Scores
from jplcont.report.score_tables import challenge_tables, side_by_side, tables_of
from jplcont.report.table import Table
from jplcont.report.wording import GENERATED, PROTOCOLS, skipped


@dataclass(frozen=True)
class Part:
    """A test's main scores, one of its views, or its challenge groups."""

    title: str
    tests: dict[str, Scores]  # by challenge group, or else one under ""
    tables: list[Table]
    note: str = ""


@dataclass(frozen=True)
class Section:
    command: str  # the one that scored it
    title: str
    scores: Scores
    parts: list[Part]


@dataclass(frozen=True)
class Outline:
    warning: str
    protocols: dict[str, str]  # the definitions of those in use
    table_one: Table | None
    sections: list[Section]

    def titled_tables(self) -> Iterator[tuple[str, Table]]:
        """Every table, under a title that needs no heading above it."""
        if self.table_one:
            yield self.table_one.title, self.table_one
        for section in self.sections:
            for part in section.parts:
                place = ", ".join(filter(None, [section.title, part.title]))
                for table in part.tables:
                    caption = f"{table.caption} {part.note}".rstrip()
                    yield f"{place}: {table.title}", replace(table, caption=caption)


def outline_of(contents: Contents) -> Outline:
    sections = [_section("run", "This run", contents.run)] if contents.run else []
    for protocol, scores in contents.table.items():
        sections.append(_section("table", f"Table 1 under {protocol}", scores))
    used = {s.scores["protocol"] for s in sections} | {c.protocol for c in contents.curves}
    if any("test" in section.scores for section in sections):
        used.add("own test")
    if sections and all("test" in section.scores for section in sections):
        used.discard("leave_one_out")
    return Outline(
        warning=GENERATED if contents.generated else "",
        protocols={name: definition for name, definition in PROTOCOLS.items() if name in used},
        table_one=side_by_side(contents.table) if contents.table else None,
        sections=sections,
    )


def _section(command: str, title: str, scores: Scores) -> Section:
    title = f"{title} (own test)" if "test" in scores else title
    inherited = {key: scores[key] for key in ("protocol", "seeds", "baseline") if key in scores}
    main = "cold targets in the full catalogue" if scores["protocol"] == "cold" else ""
    views = {name: inherited | view for name, view in scores.get("views", {}).items()}
    parts = [Part(main, {"": scores}, list(tables_of(scores)))]
    for name, view in views.items():
        first, *others = tables_of(view)
        parts.append(Part(name, {"": view}, [first, *(replace(t, folded=True) for t in others)]))
    if groups := {name: inherited | group for name, group in scores.get("challenge", {}).items()}:
        tables = list(challenge_tables(scores["protocol"], groups))
        parts.append(Part("challenge metrics", groups, tables, " ".join(skipped(groups))))
    return Section(command, title, scores, parts)
