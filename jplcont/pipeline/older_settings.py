"""The settings of a workdir from an earlier release, completed so that its fits continue."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any, get_args

from jplcont.config.presets import configured
from jplcont.config.settings import PLAIN, PUBLISHED, Config, TableConfig, filled, overridden
from jplcont.errors import InputError
from jplcont.pipeline.choices import SIZES, Choices
from jplcont.pipeline.plan import PRECISION
from jplcont.pipeline.remembered import FOR_ONE_COMMAND, TABLE_KINDS, cell_config
from jplcont.system.files import reporting_damage
from jplcont.system.given import given_in, is_given
from jplcont.system.manifest import MODEL, slot_of
from jplcont.system.workdir import Workdir

_RESIZED = ("model.", "train.", "cnn.batch_size")
_FOLLOWING = ("model.heads", "model.hidden", "train.validate_every", PRECISION)


def saved_settings(workdir: Workdir) -> dict[str, Any]:
    saved, inputs = workdir.settings, workdir.finished("inputs")
    for name, path in saved.get("overrides", {}).items():
        if is_given(path):
            saved["overrides"][name] = given_in(workdir.path, path)
    if "choices" in saved or "overrides" not in saved or inputs is None:
        return saved
    last = _read(workdir.path / "config.json")
    if "defaults" not in saved and last and workdir.fits.is_dir():
        saved = saved | {"overrides": _first_defaults(last) | saved["overrides"]}
    trained = list(_model_settings(workdir))
    if not (trained or workdir.fits.is_dir()):
        return saved

    preset, overrides = saved["preset"], saved["overrides"]
    inits = get_args(TableConfig.__annotations__["init"])
    cells = [
        cell_config(preset, overrides, {"model.kind": kind, "table.init": init})
        for kind, init in product(TABLE_KINDS, inits)
    ]
    # Only the last command's settings tell of an unfinished fit, but a model's own are surer.
    choices = Choices({}, inputs.summary["digest"])
    slots = {*workdir.manifest["stages"], *map(slot_of, workdir.manifest["fits"])}
    begun = [kind for kind in SIZES if kind != "train" or MODEL in slots]
    for values in last, *trained:
        _remember_sizes(choices, cells, values, inputs.summary["entries"])
        asked = [configured(preset, overrides)]
        for config in _remember_sizes(choices, asked, values, inputs.summary["entries"]):
            choices.remember_older_split(begun, config)
    return saved | {"choices": choices.stored}


def _remember_sizes(
    choices: Choices, family: list[Config], values: dict[str, Any], entries: int
) -> list[Config]:
    """The sizes among these `values` for the whole `family`, if one of it leads to them all.

    Gives the family with those sizes.
    """
    from jplcont.pipeline.sizing import sized  # with JAX, which `prepare` otherwise does without
    from jplcont.system.hardware import Hardware

    sizes = {name: values.get(name) for names in SIZES.values() for name in names}
    pairs = []
    for asked in family:
        with suppress(InputError):  # not every cell of a table goes with every setting
            pairs.append((asked, sized(filled(asked, sizes), entries, Hardware(False, 1, False))))
    stored = overridden(Config(), PUBLISHED | values)
    if any(choices.is_same_fit(config, stored) for _, config in pairs):
        for asked, config in pairs:
            choices.remember_sizes(SIZES, asked, config)
    return [config for _, config in pairs]


def _model_settings(workdir: Workdir) -> Iterator[dict[str, Any]]:
    for slot in workdir.manifest["stages"]:
        if (stage := workdir.finished(slot)) and "split" in stage.summary:
            with suppress(InputError, KeyError):  # loading a damaged model reports it
                yield _read(stage.folder / "model.json")["config"]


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
