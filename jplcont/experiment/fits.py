"""When a stored fit is reused, continued or started again."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jplcont.config import PLAIN, Config, flattened
from jplcont.experiment.budget import Budget
from jplcont.experiment.fitting import Fitting
from jplcont.mesh import device_mesh
from jplcont.workdir import Stage, Summary, Workdir

# The settings that matter to each kind of fit, which is named after its command.
_SETTINGS = {
    "word2vec": ("word2vec.",),
    "cnn": ("cnn.", "eval.validation_queries"),
    "train": ("model.", "table.", "train.", "eval.validation_queries"),
    "served": (),  # its scored fit's identity covers them
}
_SHARED = ("seed", "model.width", "train.precision")
_NO_EFFECT = ("train.max_minutes", "train.served", "train.profile", "table.vectors", "cnn.dilated")
# These decide only where a fit stops, so its checkpoints stay good when they change.
_STOPS = (".epochs", ".steps", ".patience")


@dataclass(frozen=True)
class Plan:
    kind: str
    name: str  # for the user
    slot: str
    config: Config
    sources: list[Any]  # identities of what it learns from
    labels: Any = None  # what else its output depends on; a change here needs no training
    fit_slot: str = ""  # where its checkpoints are, if not under `slot`

    def course(self) -> list[Any]:
        """What decides every step."""
        return [self._settings(stops=False), self.sources]

    def recipe(self) -> list[Any]:
        return [self.course(), self._settings(stops=True), self.labels]

    def _settings(self, stops: bool) -> dict[str, Any]:
        return {
            name: value
            for name, value in flattened(self.config).items()
            if name.startswith(_SETTINGS[self.kind] + _SHARED)
            if name not in _NO_EFFECT and name.endswith(_STOPS) == stops
            if (name, value) not in PLAIN.items()  # so the fits of format version 1 stay current
        }


class Fits:
    def __init__(self, workdir: Workdir, command: str, budget: Budget) -> None:
        self._workdir, self._command, self._budget = workdir, command, budget
        self._done: dict[str, Stage] = {}
        self.summaries: dict[str, Summary] = {}

    def stage(self, plan: Plan, learn: Callable[[Fitting], Summary]) -> Stage:
        if plan.slot in self._done:
            return self._done[plan.slot]
        workdir, minutes = self._workdir, plan.config.train.max_minutes

        fit_slot = plan.fit_slot or plan.slot

        def fill(out: Path) -> Summary:
            checkpoints = workdir.fit_folder(fit_slot, plan.course())
            seconds = self._budget.allowance(plan.kind)
            summary = learn(Fitting(plan.config, device_mesh(), out, checkpoints, seconds))
            return summary | {"max_minutes": minutes}

        # A single stage takes the earlier ones as they are, and its time limit is its own.
        asked_for = self._command in ("run", "table", plan.kind.replace("served", "train"))
        stage = workdir.finished(plan.slot, plan.recipe())
        cut_short = stage.summary["max_minutes"] if stage and stage.summary["out_of_time"] else None
        if asked_for and cut_short and cut_short < (minutes or math.inf):
            stage = None
        counted = asked_for or stage is None
        if stage is None:
            stage = workdir.build(plan.slot, plan.recipe(), fill, together=True)
            workdir.delete_other_fits(fit_slot, plan.course())
        self._budget.spend(plan.kind, stage.summary["seconds"] * counted)
        self._done[plan.slot], self.summaries[plan.name] = stage, stage.summary
        return stage
