"""One absl flag for each setting, which checks a value from the command line or from Python."""

import math
import os
from collections.abc import Mapping
from difflib import get_close_matches
from itertools import chain
from typing import Any, Literal, get_args, get_origin

from absl import flags

from jplcont.config.presets import PRESETS
from jplcont.config.settings import Config, leaves
from jplcont.errors import InputError


def flags_for(*sections: Any) -> flags.FlagValues:
    values = flags.FlagValues()
    own: dict[str, Any] = {"flag_values": values, "module_name": __name__}
    flags.DEFINE_enum("preset", None, list(PRESETS), "Settings to start from.", **own)
    for name, field, default in chain.from_iterable(map(leaves, sections)):
        text, bounds = field.metadata["help"], (field.metadata["low"], field.metadata["high"])
        kinds = get_args(field.type) or (field.type,)
        if get_origin(field.type) is Literal:
            flags.DEFINE_enum(name, default, kinds, text, **own)
        elif bool in kinds:
            flags.DEFINE_bool(name, default, text, **own)
        elif int in kinds:
            flags.DEFINE_integer(name, default, text, *bounds, **own)
        elif float in kinds:
            flags.DEFINE_float(name, default, text, *bounds, **own)
        else:
            flags.DEFINE_string(name, default, text, **own)
    return values


def given_values(values: flags.FlagValues, section: Any) -> dict[str, Any]:
    given = {name: values[name].value for name, *_ in leaves(section) if values[name].present}
    for name, value in given.items():
        if value == "" or (isinstance(value, float) and not math.isfinite(value)):
            raise InputError(f"--{name}={value} has no usable value")
    return given


def parsed_settings(settings: Mapping[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """The preset and the other settings, from their flags' names. None leaves one automatic.

    >>> parsed_settings({"preset": "paper", "train.steps": 500, "model.width": None})
    ('paper', {'train.steps': 500})
    """
    values = flags_for(Config())
    for name, value in settings.items():
        if name not in values:
            near = "".join(
                f"; did you mean {one}?" for one in get_close_matches(str(name), values, 1)
            )
            raise InputError(f"{name!r} is not a setting{near}")
        if value is not None:
            text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
            try:
                values(["jplcont", f"--{name}={text}"])
            except flags.Error as error:
                raise InputError(str(error)) from None
    return values["preset"].value, given_values(values, Config())
