import asyncio
import json
import logging
import os
import resource
import shutil
import threading
from contextlib import closing, contextmanager
from dataclasses import asdict
from unittest.mock import Mock

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
import pytest
from orbax.checkpoint._src.serialization import serialization

from jplcont import InputError
from jplcont.system.progress import Progress
from jplcont.train import checkpoint
from jplcont.train.checkpoint import Checkpoints
from jplcont.train.monitor import Monitor


def state_at(step):
    return {"table": jnp.full((256, 64), step, jnp.float32), "count": jnp.int32(step)}


def opened(folder):
    abstract = jax.tree.map(ocp.utils.to_shape_dtype_struct, state_at(0))
    return closing(Checkpoints(folder, abstract))


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def resumed(folder):
    with opened(folder) as checkpoints:
        progress = checkpoints.newest()
        for step in progress.step, progress.best_step:
            np.testing.assert_array_equal(checkpoints.restore(step)["table"], step)
    return progress.step, progress.best_step


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    with opened(folder) as checkpoints:
        for step, best in (1, 1), (2, 2), (3, 2), (4, 4):
            checkpoints.save(state_at(step), Progress(step, best_step=best, best_score=best))
    return folder


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "checkpoints")


def largest(folder):
    return max((path for path in folder.rglob("*") if path.is_file()), key=os.path.getsize)


def flip_a_byte(folder):
    data = bytearray(largest(folder).read_bytes())
    data[len(data) // 2] ^= 1
    largest(folder).write_bytes(data)


DAMAGE = {
    "cut short": lambda folder: os.truncate(largest(folder), 100),
    "missing file": lambda folder: largest(folder).unlink(),
    "bad progress": lambda folder: (folder / "progress" / "metadata").write_text('{"step'),
    "emptied": lambda folder: (shutil.rmtree(folder), folder.mkdir()),
    "changed byte": flip_a_byte,
    "bad checksums": lambda folder: (folder / "checksums.json").write_text(""),
}


def test_the_newest_two_are_kept_with_the_best_of_each(folder):
    assert names(folder) == ["2", "3", "4"]
    assert resumed(folder) == (4, 4)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_newest_and_best_falls_back(folder, monkeypatch, caplog, damage):
    monkeypatch.setattr(checkpoint, "_log", logging.getLogger("test"))
    DAMAGE[damage](folder / "4")
    assert resumed(folder) == (3, 2)
    assert names(folder) == ["2", "3"]
    assert "is damaged; going back to step 3" in caplog.text


def test_a_damaged_older_best_gives_way_to_the_newest(folder):
    shutil.rmtree(folder / "4")
    flip_a_byte(folder / "2")
    assert resumed(folder) == (3, 3)
    flip_a_byte(folder / "3")
    with opened(folder) as checkpoints:
        with pytest.raises(InputError, match="3 is damaged"):
            checkpoints.restore(3)
        assert checkpoints.newest() is None


def test_checkpoints_without_checksums_are_resumed_and_checked(tmp_path):
    handlers = {
        "state": ocp.PyTreeCheckpointHandler(use_compression=False),
        "progress": ocp.JsonCheckpointHandler(),
    }
    with ocp.CheckpointManager(tmp_path, item_handlers=handlers) as manager:
        for step in 1, 2:
            progress = ocp.args.JsonSave(asdict(Progress(step, best_step=1)))
            state = ocp.args.PyTreeSave(state_at(step))
            manager.save(step, args=ocp.args.Composite(state=state, progress=progress))
    assert resumed(tmp_path) == (2, 1)
    DAMAGE["cut short"](tmp_path / "2")
    assert resumed(tmp_path) == (1, 1)


def test_a_newer_checkpoint_is_refused_and_kept(folder):
    (folder / "4" / "checksums.json").write_text('{"version": 2}')
    with pytest.raises(InputError, match="newer jplcont"):
        resumed(folder)
    assert names(folder) == ["2", "3", "4"]


def test_what_a_kill_left_is_cleared(folder):
    shutil.copytree(folder / "4", folder / "5.partial")
    assert resumed(folder) == (4, 4) and names(folder) == ["2", "3", "4"]


@contextmanager
def files_of_at_most(size):
    """Writes fail as they do on a full disk, but for the error's number."""
    earlier = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, earlier[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, earlier)


def test_a_save_without_room_or_with_nan_loses_nothing(folder, caplog):
    with opened(folder) as checkpoints:
        checkpoints.newest()
        for value in np.nan, np.inf:
            state = state_at(5) | {"table": state_at(5)["table"].at[200, 3].set(value)}
            with pytest.raises(InputError, match="not finite at step 5"):
                checkpoints.save(state, Progress(5, best_step=5))
        refusal = pytest.raises(InputError, match=r"step 5 could not be saved \(File too large\)")
        with refusal, files_of_at_most(30_000):
            checkpoints.save(state_at(5), Progress(5, best_step=5))
            checkpoints.wait()
    assert names(folder) == ["2", "3", "4"] and resumed(folder) == (4, 4)
    assert "Traceback" not in caplog.text


@pytest.fixture
def disk(monkeypatch):
    """Orbax writes no array until this event is set."""
    free, write = threading.Event(), serialization.async_serialize_from_host

    async def held(*args, **kwargs):
        assert await asyncio.to_thread(free.wait, 60)
        await write(*args, **kwargs)

    monkeypatch.setattr(serialization, "async_serialize_from_host", held)
    return free


def test_training_goes_on_while_a_checkpoint_is_written(folder, disk, tmp_path):
    step = jax.jit(lambda state: jax.tree.map(lambda leaf: leaf + 1, state), donate_argnums=0)
    state, progress = state_at(5), Progress(5, best_step=5)
    with opened(folder) as checkpoints:
        checkpoints.newest()
        checkpoints.save(state, progress)
        progress.step = 7
        jax.block_until_ready(step(step(state)))
        checkpoints.check()
        killed = shutil.copytree(folder, tmp_path / "killed")
        disk.set()
    assert resumed(killed) == (4, 4) and resumed(folder) == (5, 5)


def test_a_large_state_on_a_cpu_is_written_before_the_next_step(folder, monkeypatch):
    monkeypatch.setattr(checkpoint, "_MOST_COPIED_ON_A_CPU", 1000)
    with opened(folder) as checkpoints:
        checkpoints.save(state_at(5), Progress(5, best_step=5))
        assert "5" in names(folder)


NEXT_CALLS = {
    "save": lambda checkpoints: checkpoints.save(state_at(6), Progress(6)),
    "restore": lambda checkpoints: checkpoints.restore(4),
    "close": Checkpoints.close,
}


@pytest.mark.parametrize("call", NEXT_CALLS)
def test_an_error_in_the_background_is_raised_by_the_next_call(folder, monkeypatch, call):
    monkeypatch.setattr(checkpoint, "flush_to_disk", Mock(side_effect=OSError("no quota")))
    with opened(folder) as checkpoints:
        checkpoints.save(state_at(5), Progress(5, best_step=5))
        with pytest.raises(InputError, match=r"step 5 could not be saved \(no quota\)"):
            NEXT_CALLS[call](checkpoints)
    assert names(folder) == ["2", "3", "4"]


def test_damaged_lines_of_the_metrics_are_dropped(tmp_path):
    path = tmp_path / "metrics.jsonl"
    path.write_bytes(b'{"step": 1}\n\0\xff\n[]\n{"st{"step": 2}\n{"step": 3}\n{"step": 9}\n{"ste')
    with closing(Monitor("fit", tmp_path, 3)) as monitor:
        monitor.record(4, loss=0.5)
    assert [json.loads(line)["step"] for line in path.read_text().splitlines()] == [1, 3, 4]
