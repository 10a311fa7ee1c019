"""How fast MPD slices are read on one core, beside a plain `json.load` loop."""

import hashlib
import json
import string
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from joblib.externals.loky import ProcessPoolExecutor

from jplcont.data.formats import read_playlists
from jplcont.data.ragged import Ragged
from launch.benchmarks.stopwatch import seconds_of
from launch.benchmarks.synthetic import mpd_shaped

SLICE_PLAYLISTS = 1_000
# Twelve slices of MPD's 66 entries a playlist; a fifth of the entries are a track's first.
MEASURED_PLAYLISTS, MEASURED_TRACKS, ROUNDS = 12_000, 160_000, 5

_BASE62 = bytes((string.digits + string.ascii_letters).encode()[byte % 62] for byte in range(256))
_WORDS = (
    "Gravel Lanterns Salt Wire Orchard Static Slow Ferry Paper Kite Drizzle Kettle Harbour Tin "
    "Evening Radio Copper Meadow Signal Thread Winter Porch Glass Ember North Velvet Hollow River "
    "Marble Echo Fennel Brûlevent"
)
_ESCAPED_WORDS = json.dumps(_WORDS)[1:-1].split()


def _invent(kind: str, number: int, words: int) -> tuple[str, str]:
    """A URI and a name (escaped for JSON) that depend on the number alone."""
    digest = hashlib.blake2s(f"{kind}{number}".encode()).digest()
    name = " ".join([_ESCAPED_WORDS[byte % len(_ESCAPED_WORDS)] for byte in digest[-words:]])
    return f"spotify:{kind}:{digest[:22].translate(_BASE62).decode()}", name


def _entry_text(track: int, full_fields: bool) -> str:
    """A compact entry, or the part of a full one that follows its position."""
    track_uri, title = _invent("track", track, 2 + track % 2)
    artist_uri, artist = _invent("artist", track // 8, 2)
    if not full_fields:
        return f'{{"track_uri":"{track_uri}","track_name":"{title}","artist_name":"{artist}"}}'
    album_uri, album = _invent("album", track // 4, 3)
    fields = (
        f'"artist_name": "{artist}"',
        f'"track_uri": "{track_uri}"',
        f'"artist_uri": "{artist_uri}"',
        f'"track_name": "{title}"',
        f'"album_uri": "{album_uri}"',
        f'"duration_ms": {120_000 + track * 7_919 % 200_000}',
        f'"album_name": "{album}"',
    )
    return "".join(f", \n{' ' * 20}{field}" for field in fields) + f"\n{' ' * 16}}}"


def _playlist_text(pid: int, entries: list[str], full_fields: bool) -> str:
    name = _invent("playlist", pid, 2)[1]
    if not full_fields:
        return f'{{"name":"{name}","pid":{pid},"tracks":[{",".join(entries)}]}}'
    opening = f'\n{" " * 16}{{\n{" " * 20}"pos": '
    tracks = ", ".join([f"{opening}{pos}{entry}" for pos, entry in enumerate(entries)])
    fields = (
        f'"name": "{name}"',
        '"collaborative": "false"',
        f'"pid": {pid}',
        f'"modified_at": {1_493_856_000 + pid}',
        f'"num_tracks": {len(entries)}',
        f'"num_albums": {len(entries)}',
        '"num_followers": 1',
        f'"tracks": [{tracks}\n{" " * 12}]',
        '"num_edits": 2',
        f'"duration_ms": {220_000 * len(entries)}',
        f'"num_artists": {len(entries)}',
    )
    body = ", ".join(f"\n{' ' * 12}{field}" for field in fields)
    return f"\n{' ' * 8}{{{body}\n{' ' * 8}}}"


def write_mpd(folder: Path, playlists: Ragged, full_fields: bool = True) -> None:
    """Writes integer playlists as MPD slices, with invented ids and names.

    Without `full_fields` the JSON is compact, and an entry has only its URI, title and artist.
    """
    folder.mkdir(parents=True, exist_ok=True)
    occurs = np.zeros(playlists.values.max(initial=0) + 1, bool)
    occurs[playlists.values] = True
    texts = np.empty(len(occurs), object)
    texts[occurs] = [_entry_text(track, full_fields) for track in np.flatnonzero(occurs).tolist()]
    for first in range(0, len(playlists), SLICE_PLAYLISTS):
        span = f"{first}-{first + SLICE_PLAYLISTS - 1}"
        body = ",".join(
            _playlist_text(pid, texts[playlists[pid]].tolist(), full_fields)
            for pid in range(first, min(first + SLICE_PLAYLISTS, len(playlists)))
        )
        info = json.dumps({"generated_on": "2020-01-01 10:00:00", "slice": span, "version": "v1"})
        (folder / f"mpd.slice.{span}.json").write_text(f'{{"info": {info}, "playlists": [{body}]}}')


def json_load_loop(folder: Path) -> tuple[list[list[int]], list[tuple[str | None, ...]]]:
    """The baseline: the same indices and catalogue, as most MPD scripts build them."""
    index_of: dict[str, int] = {}
    catalog: list[tuple[str | None, ...]] = []
    playlists = []
    for path in sorted(folder.glob("*.json"), key=lambda path: (len(path.name), path.name)):
        with path.open(encoding="utf-8") as file:
            for playlist in json.load(file)["playlists"]:
                indices = []
                for entry in playlist["tracks"]:
                    uri = entry["track_uri"]
                    if uri not in index_of:
                        index_of[uri] = len(catalog)
                        catalog.append(
                            (
                                uri,
                                entry["track_name"],
                                entry["artist_name"],
                                entry.get("album_name"),
                            )
                        )
                    indices.append(index_of[uri])
                playlists.append(indices)
    return playlists, catalog


def _median_seconds(folder: Path) -> dict[str, float]:
    readers: dict[str, Callable[[Path], object]] = {
        "ours": read_playlists,
        "json.load loop": json_load_loop,
    }
    # This doubles as the warm-up.
    if read_playlists(folder).tracks.to_lists() != json_load_loop(folder)[0]:
        raise AssertionError("the two readers disagree")
    seconds: dict[str, list[float]] = {name: [] for name in readers}
    for _ in range(ROUNDS):
        for name, read in readers.items():
            seconds[name].append(seconds_of(partial(read, folder)))
    return {name: median(rounds) for name, rounds in seconds.items()}


def measure(scratch: Path) -> dict[str, float]:
    """Entries read per second. Writes about 400 MB under `scratch`."""
    playlists = mpd_shaped(MEASURED_PLAYLISTS, MEASURED_TRACKS)
    write_mpd(scratch / "mpd", playlists)
    # polars fixes its number of threads when imported, so one core takes a new process.
    one_core = {"POLARS_MAX_THREADS": "1", "LOKY_MAX_CPU_COUNT": "1"}
    with ProcessPoolExecutor(1, env=one_core) as pool:
        seconds = pool.submit(_median_seconds, scratch / "mpd").result()
    return {name: len(playlists.values) / elapsed for name, elapsed in seconds.items()}
