"""The help: a short page of commands, a page for each command, and one of every flag."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from types import NoneType
from typing import get_args

from absl import flags

from jplcont.cli.command_table import COMMANDS, commands_using
from jplcont.cli.flags import CommandOptions, command_in, defined
from jplcont.config.settings import Config, flattened, leaves

_PROGRAM = "python -m jplcont.launch"
_WIDTH = 100
_MOST_UNGROUPED = 20  # flags
_GENERAL, _INPUTS = "General", "Inputs"
_HEADINGS = {  # Any other section goes by its own name.
    "columns": _INPUTS,
    "split": "What is held out",
    "word2vec": "Word2Vec",
    "cnn": "Content encoder",
    "model": "Sequence model",
    "table": "Track table",
    "train": "Training",
    "rerank": "Reranking",
    "eval": "Evaluation",
}


def help_page(arguments: Sequence[str]) -> str | None:
    """The page that these arguments ask for, if any."""
    if "--helpfull" in arguments:
        paragraphs = [*_commands(), *_flags(_every_flag())]
    elif arguments and not {"--help", "-h"} & set(arguments):
        return None
    elif name := command_in(arguments):
        paragraphs = list(_command(name))
    else:
        more = f"`{_PROGRAM} COMMAND --help` gives a command's flags and an example."
        paragraphs = [*_commands(), f"{more}\n--helpfull lists every flag."]
    return "\n\n".join(paragraphs)


def _commands() -> Iterator[str]:
    yield f"usage: {_PROGRAM} COMMAND --workdir=FOLDER [--flag=value ...]"
    heading = "Commands. Each does the earlier stages that it needs, and skips what is done."
    yield _listing(heading, {name: command.purpose for name, command in COMMANDS.items()}, 14)


def _command(name: str) -> Iterator[str]:
    command = COMMANDS[name]
    workdir = "--workdir=FOLDER" if command.needs_workdir else ""
    words = filter(None, [name, workdir, command.arguments, "[--flag=value ...]"])
    yield _wrapped(f"{command.purpose} {command.details}")
    yield f"usage: {_PROGRAM} {' '.join(words)}"
    yield f"Example:\n  {_PROGRAM} {command.example}"
    yield from _flags({flag: text for flag, text in _texts().items() if command.uses(flag)})


def _every_flag() -> dict[str, str]:
    """An option is refused by the other commands, so it names its own."""
    texts = _texts()
    for name in flattened(CommandOptions()).keys() - {"json"}:
        texts[name] = f"For {', '.join(commands_using(name))}. {texts[name]}"
    return texts


def _texts() -> dict[str, str]:
    values = defined()
    automatic = {
        name
        for name, field, default in leaves(Config())
        if default is None and NoneType not in get_args(field.type)
    }
    return {
        name: values[name].help + (" [auto]" if name in automatic else _default(values[name]))
        for name in values
    }


def _default(flag: flags.Flag) -> str:
    if flag.boolean:
        return f" [on; --no{flag.name} turns it off]" if flag.default else " [off]"
    return "" if flag.default is None else f" [{flag.default}]"


def _flags(texts: Mapping[str, str]) -> Iterator[str]:
    groups: dict[str, dict[str, str]] = {}
    texts = {**texts, "flagfile": "Read more flags from a file, one a line."}
    for name, text in texts.items():
        heading = _heading(name) if len(texts) > _MOST_UNGROUPED else "Flags"
        groups.setdefault(heading, {})[f"--{name}"] = text
    column = max(map(len, texts)) + len("--  ")
    for heading, group in groups.items():
        yield _listing(f"{heading}:", group, column)
    if any(text.endswith("[auto]") for text in texts.values()):
        yield "Defaults are in brackets. [auto] follows the data, the hardware and the other flags."


def _heading(name: str) -> str:
    section, dot, _ = name.partition(".")
    if dot:
        return _HEADINGS.get(section, section.capitalize())
    return _INPUTS if hasattr(Config, name) and name != "seed" else _GENERAL


def _listing(heading: str, texts: Mapping[str, str], column: int) -> str:
    entries = (_wrapped(text, f"  {name:<{column}}") for name, text in texts.items())
    return "\n".join([heading, *entries])


def _wrapped(text: str, label: str = "") -> str:
    indent = " " * len(label)
    return textwrap.fill(
        text, _WIDTH, initial_indent=label, subsequent_indent=indent, break_on_hyphens=False
    )
