"""The look of every figure, and the way from a figure to inline SVG."""

import io
import re
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jplcont.report.wording import printable

WIDTH = 11.9  # inches: the page's column
INK = "#1f2933"
GREY = "#c3c9d1"
# Okabe and Ito's, then Tol's: the first six stay apart for colour-blind readers.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    *("#56b4e9", "#882255", "#999933", "#332288", "#8c6d4f"),
)
_VECTOR_POINTS = 300  # More points than this weigh less as an image.
_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",  # Text stays text, so the browser finds a font for any script.
    "text.parse_math": False,  # A$AP Rocky & Ty Dolla $ign
    "figure.constrained_layout.wspace": 0.05,
    "figure.constrained_layout.hspace": 0.06,
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans"],
    "text.color": INK,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titley": 1.0,  # Saves measuring every tick label again.
    "axes.edgecolor": "#9aa5b1",
    "axes.labelcolor": "#52606d",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#eceff2",
    "xtick.color": "#52606d",
    "ytick.color": "#52606d",
    "legend.frameon": False,
    "legend.handlelength": 2.6,  # Long enough to show dashes.
    "lines.linewidth": 1.5,
    "lines.markersize": 3,
}


def svg(name: str, draw: Callable[..., None], *arguments: Any) -> Markup:
    """Draws on a new figure. `name` must be unique in the page: it keeps the SVG's ids apart."""
    style = _STYLE | {"svg.hashsalt": name}
    text = io.StringIO()
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(layout="constrained")
        draw(figure, *arguments)
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(text, format="svg", dpi=180, metadata=metadata)
    element = text.getvalue()[text.getvalue().index("<svg") :]
    # Nothing refers to the groups' ids, which every figure repeats. Matplotlib escapes all text.
    return Markup(re.sub(r'<g id="[^"]*"', "<g", element))


def panels(figure: Figure, rows: int, columns: int, height: float, **sharing: Any) -> list[Axes]:
    figure.set_size_inches(WIDTH, rows * height)
    return list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)


def scatter(axes: Axes, points: np.ndarray, colour: str, chosen: Any = ..., **style: Any) -> Any:
    """The `chosen` of the points, as dots that suit a panel which holds them all."""
    x, y = points[chosen].T
    many = len(points) > _VECTOR_POINTS
    return axes.scatter(x, y, s=9 if many else 22, color=colour, lw=0, rasterized=many, **style)


def colours_of(names: Iterable[str]) -> dict[str, str]:
    return {name: COLOURS[n % len(COLOURS)] for n, name in enumerate(dict.fromkeys(names))}


def legend(figure: Figure, handles: dict[str, Any]) -> None:
    columns = 4 if 6 <= len(handles) <= 8 else min(len(handles), 5)
    labels = [label(name, 32) for name in handles]
    figure.legend(list(handles.values()), labels, loc="outside lower center", ncols=columns)


def label(text: str, length: int) -> str:
    text = printable(text)
    return text if len(text) <= length else f"{text[: length - 1]}\N{HORIZONTAL ELLIPSIS}"
