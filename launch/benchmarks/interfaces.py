"""Every command and every public call, each on a fresh process.

    python -m launch.benchmarks.interfaces FOLDER

times the calls on what `measure` has left in FOLDER.
"""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import jplcont
from jplcont.data.audio.files import find_audio
from jplcont.data.catalog import SPOTIFY_PREFIX, Catalog
from jplcont.data.demo_corpus import write_demo_corpus
from jplcont.data.formats.submission import ANSWER_TRACKS
from jplcont.recommend.bundle import seal
from launch.benchmarks.processes import timed
from launch.benchmarks.stopwatch import Result, host_peak_gb, seconds_of
from launch.benchmarks.synthetic import mpd_shaped

_BRIEF = ["--train.steps=200", "--rerank.queries=2048", "--word2vec.epochs=1", "--cnn.epochs=1"]
_SAMPLE = "--eval.queries=1000"
_SEEDS = 2000


def demo_inputs(folder: Path) -> dict[str, Path]:
    write_demo_corpus(folder)
    names = {"playlists": "playlists.txt", "tracks": "tracks.csv", "audio": "audio"}
    return {flag: folder / name for flag, name in names.items()}


def generated_inputs(folder: Path, playlists: int, tracks: int, every: int = 2) -> dict[str, Path]:
    """With ten tracks an artist, and features for one track in `every`."""
    names = {"playlists": "playlists.txt", "tracks": "tracks.csv", "features": "features.npz"}
    paths = {flag: folder / name for flag, name in names.items()}
    folder.mkdir(exist_ok=True)
    lists = mpd_shaped(playlists, tracks)
    lines = (" ".join(map(str, lists[number].tolist())) + "\n" for number in range(playlists))
    paths["playlists"].write_text("".join(lines))
    rows = (f"{track},Title {track},Artist {track // 10}\n" for track in range(tracks))
    paths["tracks"].write_text("track_id,title,artist\n" + "".join(rows))
    ids = np.arange(0, tracks, every).astype(str)
    np.savez(
        paths["features"],
        track_ids=ids,
        features=np.random.default_rng(0).random((len(ids), 32), "f4"),
    )
    return paths


def measure(folder: Path, inputs: dict[str, Path]) -> dict[str, Result]:
    """Each stage runs once and briefly, so a later command's time is its own."""
    folder.mkdir(exist_ok=True)
    (folder / "inputs.json").write_text(json.dumps({flag: str(p) for flag, p in inputs.items()}))
    flags = [f"--{flag}={path}" for flag, path in inputs.items()]
    lists, source = _seeds(inputs), _source(inputs)
    if isinstance(source, Path):
        (new := folder / f"new{source.suffix}").write_bytes(source.read_bytes())
    else:
        np.savez(new := folder / "new.npz", track_ids=["new"], features=[source])
    (folder / "seeds.txt").write_text("".join(" ".join(one) + "\n" for one in lists))
    commands = {
        "--help": ["--help"],
        "prepare": ["prepare", *flags, *_BRIEF[1:]],
        **({"spectrograms": ["spectrograms"]} if "audio" in inputs else {}),
        "word2vec": ["word2vec"],
        "cnn": ["cnn"],
        "train": ["train", _BRIEF[0]],
        "evaluate": ["evaluate", _SAMPLE],
        "report": ["report", _SAMPLE],
        "run, with all done": ["run", *_BRIEF, _SAMPLE],
        "recommend, the first time": ["recommend", *lists[0][:10]],
        "recommend": ["recommend", *lists[0][:10]],
        f"recommend, {len(lists):,} playlists": ["recommend", str(folder / "seeds.txt")],
        "similar": ["similar", lists[0][0]],
        "export": ["export"],
        "add": ["add", str(new) if "audio" in inputs else f"--features={new}"],
    }
    results = {name: timed(folder, arguments) for name, arguments in commands.items()}
    results |= _challenge(folder, lists)
    brief = [*flags, *_BRIEF, _SAMPLE]
    whole = {"run": ["run", *brief], "table": ["table", *brief, "--train.steps=20"]}
    for name, arguments in ({"demo": ["demo"]} | whole if "audio" in inputs else whole).items():
        (folder / name).mkdir()
        results[name] = timed(folder / name, arguments)
    return results | json.loads(subprocess.check_output([sys.executable, "-m", __name__, folder]))


def _challenge(folder: Path, lists: list[list[str]]) -> dict[str, Result]:
    """With the exported model, under the Spotify ids that a submission needs."""
    model = folder / "challenge" / "workdir"
    model.parent.mkdir()
    (folder / "workdir" / "export" / "model").rename(model)
    catalog = Catalog.load(model / "catalog.parquet")
    if len(catalog) < 2 * ANSWER_TRACKS:
        return {}
    uris = [f"{SPOTIFY_PREFIX}{row:022d}" for row in range(len(catalog))]
    Catalog(catalog.frame.with_columns(track_id=pl.Series(uris))).save(model / "catalog.parquet")
    seal(model)
    seeds = ([{"track_uri": uris[row]} for row in catalog.indices(one[:25])] for one in lists)
    playlists = [{"pid": pid, "tracks": tracks} for pid, tracks in enumerate(seeds)]
    (path := model.with_name("challenge_set.json")).write_text(json.dumps({"playlists": playlists}))
    return {f"challenge, {len(lists):,} playlists": timed(model.parent, ["challenge", str(path)])}


def _seeds(inputs: dict[str, Path]) -> list[list[str]]:
    playlists = jplcont.read_playlists(inputs["playlists"])
    return replace(playlists, tracks=next(playlists.tracks.parts(_SEEDS))).to_lists()


def _source(inputs: dict[str, Path]) -> Any:
    if "audio" in inputs:
        return inputs["audio"] / find_audio(inputs["audio"])[0]
    return np.load(inputs["features"])["features"][0]


def _calls(folder: Path) -> dict[str, Result]:
    """The median of three after a first, and the process's peak memory so far."""
    inputs = {flag: Path(p) for flag, p in json.loads((folder / "inputs.json").read_text()).items()}
    lists, source = _seeds(inputs), _source(inputs)
    model = jplcont.Recommender.load(folder / "workdir")
    calls: dict[str, Callable[[], object]] = {
        "read_playlists": lambda: jplcont.read_playlists(inputs["playlists"]),
        **({"log_mel": lambda: jplcont.log_mel(source)} if "audio" in inputs else {}),
        "Recommender.load": lambda: jplcont.Recommender.load(folder / "workdir"),
        "recommend": lambda: model.recommend(lists[0]),
        f"recommend_batch of {len(lists):,}": lambda: model.recommend_batch(lists),
        "similar": lambda: model.similar(lists[0][0]),
        "embed": lambda: model.embed([source]),
        "add_tracks": lambda: model.add_tracks({f"new {time.time_ns()}": source}),
        "add_tracks, then recommend": lambda: (calls["add_tracks"](), calls["recommend"]()),
    }
    results = {}
    for name, call in calls.items():
        first, *rest = (seconds_of(call) for _ in range(4))
        figures = {"seconds": statistics.median(rest), "warmup_seconds": first}
        results[f"Python: {name}"] = figures | {"peak_gb": host_peak_gb()}
    return results


if __name__ == "__main__":
    print(json.dumps(_calls(Path(sys.argv[1]))))
