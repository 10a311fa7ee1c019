"""When a stored fit is reused, continued or started again."""

import logging
import math
import shlex
from collections.abc import Callable
from itertools import count
from pathlib import Path

from jplcont.data.checksum import digest
from jplcont.experiment.budget import Budget
from jplcont.experiment.fitting import Fitting
from jplcont.experiment.plan import Plan
from jplcont.experiment.settings import Settings
from jplcont.manifest import SERVED, Origin, Summary, slot_of
from jplcont.mesh import device_mesh
from jplcont.retention import length_of
from jplcont.train.progress import newest_progress
from jplcont.workdir import Stage, Workdir

_log = logging.getLogger(__name__)
_PRECISIONS = ("float32", "bfloat16")


class Fits:
    def __init__(self, workdir: Workdir, command: str, settings: Settings, budget: Budget) -> None:
        self._workdir, self._command, self._budget = workdir, command, budget
        self._settings = settings
        self._done: dict[str, Stage] = {}
        self._steps_run: dict[Path, int] = {}  # by this command
        self.summaries: dict[str, Summary] = {}

    def summary_of(self, stage: Stage) -> Summary:
        if "steps" not in stage.summary:  # gensim counts none
            return stage.summary
        return stage.summary | {"steps_run": self._steps_run.get(stage.folder, 0)}

    def stage(self, plan: Plan, learn: Callable[[Fitting], Summary]) -> Stage:
        if plan.slot in self._done:
            return self._done[plan.slot]
        workdir, minutes = self._workdir, plan.config.train.max_minutes
        replaced, last_fit = workdir.finished(plan.slot), self._last_fit(plan)

        # A single stage takes the earlier ones as they are, and its time limit is its own.
        asked_for = self._command in ("run", "table", _command_of(plan))
        stage = workdir.find(plan.slot, list(map(plan.recipe, self._precisions(plan))))
        cut_short = stage.summary["max_minutes"] if stage and stage.summary["out_of_time"] else None
        if asked_for and cut_short and cut_short < (minutes or math.inf):
            stage = None
        counted = asked_for or stage is None
        if stage is None:
            stage = self._fitted(plan, learn)
        elif stage != replaced:
            workdir.use(stage)
            if folder := stage.origin.get("fit"):
                workdir.use_fit(folder, stage.origin)
        if stage != replaced:
            self._say_what_is_set_aside(plan, stage, replaced, last_fit)
            workdir.thin()
        self._budget.spend(plan.kind, stage.summary["seconds"] * counted)
        self._done[plan.slot], self.summaries[plan.name] = stage, self.summary_of(stage)
        return stage

    def _precisions(self, plan: Plan) -> tuple[str, ...]:
        """Where the precision is left to the machine, a fit that began in either one will do."""
        automatic = self._settings.config.train.precision is None
        return _PRECISIONS if automatic else (plan.config.train.precision,)

    def _fitted(self, plan: Plan, learn: Callable[[Fitting], Summary]) -> Stage:
        workdir, train, steps_run = self._workdir, plan.config.train, 0
        command = "table" if self._command == "table" else _command_of(plan)
        origin = Origin(
            sources=[*plan.sources, *(plan.labels or [])],
            command=[command, *self._settings.flags()],
        )

        def folder_for(steps: int) -> Path:
            folder = self._folder_for(plan, steps)
            origin["fit"] = folder.name
            workdir.use_fit(folder.name, origin)
            return folder

        def fill(out: Path) -> Summary:
            nonlocal steps_run
            seconds = self._budget.allowance(plan.kind)
            fitting = Fitting(plan.config, device_mesh(), out, folder_for, workdir.fits, seconds)
            summary = learn(fitting)
            steps_run = summary.pop("steps_run", 0)
            return summary | {"max_minutes": train.max_minutes}

        recipe = plan.recipe(train.precision)
        stage = workdir.build(plan.slot, recipe, fill, together=True, origin=origin)
        self._steps_run[stage.folder] = steps_run
        return stage

    def _folder_for(self, plan: Plan, steps: int) -> Path:
        """The fit of this course that has come farthest without passing `steps`, or a new one."""

        def name(precision: str) -> str:
            return f"{plan.fit_slot or plan.slot}-{digest(plan.course(precision))}"

        fits, own = self._workdir.fits, name(plan.config.train.precision)
        reached = {
            folder: newest_progress(folder).step
            for precision in self._precisions(plan)
            for folder in sorted(fits.glob(f"{name(precision)}*"))
        }
        if usable := [folder for folder, step in reached.items() if 0 < step <= steps]:
            return max(usable, key=reached.__getitem__)
        folders = (fits / (f"{own}.{number}" if number else own) for number in count())
        return next(folder for folder in folders if not reached.get(folder))

    def _last_fit(self, plan: Plan) -> str | None:
        slot = plan.fit_slot or plan.slot
        folders = [name for name in self._workdir.manifest["fits"] if slot_of(name) == slot]
        return folders[-1] if folders else None

    def _say_what_is_set_aside(
        self, plan: Plan, stage: Stage, replaced: Stage | None, last_fit: str | None
    ) -> None:
        """That is an unfinished fit, or the one that was replaced, unless it was continued."""
        if plan.kind == SERVED:  # it goes with its scored fit
            return
        workdir, own = self._workdir, stage.origin.get("fit", "")
        steps, origin = None, None
        if replaced and replaced.origin.get("fit") != own:
            steps, origin = length_of(replaced.entry, workdir.manifest).steps, replaced.origin
        elif replaced and replaced.summary.get("steps", 0) > stage.summary.get("steps", 0):
            steps, origin = replaced.summary["steps"], replaced.origin
        if last_fit and last_fit != own:
            reached = newest_progress(workdir.fits / last_fit).step
            if reached > (steps or 0):
                steps, origin = reached, workdir.manifest["fits"][last_fit]
        if origin is None:
            return
        place, way_back = shlex.quote(f"--workdir={workdir.path}"), "the command that made it"
        if "command" in origin:
            command, *flags = origin["command"]
            way_back = f"`jplcont {command} {place} {shlex.join(flags)}`"
        _log.info(
            "%s: the earlier fit%s was set aside. To get it back, with its inputs as they were, "
            "run %s. To free its room, run `jplcont prune %s`.",
            *(plan.name, f" of {steps:,} steps" if steps else "", way_back, place),
        )


def _command_of(plan: Plan) -> str:
    return "train" if plan.kind == SERVED else plan.kind
