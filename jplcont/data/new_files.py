"""Ids for audio files that are added to a model."""

import filecmp
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from jplcont.data.audio_files import files_by_id, is_audio_name, plain_path
from jplcont.data.catalog import Catalog
from jplcont.data.lookup import TrackFinder
from jplcont.errors import InputError


def named_files(
    paths: Sequence[Path], known: Catalog, details: Catalog, added: Sequence[str] = ()
) -> dict[str, Path]:
    """These files, and those in these folders. One that the model has keeps its `known` id.

    None takes the place of another file that was `added` before: it gets its path as its id.
    """
    named: list[tuple[str, Path]] = []
    for path in paths:
        if path.is_dir():
            named += files_by_id(path, Catalog.from_ids(known.ids).merged(details)).items()
        elif path.is_file():
            named.append((path.stem, path))
        else:
            raise InputError(f"{path}: no such audio file or folder")
    if is_audio_name(known.ids[0]):
        named = _in_a_library(named, known, details)
    earlier = dict(known.take(known.indices(added)).frame.select("track_id", "audio_path").rows())
    files: dict[str, Path] = {}
    for track_id, path in named:
        if track_id in earlier and not _is_copy(plain_path(path), earlier[track_id]):
            track_id = plain_path(path)
        if plain_path(files.setdefault(track_id, path)) != plain_path(path):
            raise InputError(
                f"{path} and {files[track_id]} would get the same id; give a folder that holds both"
            )
    return files


def _in_a_library(
    named: list[tuple[str, Path]], known: Catalog, details: Catalog
) -> list[tuple[str, Path]]:
    """Where ids are paths, a name says little: every album may have its `01 Intro.mp3`."""
    paths, ids = [plain_path(path) for _, path in named], [track_id for track_id, _ in named]
    alike, taken, given = (
        TrackFinder(known).indices(paths),
        known.indices(ids),
        details.indices(ids),
    )
    uses = Counter(ids)
    for place, path in enumerate(paths):
        if given[place] >= 0:
            continue
        if alike[place] >= 0 and not _differ(path, known.frame["audio_path"][int(alike[place])]):
            ids[place] = known.ids[alike[place]]
        elif taken[place] >= 0 or uses[ids[place]] > 1:
            ids[place] = path
    return list(zip(ids, map(Path, paths), strict=True))


def _is_copy(path: str, other: str | None) -> bool:
    with suppress(OSError):
        return other is not None and (path == other or filecmp.cmp(path, other, shallow=False))
    return False


def _differ(path: str, other: str | None) -> bool:
    """A file that is gone may have been moved here."""
    return other is not None and Path(other).is_file() and not _is_copy(path, other)
