"""Scores by K, convergence, and the lengths of predicted vectors."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter

from jplcont.report import drawing
from jplcont.report.columns import systems_of
from jplcont.report.contents import Curve, Norms, Scores
from jplcont.report.score_tables import cutoffs_of
from jplcont.report.table import kind_and_init
from jplcont.report.wording import metric_name

_ENCODERS = {"cnn": "CNN", "dilated_cnn": "Dilated CNN", "features": "Feature network"}
# They come first, so that each has the same colour in every figure.
_INITS = ("scratch", "word2vec", "word2vec + cnn", "word2vec + dilated_cnn")
_DASHES = ("-", "--", "-.", (0, (5, 1, 1, 1, 1, 1)))  # Dots alone are the baseline's.


def by_cutoff(figure: Figure, scores: Scores) -> None:
    styles = _line_styles(scores)
    families = cutoffs_of(scores)
    lines = {}
    panels = drawing.panels(figure, 1, len(families), 3.5)
    for axes, (family, cutoffs) in zip(panels, families.items(), strict=True):
        for name, (colour, dashes) in styles.items():
            metrics = scores["systems"][name]
            values = np.array([metrics.get(f"{family}@{k}") for k in cutoffs], float)
            (lines[name],) = axes.plot(cutoffs, values, color=colour, ls=dashes, marker="o")
        axes.set(title=f"{metric_name(family)}@K", xlabel="K", xscale="log", ylim=(0, None))
        axes.set_xticks(cutoffs, map(str, cutoffs))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.locator_params("y", nbins=5)
    drawing.legend(figure, lines)


def _line_styles(scores: Scores) -> dict[str, tuple[str, Any]]:
    """In Table 1, colour shows the initialisation and dashes the model."""
    names, baseline = systems_of(scores), scores.get("baseline")
    models = {name: kind_and_init(name) for name in names if all(kind_and_init(name))}
    if models:  # The other baselines would hide them, and are in the tables.
        kinds, inits = zip(*models.values(), strict=True)
        colours = drawing.colours_of([*_INITS, *inits])
        dashes = dict(zip(dict.fromkeys(kinds), cycle(_DASHES)))
        styles = {name: (colours[init], dashes[kind]) for name, (kind, init) in models.items()}
    else:
        colours = drawing.colours_of(name for name in names if name != baseline)
        styles = {name: (colour, "-") for name, colour in colours.items()}
    return styles | {name: (drawing.INK, ":") for name in names if name == baseline}


def convergence(figure: Figure, curves: list[Curve]) -> None:
    """A row for each model and a column for each protocol."""
    kinds = list(dict.fromkeys(curve.kind for curve in curves))
    protocols = list(dict.fromkeys(curve.protocol for curve in curves))
    places = [(kind, protocol) for kind in kinds for protocol in protocols]
    shape = (len(kinds), len(protocols)) if len(protocols) > 1 else (1, len(kinds))
    colours = drawing.colours_of([*_INITS, *(curve.init for curve in curves)])
    lines = {}
    for axes, place in zip(drawing.panels(figure, *shape, 3.0), places, strict=True):
        shown = [curve for curve in curves if (curve.kind, curve.protocol) == place]
        for curve in shown:
            marker = "o" if len(curve.steps) < 15 else ""  # A line would not show a single point.
            (lines[curve.init],) = axes.plot(
                curve.steps, curve.scores, color=colours[curve.init], marker=marker, alpha=0.85
            )
        axes.set(title=" under ".join(place), xlabel="step", ylabel="validation NDCG@10")
        axes.set(xlim=(0, None), ylim=(0, None), visible=bool(shown))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.locator_params("y", nbins=5)
    drawing.legend(figure, lines)


def lengths(figure: Figure, encoders: list[Norms]) -> None:
    """The targets all have one length, so a line stands for them."""
    histogram, cloud = drawing.panels(figure, 1, 2, 3.4, sharex=True)
    drawn = np.concatenate([[0], *(np.append(each.true, each.predicted) for each in encoders)])
    edges = np.linspace(0, 1.05 * drawn[np.isfinite(drawn)].max() or 1, 43).tolist()
    colours = drawing.colours_of(norms.encoder for norms in encoders)
    handles = {}
    for norms in encoders:
        colour, tracks = colours[norms.encoder], len(norms.predicted)
        name = f"{_ENCODERS.get(norms.encoder, norms.encoder)}, {tracks:,} tracks"
        counts, _ = np.histogram(norms.predicted, edges)
        handles[name] = histogram.stairs(counts, edges, fill=True, color=colour, alpha=0.5, lw=0)
        drawing.scatter(cloud, np.column_stack([norms.predicted, norms.cosines]), colour, alpha=0.5)
    true = float(np.concatenate([norms.true for norms in encoders]).mean())
    line, _ = [axes.axvline(true, color=drawing.INK, ls=":") for axes in (histogram, cloud)]
    histogram.set(title="Predicted and true lengths", xlabel="predicted length", ylabel="tracks")
    histogram.locator_params("y", integer=True, nbins=5)
    cloud.set(title="Direction and length", xlabel="predicted length", ylabel="cosine with target")
    drawing.legend(figure, {**handles, f"true length, {true:.2f}": line})
