"""Cuts real music into 30 s MP3 clips and generates playlists over them.

    python -m launch.benchmarks.soundtrack_corpus SOURCE OUT

SOURCE has one subfolder for each soundtrack. OUT gets audio/, tracks.csv and playlists.txt. A
track's artist is its soundtrack and its album is its piece, so `--split.group_by=album` keeps the
clips of a piece on one side of every split.
"""

import argparse
import csv
import hashlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jplcont.data.audio.decoding import SAMPLE_RATE, decoded_frames, open_audio
from jplcont.data.audio.files import find_audio
from jplcont.data.audio.mel import CLIP_SECONDS
from jplcont.errors import InputError
from launch.benchmarks.synthetic import write_mp3

_STRAYS = 0.1  # The share of a playlist drawn from all soundtracks.


def write_corpus(source: Path, out: Path, playlists: int = 3000, seed: int = 0) -> None:
    (out / "audio").mkdir(parents=True, exist_ok=True)
    tracks: list[tuple[str, str, str, str]] = []
    for number, (soundtrack, path) in enumerate(_pieces(source)):
        for part, clip in enumerate(_clips(path), 1):
            track_id = re.sub(r"[^\w.-]+", "_", f"{soundtrack}-{number:03d}-{part:02d}")
            write_mp3(out / "audio" / f"{track_id}.mp3", clip, 2 * SAMPLE_RATE)
            album = path.relative_to(source).as_posix()
            tracks.append((track_id, f"{path.stem}, part {part}", soundtrack, album))
    if not tracks:
        raise InputError(f"{source}: no subfolder has audio of {CLIP_SECONDS} s or more")

    with (out / "tracks.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("track_id", "title", "artist", "album"), *tracks])
    ids, _, soundtracks, _ = map(np.array, zip(*tracks, strict=True))
    rng = np.random.default_rng(seed)
    lines = (" ".join(ids[_playlist(rng, soundtracks)]) + "\n" for _ in range(playlists))
    (out / "playlists.txt").write_text("".join(lines), "utf-8")


def _pieces(source: Path) -> Iterator[tuple[str, Path]]:
    """(soundtrack, file) for each distinct piece that is long enough."""
    seen: set[bytes] = set()
    for folder in sorted(path for path in source.iterdir() if path.is_dir()):
        for path in (folder / name for name in find_audio(folder)):
            try:
                with open_audio(path) as (container, _):
                    seconds = (container.duration or 0) / 1e6
            except InputError as error:
                print(f"Skipped {error}", file=sys.stderr)
                continue
            digest = hashlib.sha256(path.read_bytes()).digest()
            if seconds >= CLIP_SECONDS and digest not in seen:
                seen.add(digest)
                yield folder.name, path


def _clips(path: Path) -> Iterator[np.ndarray]:
    """Float32 [2, samples] at 44.1 kHz, the form of a Spotify preview."""
    import av

    resampler = av.AudioResampler("fltp", "stereo", 2 * SAMPLE_RATE, 2 * SAMPLE_RATE * CLIP_SECONDS)
    with open_audio(path) as (container, stream):
        for frame in decoded_frames(container, stream):
            frame.pts = None
            yield from (clip.to_ndarray() for clip in resampler.resample(frame))


def _playlist(rng: np.random.Generator, soundtracks: np.ndarray) -> np.ndarray:
    home = rng.permutation(np.flatnonzero(soundtracks == rng.choice(soundtracks)))
    tracks = home[: rng.integers(8, 25)]
    strays = rng.integers(len(soundtracks), size=len(tracks))
    tracks = np.where(rng.random(len(tracks)) < _STRAYS, strays, tracks)
    return np.array(list(dict.fromkeys(tracks)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path, help="a folder with a subfolder for each soundtrack")
    parser.add_argument("out", type=Path, help="the folder to write")
    arguments = parser.parse_args()
    try:
        write_corpus(arguments.source, arguments.out)
    except (InputError, OSError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
