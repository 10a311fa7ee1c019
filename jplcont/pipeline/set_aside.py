"""Telling the user that a fit was set aside, and how to get it back."""

import logging
import shlex
from typing import NamedTuple

from jplcont.pipeline.remembered import INPUTS
from jplcont.system.manifest import SCORED, Origin, slot_of
from jplcont.system.progress import newest_progress
from jplcont.system.workdir import Workdir

_log = logging.getLogger(__name__)


class Fit(NamedTuple):
    steps: int
    origin: Origin


def last_fit(workdir: Workdir, slot: str) -> Fit | None:
    """The one that was last worked on: an unfinished fit, or else that of the stage in use."""
    finished = {
        (entry["origin"].get("fit"), entry["summary"].get("steps"))
        for entry in workdir.entries()
        if "origin" in entry
    }
    for folder, origin in reversed(workdir.manifest["fits"].items()):
        if slot_of(folder) == slot and (steps := newest_progress(workdir.fits / folder).step):
            if (folder, steps) not in finished:
                return Fit(steps, origin)
            break
    stage = workdir.finished(slot)
    stage = stage and (workdir.upstream(stage, SCORED) or stage)
    return Fit(stage.summary.get("steps", 0), stage.origin) if stage else None


def say_set_aside(name: str, fit: Fit, workdir: Workdir, present_flags: list[str]) -> None:
    place, way_back = shlex.quote(f"--workdir={workdir.path}"), "the command that made it"
    if "command" in fit.origin:
        command, *flags = fit.origin["command"]
        inputs = _of_inputs(flags)
        if inputs == _of_inputs(present_flags):  # they are remembered, and may be gone
            flags = [flag for flag in flags if flag not in inputs]
        way_back = f"`jplcont {command} {place} {shlex.join(flags)}`"
    _log.info(
        "%s: the earlier fit%s is set aside, among the latest two and the longest. To get it back, "
        "with its inputs as they were, run %s. To free its room, run `jplcont prune %s`.",
        *(name, f", at step {fit.steps:,}," if fit.steps else "", way_back, place),
    )


def _of_inputs(flags: list[str]) -> set[str]:
    return {flag for flag in flags if flag.removeprefix("--").startswith(INPUTS)}
