import csv
import re
import shutil
import subprocess

import pytest

from jplcont.report.csv_tables import as_csv
from jplcont.report.latex_tables import as_latex
from jplcont.report.markdown_tables import as_markdown
from jplcont.report.outline import outline_of
from tests.report.samples import AWKWARD, challenge_group, contents, old_scores, scores

MODELS = {"sasrec, scratch": 0.2, "sasrec, word2vec": 0.6, "rules": 0.4}


@pytest.fixture(scope="module")
def outline():
    run = scores("challenge", {AWKWARD: 0.1, "[x]": 0.2, "rules": 0.4})
    run["challenge"] = {
        "title only": {"skipped": "no titles"},
        "all groups": challenge_group({"sasrec": 4.0, "rules": 8.0}),
    }
    cold = scores("cold", {"sasrec, word2vec + cnn": 0.1, "rules": 0.0})
    cold["views"] = {"warm targets": scores("cold", MODELS)}
    del cold["views"]["warm targets"]["protocol"]
    table = {"paper": scores("paper", MODELS), "cold": cold}
    return outline_of(contents(run=run, table=table, generated=True))


def records(outline, **wanted):
    rows = csv.DictReader(as_csv(outline).splitlines())
    return [row for row in rows if wanted.items() <= row.items()]


def test_table_one_lines_systems_up_across_protocols(outline):
    table = outline.table_one
    assert [group.heading for group in table.groups] == ["paper", "cold"]
    assert table.groups[0].note == "200 queries, a sample of 5,000"
    hit_rates = {row.system: [cell.text for cell in row.cells[1::3]] for row in table.rows}
    assert list(hit_rates.items()) == [
        ("sasrec, scratch", ["0.1000", "\N{EN DASH}"]),
        ("sasrec, word2vec", ["0.3000", "\N{EN DASH}"]),
        ("sasrec, word2vec + cnn", ["\N{EN DASH}", "0.0500"]),
        ("rules", ["0.2000", "0.0000"]),
    ]
    assert [row.system for row in table.rows if row.cells[1].bold] == ["sasrec, word2vec"]


def test_the_fewest_clicks_are_best(outline):
    table = dict(outline.titled_tables())["This run, challenge metrics: Clicks by seed group"]
    assert table.columns[0].cells == [
        ("4.00", "[3.60, 4.40]", True),
        ("8.00", "[7.20, 8.80]", False),
    ]
    assert "Skipped title only: no titles." in table.caption


def test_csv_has_every_metric_with_its_comparison(outline):
    place = {"protocol": "paper", "system": "sasrec, scratch", "group": "", "seed": ""}
    assert len(records(outline, **place)) == 3 * 6 + 1
    (row,) = records(outline, **place, metric="hr@10")
    fields = ("value", "low", "high", "difference", "difference_low", "difference_high", "p")
    expected = [0.1, 0.09, 0.11, -0.1, -0.11, -0.09, 0.0004]
    assert [float(row[field]) for field in fields] == pytest.approx(expected)
    assert (row["baseline"], row["queries"], row["generated"]) == ("rules", "200", "True")


def test_csv_has_views_seeds_bands_and_groups(outline):
    def values(**wanted):
        return [row["value"] for row in records(outline, system="rules", **wanted)]

    assert values(view="warm targets", protocol="cold", metric="hr@10", seed="3") == ["0.1"]
    assert values(source="run", group="1-4 plays", queries="70") == ["0.0123", "0.0234"]
    assert values(source="run", group="5-19 plays") == ["", ""]
    assert values(group="all groups", metric="clicks") == ["8.0"]


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", " =1"])
def test_csv_text_is_no_formula(name):
    outline = outline_of(contents(run=old_scores("cut", {name: 0.5})))
    assert {row["system"] for row in records(outline)} == {f"'{name}"}


def test_markdown_keeps_names_in_their_cell(outline):
    markdown = as_markdown(outline)
    assert r"| =\<script\>x\</script\> \$\\bad\$ \| \*a\* \_b\_ \[c\](d) \&" in markdown
    for table in re.findall(r"(?:^\|.*\n)+", markdown, re.MULTILINE):
        assert len({len(re.findall(r"(?<!\\)\|", line)) for line in table.splitlines()}) == 1
    assert "generated" in markdown


def test_latex_escapes_names(outline):
    latex = as_latex(outline)
    assert r"\$\textbackslash{}bad\$ \textbar{} {*}a{*} \_b\_ {[}c](d) \& 5\% \#1 \{" in latex
    assert "$-$0.1000" in latex
    assert latex.isascii()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(outline, tmp_path):
    (tmp_path / "tables.tex").write_text(as_latex(outline))
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{tables}\end{document}"
    )
    command = ["pdflatex", "-draftmode", "-halt-on-error", "-interaction=nonstopmode", "paper"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
