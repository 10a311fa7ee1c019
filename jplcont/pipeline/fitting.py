"""What every fit in a workdir has in common."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from jax.sharding import Mesh

from jplcont.config.settings import Config
from jplcont.system import cluster
from jplcont.system.manifest import Summary
from jplcont.train.loop import Schedule, finished, fit
from jplcont.train.task import State, Task


@dataclass(frozen=True)
class Fitting:
    config: Config
    mesh: Mesh
    out: Path  # the stage's folder, which only the leading process may write to
    folder_for: Callable[[int], Path]  # of the checkpoints and logs of a fit of so many steps
    fits: Path  # holds those folders
    seconds: float | None

    def afresh(self, name: str) -> Self:
        """For a further, short fit of the same stage, which starts again when the stage does."""
        folder = self.fits / name
        if cluster.leading() and folder.exists():
            shutil.rmtree(folder)
        cluster.barrier()
        return replace(self, folder_for=lambda _: folder)

    def run(
        self,
        task: Task,
        steps: int,
        validate_every: int = 0,
        patience: int | None = None,
        cooldown: float = 0.0,
    ) -> tuple[State, Summary]:
        profile = self.config.train.profile
        schedule = Schedule(steps, validate_every, patience, self.seconds, profile, cooldown)
        state, progress, steps_run = fit(task, schedule, self.folder_for(steps))
        summary: Summary = {
            "steps": progress.step,
            "steps_run": steps_run,
            "seconds": progress.seconds,
            "seconds_per_step": progress.seconds_per_step,
            "out_of_time": not finished(progress, schedule),
        }
        if task.validate:
            summary["best_step"] = progress.best_step
            summary[f"validation_{task.metric}"] = progress.best_score
        return state, summary

    def new_matrix(self, name: str, rows: int) -> np.ndarray:
        """Zeros of the model's width: a mapped file, or in processes that write none, memory."""
        shape = (rows, self.config.model.width)
        if not cluster.leading():
            return np.zeros(shape, np.float32)
        matrix = np.lib.format.open_memmap(self.out / name, "w+", np.float32, shape)
        # Otherwise a full disk would end the process with SIGBUS instead of an error.
        if hasattr(os, "posix_fallocate"):
            with (self.out / name).open("r+b") as file:
                os.posix_fallocate(file.fileno(), 0, os.fstat(file.fileno()).st_size)
        return matrix
