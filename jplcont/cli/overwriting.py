"""Keeps `--out` off the files that a model is made from, and off those that jplcont stores."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from jplcont.cli.flags import Request
from jplcont.config.settings import flattened
from jplcont.data.audio.files import is_audio_name
from jplcont.errors import InputError
from jplcont.pipeline.remembered import PATHS
from jplcont.recommend import additions, bundle
from jplcont.recommend.recommender import model_folders
from jplcont.system.manifest import MANIFEST
from jplcont.system.workdir import LOCK, OWN_NAMES, Workdir

_log = logging.getLogger(__name__)
_OF_A_BUNDLE = (*bundle.FILES, bundle.RECORD, additions.FOLDER)


def check_out(paths: Sequence[Path], request: Request) -> None:
    """Refuse to write these files if that would lose an input, or anything stored."""
    options, of_model = request.options, list(_of_model(request.workdir or ""))
    own = [
        *request.words,
        request.overrides.get("playlists"),
        options.allow,
        options.block,
        options.lists,
    ]
    read = [Path(os.path.expanduser(path)) for path in own if path]  # noqa: PTH111
    read += [path for name, path in of_model if name != "audio"]
    has_audio = any(name == "audio" for name, _ in of_model)
    for out in paths:
        _check_not_stored(out, exporting=request.command == "export")
        if out.is_file() and any(_holds(path, out) for path in read):
            raise InputError(f"--out would overwrite {out}, an input of the model or this command")
        if out.is_file() and has_audio and is_audio_name(out.resolve().name):
            raise InputError(f"--out would overwrite the audio file {out}")
    for name, folder in dict.fromkeys(of_model):
        if name not in ("playlists", "test") or not paths[0].resolve().is_relative_to(
            folder.resolve()
        ):
            continue
        if name == "test" or request.command in ("export", "evaluate"):
            raise InputError(f"--out is inside --{name}, and would be read as playlists")
        _log.warning("%s is inside --playlists, so the next training learns from it.", paths[0])


def _of_model(place: str) -> Iterator[tuple[str, Path]]:
    """Its inputs by flag, with those of its workdir and of the fits that were set aside."""
    home, folder = model_folders(place)
    given = list(flattened(bundle.read_description(folder)[0]).items())
    if (home / MANIFEST).is_file():
        manifest = Workdir(home).manifest
        given += manifest["settings"].get("overrides", {}).items()
        for origin in manifest["fits"].values():
            for flag in origin.get("command", []):
                name, _, value = flag.removeprefix("--").partition("=")
                given.append((name, value))
    for name, path in dict.fromkeys(given):
        if name in PATHS and path:
            yield name, Path(path)


def _check_not_stored(out: Path, *, exporting: bool) -> None:
    """Refuse a place that belongs to any workdir or exported model."""
    real = out.resolve()
    for folder in real.parents:
        within = real.relative_to(folder)
        own = any(within.is_relative_to(name) for name in (MANIFEST, LOCK, *OWN_NAMES))
        if own and (folder / MANIFEST).is_file():
            raise InputError(f"--out would overwrite {out}, a part of the workdir {folder}")
        if within.parts[0] in _OF_A_BUNDLE and bundle.is_bundle(folder):
            raise InputError(f"--out would overwrite {out}, a part of the model {folder}")
    vectors = real.name in bundle.VECTOR_FILES and real.exists()
    if vectors and not exporting and bundle.is_bundle(real.parent / bundle.EXPORTED):
        raise InputError(f"--out would overwrite {out}, a part of the export {real.parent}")


def _holds(path: Path, file: Path) -> bool:
    """Whether `path` is that file, or a folder with it, by any name or link."""
    # Unlike Path's methods, these take a track's name that is too long for a path.
    files = path.rglob("*") if os.path.isdir(path) else [path]  # noqa: PTH112
    return any(os.path.isfile(one) and file.samefile(one) for one in files)  # noqa: PTH113
