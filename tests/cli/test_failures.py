"""Damaged workdirs, signals, full disks and too little memory."""

import errno
import json
import logging
import os
import signal

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jplcont import InputError
from jplcont.cli import main
from jplcont.config.presets import configured
from jplcont.data.audio.store import SpectrogramStore
from jplcont.pipeline.memory import check_memory
from jplcont.pipeline.sizing import sized
from jplcont.system import hardware
from jplcont.system.hardware import Hardware
from jplcont.system.workdir import Workdir
from launch.benchmarks.synthetic import write_store

GB = 10**9
MPD_TRACKS = 2_262_292


@pytest.fixture
def prepare(tmp_path, capsys):
    (tmp_path / "lists.txt").write_text("a b c d\nb c d a\n")

    def prepare():
        flags = f"--workdir={tmp_path / 'work'}", f"--playlists={tmp_path / 'lists.txt'}"
        return main.main(["prepare", *flags]), capsys.readouterr().err

    return prepare


@pytest.mark.parametrize("name", ["catalog.parquet", "tracks.values.npy", "playlists.json"])
def test_a_stage_cut_short_is_made_again_and_a_garbled_one_is_named(prepare, tmp_path, name):
    prepare()
    (path,) = tmp_path.glob(f"work/stages/inputs-*/{name}")
    whole = path.read_bytes()
    os.truncate(path, 10)
    status, message = prepare()
    assert status == 0 and message.count("cut short") == 1
    (path,) = tmp_path.glob(f"work/stages/inputs-*/{name}")
    assert path.read_bytes() == whole

    path.write_bytes(bytes(len(whole)))
    status, message = prepare()
    assert status == 2 and f"{path.parent} is damaged" in message


def test_a_damaged_model_is_called_so(tmp_path):
    workdir = Workdir(tmp_path)
    workdir.claim()
    stage = workdir.stage("model", "a", lambda out: {"size": (out / "table").write_text("abc")})
    workdir.close()
    (stage.folder / "table").unlink()
    with pytest.raises(InputError, match="holds a damaged model"):
        Workdir(tmp_path).model()


@pytest.mark.parametrize(
    "text", ['{"vers', "[]", '{"version": 1}', '{"version": 1, "settings": {}, "stages": {"a": 1}}']
)
def test_a_damaged_manifest_is_named_and_nothing_is_deleted(prepare, tmp_path, text):
    prepare()
    (tmp_path / "work" / "workdir.json").write_text(text)
    status, message = prepare()
    assert status == 2 and "workdir.json is damaged" in message
    assert list(tmp_path.glob("work/stages/inputs-*/catalog.parquet"))


@pytest.mark.parametrize("change", [{"row": None}, {"ids": []}, {"shard": [1]}])
def test_a_damaged_spectrogram_index_says_what_to_run(tmp_path, change):
    write_store(tmp_path, ["a"], [np.ones((2, 128), np.uint8)])
    index = json.loads((tmp_path / "store.json").read_text())
    (tmp_path / "store.json").write_text(json.dumps(index | change))
    with pytest.raises(InputError, match="run the `spectrograms` command"):
        SpectrogramStore(tmp_path)


def fail(error):
    raise error


@pytest.mark.parametrize(
    "failure, status, words",
    [
        (lambda: signal.raise_signal(signal.SIGTERM), 130, "same command continues"),
        (lambda: fail(OSError(errno.ENOSPC, "No space left on device")), 2, "the disk is full"),
        (lambda: np.empty(2**60, np.uint8), 2, "--train.batch_size"),
        (lambda: jnp.zeros((2**23, 2**24)).block_until_ready(), 2, "--train.batch_size"),
    ],
    ids=["SIGTERM", "full disk", "NumPy", "XLA"],
)
def test_a_failure_midway_gets_one_message(prepare, tmp_path, monkeypatch, failure, status, words):
    handler = signal.getsignal(signal.SIGTERM)
    with monkeypatch.context() as patch:
        patch.setattr("jplcont.data.playlists.Playlists.save", lambda *_: failure())
        outcome, message = prepare()
    assert outcome == status and words in message and message.count("\n") == 1
    assert signal.getsignal(signal.SIGTERM) == handler
    assert prepare()[0] == 0


def test_a_bug_keeps_its_traceback(prepare, monkeypatch):
    monkeypatch.setattr(main, "_launch", lambda _: fail(RuntimeError("a bug")))
    with pytest.raises(RuntimeError):
        prepare()


def machine_with(root, monkeypatch, files):
    monkeypatch.setattr(hardware, "_ROOT", root)
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.parametrize(
    "device, platforms, warned",
    [("nvidia0", None, True), ("nvidia0", "cpu", False), ("nvidiactl", None, False)],
)
def test_an_unused_gpu_is_reported(tmp_path, monkeypatch, caplog, device, platforms, warned):
    machine_with(tmp_path, monkeypatch, {f"dev/{device}": ""})
    monkeypatch.setattr(hardware, "_log", logging.getLogger("test"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    jax.devices()  # started on the CPU, whatever the setting says next
    jax.config.update("jax_platforms", platforms)
    try:
        hardware.warn_of_unused_gpu()
    finally:
        jax.config.update("jax_platforms", "cpu")
    assert ("`cuda` extra" in caplog.text) == warned


@pytest.mark.parametrize(
    "line, limited, unlimited",
    [
        ("0::/job/step", "job/memory.max", "job/step/memory.max"),
        ("4:memory:/not/mounted", "memory/memory.limit_in_bytes", "memory.max"),
    ],
)
def test_cpu_devices_share_the_cgroups_memory(tmp_path, monkeypatch, line, limited, unlimited):
    limits = {f"sys/fs/cgroup/{limited}": "4000\n", f"sys/fs/cgroup/{unlimited}": "max\n"}
    machine_with(tmp_path, monkeypatch, {"proc/self/cgroup": f"1:cpu:/\n{line}\n"} | limits)
    assert hardware.memory_limit() == 4000 // jax.local_device_count()


def check_at_mpd_size(changes, limit, devices=1):
    hardware = Hardware(False, devices, False)
    config = sized(configured("default", {"model.width": 400} | changes), 66_000_000, hardware)
    check_memory(config, MPD_TRACKS, devices, limit, ["word2vec", "cnn", "train"])


def test_jobs_that_fit_pass():
    check_at_mpd_size({}, 16 * GB)
    check_at_mpd_size({}, 16 * GB // 4, devices=4)
    check_at_mpd_size({"train.loss": "exact"}, 12 * GB, devices=2)
    check_at_mpd_size({"model.width": 8192}, None)


@pytest.mark.parametrize(
    "name, value",
    [
        ("model.width", 1024),
        ("train.loss", "exact"),
        ("train.batch_size", 100_000),
        ("train.negatives", 131_072),
        ("model.length", 4096),
        ("word2vec.batch_size", 1_000_000),
        ("cnn.batch_size", 1_000_000),
    ],
)
def test_a_job_that_cannot_fit_is_refused_with_the_setting_to_change(name, value):
    with pytest.raises(InputError, match=rf"at least [\d,.]+ GB .* there is 12.0 GB; .*--{name}"):
        check_at_mpd_size({"train.batch_size": 512, name: value}, 12 * GB)
