import json
import os
import signal
import weakref
from dataclasses import replace
from itertools import count
from unittest.mock import Mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jplcont import InputError
from jplcont.train import checkpoint
from jplcont.train.loop import Schedule, fit
from jplcont.train.sequence_task import sequence_task
from tests.support import assert_trees_close, mesh_of, random_split, small_config, stepped


def task_on(devices, scores=None):
    """Neither three nor four devices divide its batch."""
    task = sequence_task(small_config(train__batch_size=10), random_split(), mesh_of(devices))
    return replace(task, validate=scores and (lambda _: next(scores)))


def test_an_interrupted_fit_ends_exactly_as_an_unbroken_one(tmp_path):
    def interrupting(_):
        os.kill(os.getpid(), signal.SIGTERM)
        return 0.0

    schedule = Schedule(12, validate_every=5)
    with pytest.raises(KeyboardInterrupt):
        fit(replace(task_on(1), validate=interrupting), schedule, tmp_path)
    assert (tmp_path / "checkpoints" / "6").is_dir()
    state, progress, _ = fit(task_on(1), schedule, tmp_path)
    jax.tree.map(np.testing.assert_array_equal, jax.device_get(state), stepped(task_on(1), 12)[0])
    assert progress.step == 12


@pytest.mark.parametrize("devices", [1, 3])
def test_a_checkpoint_continues_on_another_number_of_devices(tmp_path, devices):
    fit(task_on(4), Schedule(3), tmp_path)
    state, _, taken = fit(task_on(devices), Schedule(6), tmp_path)
    assert taken == 3
    assert_trees_close(np.array(state["table"])[:50, :16], stepped(task_on(1), 6)[0]["table"][:50])
    lines = (tmp_path / "metrics.jsonl").read_text().splitlines()
    assert [json.loads(line)["step"] for line in lines] == [1, 3, 4, 6]


def test_it_stops_early_and_gives_the_best_weights(tmp_path):
    schedule = Schedule(100, validate_every=2, patience=3)
    for scores in [0.1, 0.5, 0.2, 0.3, 0.4], []:  # the second time, there is nothing left to do
        state, progress, _ = fit(task_on(1, iter(scores)), schedule, tmp_path)
        assert (progress.step, progress.best_step, progress.best_score) == (10, 4, 0.5)
        np.testing.assert_array_equal(state["table"], stepped(task_on(1), 4)[0]["table"])


@pytest.mark.parametrize(
    "steps, scores, paces",
    [
        (8, [1, 2, 3, 4], [1, 1, 1, 1, 1, 0.75, 0.5, 0.25]),
        (99, [1, 3, 2, 2, 2, 4], [1] * 5 + [0.75, 0.5, 0.25]),
    ],
)
def test_the_pace_falls_at_the_end_or_from_the_best_state_after_a_stall(
    tmp_path, steps, scores, paces
):
    def step(state, batch):
        return {"paces": jnp.append(state["paces"][1:], batch.shared["rate_scale"])}, jnp.float32(0)

    def start():
        return {"paces": jnp.zeros(9)}

    task = replace(task_on(1, iter(scores)), start=start, step=step, tables={})
    state, progress, _ = fit(task, Schedule(steps, 2, patience=2, cooldown=0.5), tmp_path)
    assert progress.step == progress.best_step == 2 * len(scores)
    assert state["paces"].tolist() == [0, *paces]  # the stale steps have left no trace


def test_a_task_is_freed_as_soon_as_its_fit_is_done(tmp_path):
    task = task_on(1)
    fit(task, Schedule(1), tmp_path)
    alive = weakref.ref(task)
    del task
    assert alive() is None  # what it holds can be gigabytes


def test_a_time_limit_ends_the_fit(tmp_path):
    assert fit(task_on(1), Schedule(10**6, seconds=1e-3), tmp_path)[1].step == 1


def test_a_fit_that_was_never_validated_serves_when_its_time_is_up(tmp_path):
    task = task_on(1)

    def interrupting(state, batch):
        os.kill(os.getpid(), signal.SIGTERM)  # as it is compiled
        return task.step(state, batch)

    with pytest.raises(KeyboardInterrupt):
        fit(replace(task, step=interrupting), Schedule(9), tmp_path)
    _, progress, taken = fit(task, Schedule(9, seconds=1e-3), tmp_path)
    assert (progress.best_step, taken) == (1, 0)


def test_a_loss_that_is_not_finite_stops_it_and_keeps_the_checkpoint(tmp_path):
    task = task_on(1)
    fit(task, Schedule(2), tmp_path)
    with pytest.raises(InputError, match="loss is nan"):
        fit(replace(task, step=lambda state, _: (state, np.float32("nan"))), Schedule(4), tmp_path)
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["2"]


def test_a_write_that_failed_ends_the_fit_before_its_next_save(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "flush_to_disk", Mock(side_effect=OSError("no quota")))
    task = task_on(1, count(0, -1))  # only the first validation is a best one
    with pytest.raises(InputError, match="step 2 could not be saved"):
        fit(task, Schedule(5000, validate_every=2), tmp_path)
    assert '"step": 5000' not in (tmp_path / "metrics.jsonl").read_text()


def test_a_trace_and_events_are_written_for_tensorboard(tmp_path):
    fit(task_on(1), Schedule(20, profile=True), tmp_path)
    assert list(tmp_path.glob("tensorboard/plugins/profile/*/*.xplane.pb"))
    assert b"loss" in next(tmp_path.glob("tensorboard/events.*")).read_bytes()
