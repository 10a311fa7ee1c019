"""Maps of the track vectors: the paper's two, and one for each width."""

from collections import Counter
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jplcont.report import drawing
from jplcont.report.contents import TrackMap
from jplcont.report.embedding import Region, embed

_TRACKS_A_WIDTH = 700  # Each width needs a t-SNE of its own, and gets a small panel.
_COLOURED_ARTISTS = 8
_LABEL_SHARE = (0.24, 0.1)  # of the map's width and height


def overview(
    figure: Figure, tracks: TrackMap, points: np.ndarray, regions: list[Region], content: str
) -> None:
    """Which tracks have `content`, and the regions. With neither, the bare points."""
    with_content = np.asarray(tracks.has_content, bool)
    both = with_content.any() and regions
    panels = drawing.panels(figure, 1, 2 if both else 1, 5.4)
    if not both:
        figure.set_figwidth(0.65 * drawing.WIDTH)
    for axes in panels:
        _frame(axes, "Tracks")
    if with_content.any():
        _content(panels[0], points, with_content, content)
    if regions:
        _regions(panels[-1], points, regions)
    elif not with_content.any():
        drawing.scatter(panels[0], points, drawing.COLOURS[0])


def _content(axes: Axes, points: np.ndarray, with_content: np.ndarray, content: str) -> None:
    for word, chosen, colour in (
        ("without", ~with_content, drawing.GREY),
        ("with", with_content, drawing.COLOURS[0]),
    ):
        drawing.scatter(axes, points, colour, chosen, label=f"{word} {content} ({chosen.sum():,})")
    axes.set_title(f"Tracks with {content}")
    axes.legend(
        loc="lower right", bbox_to_anchor=(1, 0.99), ncols=2, borderaxespad=0, handlelength=0.5
    )


def _regions(axes: Axes, points: np.ndarray, regions: list[Region]) -> None:
    axes.set_title("Regions and their most frequent artists")
    for number, (x, y) in enumerate(label_places(points, regions)):
        region = regions[number]
        drawing.scatter(axes, points, drawing.COLOURS[number], region.members, alpha=0.55)
        lines = [str(number + 1), *(drawing.label(artist, 20) for artist, _ in region.artists[:2])]
        # One text a line: a text of several is centred by widths that only a browser knows.
        for row, line in enumerate(lines):
            axes.annotate(
                line,
                (x, y),
                xytext=(0, 10 * (1 - row)),
                textcoords="offset points",
                ha="center",
                va="center_baseline",
                size=9,
                weight="bold" if row == 0 else "normal",
                in_layout=False,
                annotation_clip=False,
            )


def label_places(points: np.ndarray, regions: list[Region]) -> list[np.ndarray]:
    """Each region's centre, moved down where a label above it is in the way."""
    width, height = np.ptp(points, axis=0) * _LABEL_SHARE
    places: list[np.ndarray] = []
    for region in regions:
        x, y = points[region.members].mean(0)
        above = [place[1] - height for place in places if abs(place[0] - x) < width]
        places.append(np.array([x, min([y, *above])]))
    return places


def _thinned(tracks: TrackMap) -> TrackMap:
    count = len(tracks.vectors)
    kept = np.linspace(0, count - 1, min(count, _TRACKS_A_WIDTH)).round().astype(int)
    artists = [tracks.artists[n] for n in kept]
    return replace(
        tracks, vectors=tracks.vectors[kept], artists=artists, has_content=tracks.has_content[kept]
    )


def widths(figure: Figure, maps: list[TrackMap]) -> None:
    """The same few artists are coloured in each, to show how well a width keeps them together."""
    maps = [_thinned(tracks) for tracks in maps]
    counts = Counter(artist for tracks in maps for artist in tracks.artists if artist)
    colours = drawing.colours_of(artist for artist, _ in counts.most_common(_COLOURED_ARTISTS))
    columns = min(len(maps), 4)
    panels = drawing.panels(figure, -(-len(maps) // columns), columns, 4.6 if columns < 3 else 3.6)
    handles = {}
    for axes, tracks in zip(panels, maps, strict=False):
        points, method = embed(tracks.vectors)
        _frame(axes, drawing.label(tracks.title, 32))
        axes.set_xlabel(f"{method} of {len(points):,} of {tracks.total:,} tracks")
        drawing.scatter(axes, points, drawing.GREY if colours else drawing.COLOURS[0])
        for artist, colour in colours.items():
            theirs = np.array([name == artist for name in tracks.artists])
            handles[artist] = drawing.scatter(axes, points, colour, theirs)
    for axes in panels[len(maps) :]:
        axes.set_visible(False)
    if handles:
        drawing.legend(figure, handles)


def _frame(axes: Axes, title: str) -> None:
    axes.set(title=title, xticks=[], yticks=[])
    axes.margins(0.08)
    axes.spines[:].set(visible=True, color="#dde2e7")
