"""The command line: one absl flag for each setting, and the help page."""

import math
import os
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from absl import flags

from jplcont.config.presets import PRESETS
from jplcont.config.settings import AUTO, Config, leaves, overridden, setting
from jplcont.errors import InputError, check_not_url

COMMANDS = {
    "demo": "Generate a small corpus with audio, and run everything on it.",
    "run": "From --playlists [--tracks] [--audio or --features] to a model and its scores.",
    "table": "Compare SASRec and BERT4Rec from each kind of starting table; inputs as for run.",
    "recommend": 'Continue TRACK ... (ids, Spotify links or "artist - title"), a playlist FILE, '
    "or just a --title.",
    "similar": "List the tracks most like each TRACK.",
    "add": "Add new tracks to the model: audio FILE or FOLDER ..., or --features [--tracks].",
    "export": "Write the vectors and a self-contained model to --out.",
    "challenge": "Answer a RecSys 2018 challenge_set.json FILE with a submission in --out.",
    "report": "Write the scores and figures as one HTML page, and as tables.",
    "prepare": "Read and check the inputs, and store them in the workdir.",
    "spectrograms": "Turn the audio into log-mel spectrograms.",
    "word2vec": "Learn track vectors from the playlists.",
    "cnn": "Learn to predict those vectors from audio or features.",
    "train": "Train the recommender.",
    "evaluate": "Score the trained recommender on the held-out tracks.",
    "prune": "Delete the fits that were set aside, to free their room.",
}
LISTING = ("recommend", "similar")
_WITH_WORDS = (*LISTING, "add", "challenge")


@dataclass(frozen=True)
class CommandOptions:
    """Flags that shape one command's answer. None is stored."""

    json: bool = setting(False, "Print the result as one JSON object.")
    k: int = setting(10, "recommend, similar: how many tracks.", 1)
    format: Literal["table", "json", "csv", "m3u"] = setting(
        AUTO, "recommend, similar: the form of the lists; by default that of --out, or a table."
    )
    out: str | None = setting(None, "recommend, similar, export, challenge: where to write.")
    title: str | None = setting(None, "recommend: the title of a playlist with no tracks yet.")
    allow: str | None = setting(None, "recommend: a playlist file of the only tracks to list.")
    block: str | None = setting(None, "recommend: a playlist file of tracks never to list.")
    per_artist: int | None = setting(None, "recommend: most tracks led by one artist in a list.", 1)
    explain: bool = setting(False, "recommend: give each track's source and seed tracks.")
    distinct: bool = setting(True, "recommend, similar: the ids of one song count as one.")
    team: str = setting("jplcont", "challenge: the team's name.")
    email: str = setting("team@example.org", "challenge: the team's address.")


_FORMS = {".json": "json", ".csv": "csv", ".m3u": "m3u", ".m3u8": "m3u"}


@dataclass(frozen=True)
class Request:
    command: str
    words: list[str]  # what follows the command
    workdir: str | None
    preset: str | None
    overrides: dict[str, Any]  # only the settings that were given
    options: CommandOptions


def _defined() -> flags.FlagValues:
    values = flags.FlagValues()
    own: dict[str, Any] = {"flag_values": values, "module_name": __name__}
    flags.DEFINE_string("workdir", None, "The folder for everything stored.", **own)
    flags.DEFINE_enum("preset", None, list(PRESETS), "Settings to start from.", **own)
    for name, field, default in (*leaves(CommandOptions()), *leaves(Config())):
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
    if words[1:] and command not in _WITH_WORDS:
        raise InputError(f"unexpected argument {words[1]!r}; flags are written --name=value")
    if not values.workdir and command != "demo":
        raise InputError(f"{command} needs --workdir=FOLDER")

    overrides, options = (_given(values, section) for section in (Config(), CommandOptions()))
    for place in values.workdir, options.get("out"):
        check_not_url(place or "")
    for name, field, _ in leaves(CommandOptions()):
        users, colon, _ = field.metadata["help"].partition(":")
        if name in options.keys() - {"k"} and colon and command not in users.split(", "):
            raise InputError(f"--{name} is for {users}, not for {command}")
    usual = _FORMS.get(Path(options.get("out", "")).suffix.lower()) if command in LISTING else None
    usual = usual or ("json" if options.get("json") else "table")
    if options.get("json") and options.get("format", "json") != "json" and "out" not in options:
        raise InputError(f"--json and --format={options['format']} both need stdout; add --out")
    chosen = overridden(CommandOptions(), {"format": usual} | options)
    # A shell leaves the `~` of `--workdir=~/run` as it is.
    workdir = values.workdir and os.path.expanduser(values.workdir)  # noqa: PTH111
    return Request(command, words[1:], workdir, values.preset, overrides, chosen)


def _given(values: flags.FlagValues, section: Any) -> dict[str, Any]:
    given = {name: values[name].value for name, *_ in leaves(section) if values[name].present}
    for name, value in given.items():
        if value == "" or (isinstance(value, float) and not math.isfinite(value)):
            raise InputError(f"--{name}={value} has no usable value")
    return given


def _entries(texts: Mapping[str, str], column: int) -> Iterator[str]:
    for name, text in texts.items():
        first, rest = f"  {name:<{column}}", " " * (column + 2)
        yield textwrap.fill(text, 100, initial_indent=first, subsequent_indent=rest)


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
