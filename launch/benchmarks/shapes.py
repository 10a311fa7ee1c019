"""Generates playlists of two shapes that radio does not have, to check the defaults on.

    python -m launch.benchmarks.shapes OUT

OUT/streaming has sparse playlists with artists. OUT/histories has short listening histories with
no metadata, in which albums are often played in order.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

_ALBUM, _ALBUMS = 10, 4  # tracks an album, and albums an artist
_ARTIST = _ALBUM * _ALBUMS
_GENRE = 100  # artists


def _skewed(rng: np.random.Generator, count: int, power: float) -> int:
    return int(count * rng.random() ** power)


def _playlist(
    rng: np.random.Generator, length: int, genres: int, in_order: float, skew: float
) -> Iterator[int]:
    """It keeps near one genre, returns to its artists, and plays on through albums."""
    genre, track = _skewed(rng, genres, skew), -1
    artists: list[int] = []
    for draw in rng.random(length):
        if artists and draw < in_order and (track + 2) % _ALBUM > 1:
            track += 1 + (rng.random() < 0.2)
        else:
            if not artists or rng.random() < 0.65:
                home = (genre + int(rng.laplace(0, 1))) % genres
                artists.append(home * _GENRE + _skewed(rng, _GENRE, skew))
            else:
                artists.append(artists[-1 - _skewed(rng, len(artists), 3)])
            hit = _skewed(rng, _ARTIST, skew)  # an artist's hits are spread over the albums
            track = artists[-1] * _ARTIST + hit * 17 % _ARTIST
        yield track


def _write(folder: Path, playlists: list[list[int]], with_artists: bool) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "playlists.txt").write_text(
        "".join(f"{' '.join(map(str, one))}\n" for one in playlists)
    )
    tracks, counts = np.unique(np.concatenate(playlists), return_counts=True)
    if with_artists:
        rows = (f"{track},Artist {track // _ARTIST}\n" for track in tracks)
        (folder / "tracks.csv").write_text("track_id,artist\n" + "".join(rows))
    print(f"{folder}: {len(tracks):,} tracks, of which {(counts == 1).mean():.0%} occur once")


def main(out: Path) -> None:
    rng = np.random.default_rng(0)
    lengths = np.minimum(10 + rng.gamma(1.5, 45, 7000), 400).astype(int)
    lists = [list(dict.fromkeys(_playlist(rng, length, 400, 0.05, 3.5))) for length in lengths]
    _write(out / "streaming", lists, with_artists=True)
    lengths = np.minimum(5 + rng.exponential(8, 90_000), 30).astype(int)
    _write(out / "histories", [list(_playlist(rng, n, 60, 0.35, 2.5)) for n in lengths], False)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
