"""What several test files share."""

import contextlib
import io
import json
from pathlib import Path

import jax
import numpy as np

from jplcont.cli.main import main
from jplcont.config.presets import configured
from jplcont.data.audio.library import Library
from jplcont.data.copies import older_copies
from jplcont.data.demo_corpus import write_demo_corpus
from jplcont.data.formats import read_playlists, read_tracks
from jplcont.data.playlists import Playlists
from jplcont.data.ragged import Ragged
from jplcont.data.splits import split_playlists
from jplcont.pipeline.sizing import sized
from jplcont.system.hardware import Hardware
from jplcont.system.mesh import device_mesh

STORED = Path(__file__).parent / "stored"
SMALL = {
    "model.width": 16,
    "model.length": 8,
    "model.blocks": 1,
    "model.dropout": 0.1,
    "train.precision": "float32",
    "train.batch_size": 32,
    "train.negatives": 32,
    "train.learning_rate": 0.01,
    "word2vec.batch_size": 8,
    "word2vec.epochs": 5,
    "cnn.batch_size": 16,
    "cnn.epochs": 6,
    "cnn.hidden": 64,
    "cnn.learning_rate": 0.003,
    "rerank.queries": 600,
    "report.enabled": False,
}
SMALL_FLAGS = [f"--{name}={value}" for name, value in SMALL.items()]
ALONE = SMALL | {"rerank.enabled": False, "train.served": False}
MODEL_ALONE = ["--norerank.enabled", "--notrain.served"]


def mesh_of(devices):
    return device_mesh(jax.devices()[:devices])


def small_config(**changes):
    """Settings are written `section__field`."""
    changes = {name.replace("__", "."): value for name, value in changes.items()}
    return sized(configured("default", SMALL | changes), 1000, Hardware(False, 4, False))


def random_lists(count, tracks, seed=0, longest=12):
    rng = np.random.default_rng(seed)
    return [rng.permutation(tracks)[: rng.integers(4, longest)].tolist() for _ in range(count)]


def random_split(count=200, tracks=50):
    return split_playlists(Ragged.from_lists(random_lists(count, tracks)), tracks)


def stepped(task, steps):
    """The state on the host after some steps, and their losses."""
    state, losses = task.first_state(), []
    for step in range(steps):
        state, loss = task.compiled_step(state, task.placed_batch(step))
        losses.append(float(loss))
    return jax.device_get(state), losses


def assert_trees_close(left, right, atol=1e-5):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=atol), left, right)


def write_lists(path, lists):
    path.write_text("".join(" ".join(map(str, one)) + "\n" for one in lists))
    return f"--playlists={path}"


def write_corpus(folder):
    write_demo_corpus(folder, tracks=200, playlists=600, seconds=0.5)
    lists = read_playlists(folder / "playlists.txt")
    copies = older_copies(lists.tracks)  # a few arise by chance, and would be left out of the tests
    rows = (one[::-1] if copy else one for one, copy in zip(lists.to_lists(), copies, strict=True))
    write_lists(folder / "playlists.txt", rows)
    tracks = read_tracks(folder / "tracks.csv")
    features = tracks.frame["artist"].to_dummies()
    features.with_columns(tracks.frame["track_id"]).write_csv(folder / "features.csv")
    np.savez(folder / "features.npz", track_ids=tracks.ids, features=features.to_numpy())


def scanned(folder, catalog):
    return Library.scan(folder, Playlists(Ragged.from_lists([]), catalog, []))


def uri(number):
    return f"spotify:track:{number:022d}"


def write_titled(path):
    """An MPD slice in which each of three titles has its own 200 tracks. One track is only last."""
    rng, playlists = np.random.default_rng(0), []
    for number in range(300):
        tracks = 200 * (number % 3) + rng.permutation(200)[: rng.integers(6, 40)]
        tracks[-1] = tracks[-1] if number else 9000
        entries = [{"track_uri": uri(track), "artist_name": f"{track // 5}"} for track in tracks]
        playlists.append({"name": ("Workout", "sleep", "Jazz")[number % 3], "tracks": entries})
    path.write_text(json.dumps({"playlists": playlists}))


def run_settings():
    return SMALL | {"train.steps": 150}


def run_flags(corpus, steps=150):
    files = {"playlists": "playlists.txt", "tracks": "tracks.csv", "features": "features.csv"}
    inputs = [f"--{flag}={corpus / name}" for flag, name in files.items()]
    return [*inputs, *SMALL_FLAGS, f"--train.steps={steps}"]


def ids(answer):
    return [item.track_id for item in answer]


def launch(command, workdir, *flags):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert main([command, f"--workdir={workdir}", "--json", *flags]) == 0
    return json.loads(output.getvalue())


def refusal(capsys, command, workdir, *flags):
    capsys.readouterr()
    assert main([command, f"--workdir={workdir}", *flags]) == 2
    return capsys.readouterr().err


def report_hardware(monkeypatch, accelerated=False, devices=4, bfloat16=False):
    """Commands then run on this many of the virtual devices, and are sized for such a machine."""
    hardware = Hardware(accelerated, devices, bfloat16)
    monkeypatch.setattr("jplcont.pipeline.stages.hardware", lambda: hardware)
    for module in "fit_cache", "evaluation":
        monkeypatch.setattr(f"jplcont.pipeline.{module}.device_mesh", lambda: mesh_of(devices))


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def stage_folders(workdir):
    stages = json.loads((workdir / "workdir.json").read_text())["stages"]
    return {slot: workdir / "stages" / entry["folder"] for slot, entry in stages.items()}
