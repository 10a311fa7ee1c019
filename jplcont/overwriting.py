"""Keeps `--out` off the files that a model is made from, and off those that jplcont stores."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from jplcont import additions
from jplcont.bundle import FILES, is_bundle, read_description
from jplcont.config import flattened
from jplcont.data.audio_files import is_audio_name
from jplcont.errors import InputError
from jplcont.experiment.settings import PATHS
from jplcont.flags import Request
from jplcont.manifest import MANIFEST
from jplcont.recommend import model_folders
from jplcont.workdir import LOCK, OWN_NAMES, Workdir

Input = tuple[str, Path]  # what it was given as, and where it is


def check_out(paths: Iterable[Path], request: Request) -> None:
    """Refuse to write these files if that would lose an input, or anything stored."""
    inputs = [*_of_command(request), *_of_model(request.workdir or "")]
    for out in paths:
        _check_not_stored(out)
        _check_not_read(out, inputs)


def _of_command(request: Request) -> Iterator[Input]:
    options = request.options
    for path in (*request.words, request.overrides.get("playlists"), options.allow, options.block):
        if path:
            yield "an input of this command", Path(os.path.expanduser(path))  # noqa: PTH111


def _of_model(place: str) -> Iterator[Input]:
    """With those that its workdir remembers, and those of the fits that were set aside."""
    home, folder = model_folders(place)
    given = list(flattened(read_description(folder)[0]).items())
    if (home / MANIFEST).is_file():
        manifest = Workdir(home).manifest
        given += manifest["settings"].get("overrides", {}).items()
        for origin in manifest["fits"].values():
            for flag in origin.get("command", []):
                name, _, value = flag.removeprefix("--").partition("=")
                given.append((name, value))
    for name, path in dict.fromkeys(given):
        if name in PATHS and path:
            yield f"the model's --{name}", Path(path)


def _check_not_stored(out: Path) -> None:
    """Refuse a place that belongs to any workdir or exported model."""
    real = out.resolve()
    for folder in real.parents:
        first = real.relative_to(folder).parts[0]
        own = {MANIFEST, LOCK, *(Path(name).parts[0] for name in OWN_NAMES)}
        if first in own and (folder / MANIFEST).is_file():
            raise InputError(f"--out would overwrite {out}, a part of the workdir {folder}")
        if first in (*FILES, additions.FOLDER) and is_bundle(folder):
            raise InputError(f"--out would overwrite {out}, a part of the model {folder}")


def _check_not_read(out: Path, inputs: Iterable[Input]) -> None:
    """Refuse a file that is one of the `inputs`, or that lies in one, by any name or link."""
    if not out.is_file():
        return
    for role, path in inputs:
        if role.endswith("--audio"):  # playlists are often kept beside the music
            read = is_audio_name(out.resolve().name)
        else:
            files = path.rglob("*") if os.path.isdir(path) else [path]  # noqa: PTH112
            read = any(os.path.isfile(one) and out.samefile(one) for one in files)  # noqa: PTH113
        if read:
            raise InputError(f"--out would overwrite {out}, which is read as {role}")
