"""The command line: one absl flag for each setting, and the checks of what was given."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from absl import flags

from jplcont.cli.command_table import COMMANDS, LISTING, commands_using
from jplcont.config.parsing import flags_for, given_values
from jplcont.config.settings import AUTO, Config, overridden, setting
from jplcont.errors import InputError, check_not_url


@dataclass(frozen=True)
class CommandOptions:
    """Flags that shape one command's answer. None is stored. `COMMANDS` says whose each is."""

    json: bool = setting(False, "Print the result as one JSON object.")
    k: int = setting(10, "How many tracks to list.", 1)
    format: Literal["table", "json", "csv", "m3u"] = setting(
        AUTO, "The form of the lists; by default that of --out, or a table."
    )
    out: str | None = setting(None, "Where to write.")
    lists: str | None = setting(None, "A file of other systems' ranked lists, to score.")
    title: str | None = setting(None, "The title of a playlist with no tracks yet.")
    allow: str | None = setting(None, "A playlist file of the only tracks to list.")
    block: str | None = setting(None, "A playlist file of tracks never to list.")
    per_artist: int | None = setting(None, "Most tracks led by one artist in a list.", 1)
    explain: bool = setting(False, "Give each track's source and seed tracks.")
    distinct: bool = setting(True, "The ids of one song count as one.")
    team: str = setting("jplcont", "The team's name.")
    email: str = setting("team@example.org", "The team's address.")


_FORMS = {".json": "json", ".csv": "csv", ".m3u": "m3u", ".m3u8": "m3u"}


@dataclass(frozen=True)
class Request:
    command: str
    words: list[str]  # what follows the command
    workdir: str | None
    preset: str | None
    overrides: dict[str, Any]  # only the settings that were given
    options: CommandOptions


def defined() -> flags.FlagValues:
    values = flags_for(CommandOptions(), Config())
    flags.DEFINE_string("workdir", None, "The folder for everything stored.", flag_values=values)
    return values


def command_in(arguments: Sequence[str]) -> str | None:
    """The command among arguments that may not parse.

    >>> command_in(["--workdir", "run", "--json", "train", "--mistyped"])
    'train'
    """
    values = defined()
    with_a_value = {f"--{name}" for name in values if not values[name].boolean}
    words = (word for before, word in pairwise(["", *arguments]) if before not in with_a_value)
    return next((word for word in words if word in COMMANDS), None)


def parse(arguments: Sequence[str]) -> Request:
    values = defined()
    try:
        _, *words = values(["jplcont", *arguments])
    except flags.Error as error:
        page = f"{command_in(arguments) or 'COMMAND'} --help"
        raise InputError(f"{str(error).rstrip('.')}; see {page}") from None
    command = words[0] if words else ""
    if command not in COMMANDS:
        near = "".join(f"did you mean {name}? " for name in get_close_matches(command, COMMANDS, 1))
        raise InputError(f"{command!r} is not a command; {near}see --help")
    if words[1:] and not COMMANDS[command].arguments:
        raise InputError(f"unexpected argument {words[1]!r}; flags are written --name=value")
    if not values.workdir and COMMANDS[command].needs_workdir:
        raise InputError(f"{command} needs --workdir=FOLDER")

    overrides, options = (given_values(values, section) for section in (Config(), CommandOptions()))
    for place in values.workdir, options.get("out"):
        check_not_url(place or "")
    for name in options:
        if name != "k" and not COMMANDS[command].uses(name):  # every command accepts --k
            users = ", ".join(commands_using(name))
            raise InputError(f"--{name} is for {users}, not for {command}")
    usual = _FORMS.get(Path(options.get("out", "")).suffix.lower()) if command in LISTING else None
    usual = usual or ("json" if options.get("json") else "table")
    if options.get("json") and options.get("format", "json") != "json" and "out" not in options:
        raise InputError(f"--json and --format={options['format']} both need stdout; add --out")
    chosen = overridden(CommandOptions(), {"format": usual} | options)
    # A shell leaves the `~` of `--workdir=~/run` as it is.
    workdir = values.workdir and os.path.expanduser(values.workdir)  # noqa: PTH111
    return Request(command, words[1:], workdir, values.preset, overrides, chosen)
