"""The commands themselves, on generated MPD slices: wall time and the peak memory of each."""

import shutil
from pathlib import Path

import numpy as np

from jplcont import read_playlists
from jplcont.data.synthetic import MPD_PLAYLISTS, MPD_TRACKS, mpd_shaped
from launch.benchmarks.mpd_reading import write_mpd
from launch.benchmarks.processes import timed
from launch.benchmarks.stopwatch import Result


def measure(scratch: Path) -> dict[str, Result]:
    """It needs 50 GB of disk. Under `cut`, and with features, every baseline takes part."""
    folder = scratch / "mpd"
    write_mpd(folder / "slices", mpd_shaped(MPD_PLAYLISTS, MPD_TRACKS), full_fields=False)
    seeds, features = folder / "slices" / "mpd.slice.0-999.json", folder / "features.npz"
    ids = read_playlists(seeds).catalog.ids
    np.savez(features, track_ids=ids, features=np.random.default_rng(0).random((len(ids), 16)))
    inputs = [f"--playlists={folder / 'slices'}", f"--features={features}"]
    brief = ["--split.protocol=cut", "--train.max_minutes=0.3", "--cnn.epochs=1"]
    stages = {
        "prepare": ["prepare", *inputs],
        "word2vec and cnn, briefly": ["cnn", *brief],
        "train, 200 steps": ["train", "--train.steps=200", "--rerank.queries=1000"],
        "evaluate every system on 1,000 playlists": ["evaluate", "--eval.queries=1000"],
        "recommend, the top 500 for 1,000 playlists": ["recommend", str(seeds), "--k=500"],
    }
    results = {name: timed(folder, arguments) for name, arguments in stages.items()}
    shutil.rmtree(folder)
    return results
