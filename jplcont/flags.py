"""The command line: one absl flag for each setting, and the help page."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import Field, dataclass
from difflib import get_close_matches
from typing import Any, Literal, get_args, get_origin

from absl import flags

from jplcont.config import Config, leaves
from jplcont.errors import InputError
from jplcont.presets import PRESETS

COMMANDS = {
    "demo": "Generate a small corpus with audio, and run everything on it.",
    "run": "From --playlists [--tracks] [--audio or --features] to a model and its scores.",
    "table": "Compare SASRec and BERT4Rec from each kind of starting table; inputs as for run.",
    "recommend": "Continue the playlist given as TRACK_ID ..., or each one in --playlists.",
    "prepare": "Read and check the inputs, and store them in the workdir.",
    "spectrograms": "Turn the audio into log-mel spectrograms.",
    "word2vec": "Learn track vectors from the playlists.",
    "cnn": "Learn to predict those vectors from audio or features.",
    "train": "Train the recommender.",
    "evaluate": "Score the trained recommender on the held-out tracks.",
}


@dataclass(frozen=True)
class Request:
    command: str
    track_ids: list[str]
    workdir: str | None
    preset: str | None
    overrides: dict[str, Any]  # only the settings that were given
    k: int
    json: bool


def _defined() -> flags.FlagValues:
    values = flags.FlagValues()
    own: dict[str, Any] = {"flag_values": values, "module_name": __name__}
    flags.DEFINE_string("workdir", None, "The folder for everything stored.", **own)
    flags.DEFINE_enum("preset", None, list(PRESETS), "Settings to start from.", **own)
    flags.DEFINE_integer("k", 10, "recommend: how many tracks.", lower_bound=1, **own)
    flags.DEFINE_bool("json", False, "Print the result as one JSON object.", **own)
    for name, field, default in leaves(Config()):
        _define(name, field, default, own)
    return values


def _define(name: str, field: Field[Any], default: Any, own: dict[str, Any]) -> None:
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


def parse(arguments: Sequence[str]) -> Request:
    values = _defined()
    try:
        _, *words = values(["jplcont", *arguments])
    except flags.Error as error:
        raise InputError(f"{error}".rstrip(".") + "; see --help") from None
    command = words[0] if words else ""
    if command not in COMMANDS:
        near = "".join(f"did you mean {name}? " for name in get_close_matches(command, COMMANDS, 1))
        raise InputError(f"{command!r} is not a command; {near}see --help")
    if words[1:] and command != "recommend":
        raise InputError(f"unexpected argument {words[1]!r}; flags are written --name=value")
    if not values.workdir and command != "demo":
        raise InputError(f"{command} needs --workdir=FOLDER")

    overrides = {name: values[name].value for name, *_ in leaves(Config()) if values[name].present}
    for name, value in overrides.items():
        if value == "" or (isinstance(value, float) and not math.isfinite(value)):
            raise InputError(f"--{name}={value} has no usable value")
    return Request(
        command, words[1:], values.workdir, values.preset, overrides, values.k, values.json
    )


def _entries(texts: Mapping[str, str], column: int) -> Iterator[str]:
    for name, text in texts.items():
        first, *rest = textwrap.wrap(text, 98 - column)
        yield f"  {name:<{column}}{first}"
        yield from (" " * (column + 2) + line for line in rest)


def help_page() -> str:
    values = _defined()
    texts = {"--flagfile": "Read more flags from a file, one a line."}
    for name in values:
        default = values[name].default
        texts[f"--{name}"] = values[name].help + (f" [{default}]" if default else "")
    return "\n".join(
        [
            "usage: python -m jplcont.launch COMMAND --workdir=FOLDER [--flag=value ...]",
            "\nCommands. Each does the earlier stages that it needs, and skips what is done.",
            *_entries(COMMANDS, 14),
            "\nFlags, with [defaults]. Sizes and rates with none follow the data and the hardware.",
            *_entries(texts, 30),
        ]
    )
