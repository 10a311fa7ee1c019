"""When a stored fit is reused, continued or started again."""

import math
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

from jplcont.pipeline.budget import Budget
from jplcont.pipeline.fitting import Fitting
from jplcont.pipeline.plan import Plan
from jplcont.pipeline.remembered import Settings
from jplcont.pipeline.set_aside import Fit, last_fit, say_set_aside
from jplcont.system.checksum import digest
from jplcont.system.manifest import SERVED, Entry, Origin, Summary, slot_of
from jplcont.system.mesh import device_mesh
from jplcont.system.progress import newest_progress
from jplcont.system.workdir import Stage, Workdir

_PRECISIONS = ("float32", "bfloat16")


class Fits:
    def __init__(self, workdir: Workdir, command: str, settings: Settings, budget: Budget) -> None:
        self._workdir, self._command, self._budget = workdir, command, budget
        self._settings = settings
        self._preferred = self._upstream_to_bring_back()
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
        in_use = workdir.finished(plan.slot)
        # A served fit goes with its scored one, and needs no message of its own.
        earlier = None if plan.kind == SERVED else last_fit(workdir, plan.fit_slot or plan.slot)

        # A single stage takes the earlier ones as they are, and its time limit is its own.
        asked_for = self._command in ("run", "table", _command_of(plan))
        cache_keys = list(map(plan.cache_key, self._precisions(plan)))
        stage = workdir.find(plan.slot, cache_keys, self._preferred)
        cut_short = stage.summary["max_minutes"] if stage and stage.summary["out_of_time"] else None
        if asked_for and cut_short and cut_short < (minutes or math.inf):
            stage = None
        counted = asked_for or stage is None
        if stage is None:
            stage = self._fitted(plan, learn, earlier)
        elif stage != in_use:
            workdir.use(stage)
            if folder := stage.origin.get("fit"):
                workdir.use_fit(folder, workdir.manifest["fits"].get(folder, stage.origin))
            if earlier and earlier.origin != stage.origin:
                say_set_aside(plan.name, earlier, workdir, self._settings.flags())
        if stage != in_use:
            workdir.thin()
        self._budget.spend(plan.kind, stage.summary["seconds"] if counted else 0)
        self._done[plan.slot], self.summaries[plan.name] = stage, self.summary_of(stage)
        return stage

    def _upstream_to_bring_back(self) -> list[Any]:
        """Those of the fits that these very flags last made, if they have since been set aside.

        A cache key alone cannot tell vectors that a time limit cut short from their continuation.
        """
        flags, latest = set(self._settings.flags()), dict[str, Entry]()
        for entry in self._workdir.entries():
            if "origin" in entry and set(entry["origin"].get("command", [])[1:]) == flags:
                latest.setdefault(slot_of(entry["folder"]), entry)
        aside = [one for one in latest.values() if one in self._workdir.manifest["set_aside"]]
        return [identity for one in aside for identity in one["origin"]["sources"]]

    def _precisions(self, plan: Plan) -> tuple[str, ...]:
        """Where the precision is left to the machine, a fit that began in either one will do."""
        automatic = self._settings.config.train.precision is None
        return _PRECISIONS if automatic else (plan.config.train.precision,)

    def _fitted(
        self, plan: Plan, learn: Callable[[Fitting], Summary], earlier: Fit | None
    ) -> Stage:
        workdir, train, steps_run = self._workdir, plan.config.train, 0
        command = ["table" if self._command == "table" else _command_of(plan)]
        command += self._settings.flags()
        if plan.config.split.keep_copies and self._settings.config.split.keep_copies is None:
            command.append("--split.keep_copies")
        origin = Origin(sources=[*plan.upstream, *(plan.labels or [])], command=command)

        def folder_for(steps: int) -> Path:
            folder = self._folder_for(plan, steps)
            if earlier and earlier.origin.get("fit") != folder.name:
                say_set_aside(plan.name, earlier, workdir, command)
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

        cache_key = plan.cache_key(train.precision)
        stage = workdir.build(plan.slot, cache_key, fill, together=True, origin=origin)
        if earlier and "fit" not in origin:  # gensim keeps no checkpoints
            say_set_aside(plan.name, earlier, workdir, command)
        self._steps_run[stage.folder] = steps_run
        return stage

    def _folder_for(self, plan: Plan, steps: int) -> Path:
        """The plan's fit that has come farthest without passing `steps`, or a new one.

        Further folders of one checkpoint key end in `.1`, `.2` and so on.
        """

        def name(precision: str) -> str:
            return f"{plan.fit_slot or plan.slot}-{digest(plan.checkpoint_key(precision))}"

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


def _command_of(plan: Plan) -> str:
    return "train" if plan.kind == SERVED else plan.kind
