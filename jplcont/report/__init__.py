"""A workdir's results as one HTML page, and its tables as Markdown, CSV and LaTeX."""

from pathlib import Path

from jplcont.errors import InputError
from jplcont.report.contents import Contents
from jplcont.report.csv_tables import as_csv
from jplcont.report.latex_tables import as_latex
from jplcont.report.markdown_tables import as_markdown
from jplcont.report.outline import outline_of
from jplcont.system.files import write_atomically


def write_report(contents: Contents, folder: Path) -> Path:
    """Writes report.html and tables.md, .csv and .tex into `folder`. Returns the page's path."""
    from jplcont.report.page import as_html  # Loads matplotlib and Jinja.

    outline = outline_of(contents)
    files = {
        "tables.md": as_markdown(outline),
        "tables.csv": as_csv(outline),
        "tables.tex": as_latex(outline),
        "report.html": as_html(contents, outline),
    }
    for name, text in files.items():
        try:
            write_atomically(folder / name, text)
        except OSError as error:
            raise InputError(f"{folder / name}: cannot be written ({error.strerror})") from error
    return folder / "report.html"
