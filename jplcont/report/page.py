"""The report as one HTML file, with its figures inline."""

from typing import Any

import jinja2
from markupsafe import Markup

from jplcont.report import columns, maps, plots, wording
from jplcont.report.contents import Contents, TrackMap
from jplcont.report.drawing import COLOURS, svg
from jplcont.report.embedding import embed, regions
from jplcont.report.outline import Outline
from jplcont.report.score_tables import HEADLINE_METRICS


def as_html(contents: Contents, outline: Outline) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jplcont.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: wording.printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["commas"] = "{:,}".format
    tracks = contents.track_map
    content = "features" if contents.inputs.get("with_features") else "audio"
    return environment.get_template("page.html").render(
        contents=contents,
        outline=outline,
        wording=wording,
        columns=columns,
        headline_metrics=HEADLINE_METRICS,
        figures=_figures(contents, outline),
        map=_track_map(tracks, content) if tracks and len(tracks.vectors) else None,
    )


def _figures(contents: Contents, outline: Outline) -> dict[str, Markup]:
    figures = {one.title: svg(one.title, plots.by_cutoff, one.scores) for one in outline.sections}
    if curves := [curve for curve in contents.curves if curve.steps]:
        figures["convergence"] = svg("convergence", plots.convergence, curves)
    if widths := [tracks for tracks in contents.width_maps if len(tracks.vectors)]:
        figures["widths"] = svg("widths", maps.widths, widths)
    if encoders := [norms for norms in contents.norms if len(norms.predicted)]:
        figures["lengths"] = svg("lengths", plots.lengths, encoders)
    return figures


def _track_map(tracks: TrackMap, content: str) -> dict[str, Any]:
    points, method = embed(tracks.vectors)
    found = regions(points, tracks.artists) if any(tracks.artists) else []
    return {
        "svg": svg("map", maps.overview, tracks, points, found, content),
        "method": method,
        "size": len(points),
        "regions": list(zip(found, COLOURS, strict=False)),
    }
