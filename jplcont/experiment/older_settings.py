"""The settings of a workdir from an earlier release, completed so that its fits continue."""

import json
from pathlib import Path
from typing import Any

from jplcont.config import PLAIN, filled
from jplcont.data.stored import reporting_damage
from jplcont.experiment.choices import SIZES, Choices
from jplcont.experiment.plan import PRECISION
from jplcont.experiment.settings import FOR_ONE_COMMAND
from jplcont.manifest import MODEL
from jplcont.presets import Hardware, configured, sized
from jplcont.workdir import Workdir

_RESIZED = ("model.", "train.", "cnn.batch_size")
_FOLLOWING = ("model.heads", "model.hidden", "train.validate_every", PRECISION)


def saved_settings(workdir: Workdir) -> dict[str, Any]:
    saved, inputs = workdir.settings, workdir.finished("inputs")
    if "choices" in saved or "overrides" not in saved or inputs is None:
        return saved
    last = _read(workdir.path / "config.json")
    if "defaults" not in saved and last and workdir.fits.is_dir():
        saved = saved | {"overrides": _first_defaults(last) | saved["overrides"]}
    if not last.get("train.batch_size"):  # `prepare` leaves the sizes open
        model = workdir.finished(MODEL)
        last = _read(model.folder / "model.json").get("config", {}) if model else {}
    if not (last or workdir.fits.is_dir()):
        return saved

    asked = configured(saved["preset"], saved["overrides"])
    sizes = {name: last.get(name) for names in SIZES.values() for name in names}
    config = sized(filled(asked, sizes), inputs.summary["entries"], Hardware(False, 1, False))
    choices = Choices({}, inputs.summary["digest"])
    choices.remember_older_split(config)
    if last:
        choices.remember_sizes(SIZES, asked, config)
    return saved | {"choices": choices.stored}


def _read(path: Path) -> dict[str, Any]:
    with reporting_damage(path):
        return json.loads(path.read_bytes()) if path.is_file() else {}


def _first_defaults(last: dict[str, Any]) -> dict[str, Any]:
    """Those of release 0.1, written out. `last` has every setting of its last command."""
    return PLAIN | {
        name: value
        for name, value in last.items()
        if name.startswith(_RESIZED) and value is not None
        if not name.startswith(FOR_ONE_COMMAND) and name not in _FOLLOWING
    }
