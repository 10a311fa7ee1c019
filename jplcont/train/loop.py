"""The one training loop."""

import logging
import math
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import jax
import numpy as np

from jplcont.data.batches import prefetched
from jplcont.errors import InputError
from jplcont.system import cluster, interrupts
from jplcont.system.progress import CHECKPOINTS, Progress
from jplcont.train.checkpoint import Checkpoints
from jplcont.train.monitor import Monitor
from jplcont.train.task import State, Task

_log = logging.getLogger(__name__)
_LOG_EVERY = 20
_SAVE_EVERY_SECONDS = 300
_PROFILED_STEPS = range(5, 15)


@dataclass(frozen=True)
class Schedule:
    steps: int
    validate_every: int = 0  # 0: never
    patience: int | None = None
    seconds: float | None = None
    profile: bool = False
    cooldown: float = 0.0  # the last share of the fit, in which the rates fall to 0

    def stalled(self, progress: Progress) -> bool:
        return progress.stale_validations >= (self.patience or math.inf)

    def last_step(self, progress: Progress) -> int:
        """A fit that runs out of patience cools down from its best state."""
        return min(self.steps, progress.cooling[1]) if self.stalled(progress) else self.steps

    def rate_scale(self, progress: Progress, share_of_time: float) -> np.float32:
        rate_scale = (1 - max(progress.step / self.steps, share_of_time)) / self.cooldown
        if self.stalled(progress):
            first, last = progress.cooling
            rate_scale = min(rate_scale, (last - progress.step) / (last - first))
        return np.float32(np.clip(rate_scale, 0, 1))


class _Due(IntEnum):
    """What the clock or the user asks for. Processes follow the most urgent of them."""

    NOTHING = 0
    SAVE = 1
    STOP = 2
    INTERRUPT = 3


def fit(task: Task, schedule: Schedule, folder: Path) -> tuple[State, Progress, int]:
    """Train, resuming from `folder` if it holds a checkpoint.

    Gives the best state, how far the fit has come, and the steps that were taken now.
    """
    with closing(Checkpoints(folder / CHECKPOINTS, task.abstract_state)) as checkpoints:
        progress = checkpoints.newest() or Progress()
        first_step = progress.step
        out_of_time = first_step and progress.seconds >= (schedule.seconds or math.inf)
        if not (out_of_time or finished(progress, schedule)):
            state = _train(task, schedule, progress, checkpoints, folder)
            if progress.best_step == progress.step:
                return state, progress, progress.step - first_step
            del state  # there may be no room for two tables
        progress.best_step = progress.best_step or progress.step  # it was never validated
        return checkpoints.restore(progress.best_step), progress, progress.step - first_step


def finished(progress: Progress, schedule: Schedule) -> bool:
    return progress.step >= schedule.last_step(progress)


def _train(
    task: Task, schedule: Schedule, progress: Progress, checkpoints: Checkpoints, folder: Path
) -> State:
    clock = time.perf_counter
    began, saved_at = clock() - progress.seconds, clock()
    limit = schedule.seconds or math.inf
    first_step = progress.step
    if first_step:
        _log.info("%s: resuming from step %d", task.name, first_step)
    state = checkpoints.restore(first_step) if first_step else task.first_state()

    with ExitStack() as stack:
        steps = range(first_step, schedule.steps)
        batches = stack.enter_context(prefetched(task.placed_batch, steps))
        monitor = stack.enter_context(closing(Monitor(task.name, folder, first_step)))
        interrupted = stack.enter_context(interrupts.deferred())
        trace = stack.enter_context(ExitStack())
        losses: list[jax.Array] = []
        stepping_seconds, timed_steps, tick = 0.0, 0, clock()
        share_of_time = progress.seconds / limit

        for taken, batch in enumerate(batches):
            if schedule.profile and taken == _PROFILED_STEPS.start:
                trace.enter_context(jax.profiler.trace(folder / "tensorboard"))
            if schedule.cooldown:
                batch.shared["rate_scale"] = schedule.rate_scale(progress, share_of_time)
            state, loss = task.compiled_step(state, batch)
            losses.append(loss)
            # Waiting a step late keeps the device busy without letting the queue grow.
            losses[-min(len(losses), 2)].block_until_ready()
            progress.step += 1
            if taken == _PROFILED_STEPS.stop:
                trace.close()

            due = _Due.NOTHING
            logged = taken == 0 or progress.step % _LOG_EVERY == 0
            if logged or not cluster.joined():
                if interrupted.is_set():
                    due = _Due.INTERRUPT
                elif clock() - began >= limit:
                    due = _Due.STOP
                elif clock() - saved_at > _SAVE_EVERY_SECONDS:
                    due = _Due.SAVE
                due = _Due(cluster.highest(due))
                share_of_time = cluster.highest(int(1e4 * min((clock() - began) / limit, 1))) / 1e4
            last = due == _Due.STOP or finished(progress, schedule)
            judged = last or progress.step % (schedule.validate_every or math.inf) == 0
            if not (judged or due or logged):
                continue

            checkpoints.check()
            mean_loss = float(sum(jax.device_get(losses)) / len(losses))
            if not math.isfinite(mean_loss):
                raise InputError(
                    f"the {task.name} loss is {mean_loss} by step {progress.step}: lower its "
                    "learning rate. The last good checkpoint is kept."
                )
            if taken:  # the first step holds the compilation
                stepping_seconds += clock() - tick
                timed_steps += len(losses)
            losses.clear()
            progress.seconds_per_step = (stepping_seconds or clock() - tick) / max(timed_steps, 1)
            rate = task.batches.targets_per_step / progress.seconds_per_step
            monitor.record(progress.step, loss=mean_loss, seconds=clock() - began, per_second=rate)

            if judged:
                _judge(task, state, schedule, progress, monitor)
            rewinds = schedule.stalled(progress) and progress.cooling[0] == progress.step
            if rewinds and progress.best_step < progress.step < schedule.last_step(progress):
                del state
                state = checkpoints.restore(progress.best_step)
            progress.seconds = clock() - began
            done = last or finished(progress, schedule)
            if done or due or rewinds or progress.best_step == progress.step:
                checkpoints.save(state, progress)
                saved_at = clock()

            steps_left = schedule.last_step(progress) - progress.step
            left = min(steps_left * progress.seconds_per_step, limit - progress.seconds)
            share = max(progress.step / schedule.steps, progress.seconds / limit, done)
            monitor.show(share, 0 if done else left, f"{rate:,.0f} {task.unit}/s")
            if done or due == _Due.INTERRUPT:
                break
            tick = clock()
        checkpoints.wait()  # while interrupts are still deferred
        if due == _Due.INTERRUPT:
            raise KeyboardInterrupt
    return state


def _judge(
    task: Task, state: State, schedule: Schedule, progress: Progress, monitor: Monitor
) -> None:
    """Note whether this state is the best so far. With nothing to validate on, the last is."""
    if task.validate is None:
        progress.best_step = progress.step
        return
    score = task.validate(state)
    monitor.record(progress.step, **{f"validation_{task.metric}": score})
    improved = progress.best_score is None or score > progress.best_score
    stalled = schedule.stalled(progress)
    # A tie goes to the longer training: a small validation set can score 0 for a while.
    if improved or score == progress.best_score:
        progress.best_step, progress.best_score = progress.step, score
    if not stalled:
        progress.stale_validations = 0 if improved else progress.stale_validations + 1
        length = math.ceil(progress.best_step * schedule.cooldown / (1 - schedule.cooldown))
        progress.cooling = progress.step, progress.step + length
