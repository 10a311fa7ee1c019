"""The commands themselves, on generated data of MPD's size."""

from itertools import islice
from pathlib import Path

from launch.benchmarks.interfaces import generated_inputs
from launch.benchmarks.mpd_reading import write_mpd
from launch.benchmarks.processes import timed
from launch.benchmarks.stopwatch import Result
from launch.benchmarks.synthetic import MPD_PLAYLISTS, MPD_TRACKS, mpd_shaped


def reading(folder: Path) -> dict[str, Result]:
    write_mpd(folder / "slices", mpd_shaped(MPD_PLAYLISTS, MPD_TRACKS), full_fields=False)
    return {"prepare": timed(folder, ["prepare", f"--playlists={folder / 'slices'}"])}


def training(folder: Path) -> dict[str, Result]:
    """It needs 45 GB of disk. Under `cut`, and with features, every baseline takes part."""
    inputs = generated_inputs(folder, MPD_PLAYLISTS, MPD_TRACKS, every=20)
    with inputs["playlists"].open() as lines:
        (folder / "seeds.txt").write_text("".join(islice(lines, 1000)))
    flags = [f"--{flag}={path}" for flag, path in inputs.items()]
    flags += ["--split.protocol=cut", "--eval.validation_queries=128", "--rerank.queries=512"]
    stages = {
        "prepare": ["prepare", *flags],
        "word2vec and cnn, briefly": ["cnn", "--train.max_minutes=0.3"],
        "train, 20 steps": ["train", "--train.steps=20"],
        "evaluate, 1,000 playlists": ["evaluate", "--eval.queries=1000"],
        "recommend, top 500 for 1,000": ["recommend", str(folder / "seeds.txt"), "--k=500"],
    }
    return {name: timed(folder, arguments) for name, arguments in stages.items()}
