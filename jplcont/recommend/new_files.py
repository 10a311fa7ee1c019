"""Ids for audio files that are added to a model."""

import filecmp
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from jplcont.data.audio.extraction import decoded
from jplcont.data.audio.files import files_by_id, is_audio_name, plain_path
from jplcont.data.catalog import Catalog
from jplcont.errors import InputError
from jplcont.recommend.lookup import TrackFinder
from jplcont.system.checksum import checksum


def named_files(paths: Sequence[Path], known: Catalog, details: Catalog) -> dict[str, Path]:
    """These files, and those in these folders. One that the model has keeps its `known` id."""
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
    files: dict[str, Path] = {}
    for track_id, path in named:
        if plain_path(files.setdefault(track_id, path)) != plain_path(path):
            raise InputError(
                f"{path} and {files[track_id]} would get the same id; give a folder that holds both"
            )
    return files


def beside_added(
    files: Mapping[str, Path], known: Catalog, added: Mapping[str, str], details: Catalog
) -> dict[str, Path]:
    """Under ids that replace no other recording among the `added`, which has their checksums.

    A namesake gets its path as its id. A file that `details` ties to an id keeps that id.
    """
    tied = set(details.frame.drop_nulls("audio_path")["track_id"])
    # A new id that is the file's own path shows that its name was taken.
    by_path = [one for one, path in files.items() if one == plain_path(path)]
    named_alike = {one for one, row in zip(by_path, known.indices(by_path), strict=True) if row < 0}
    named_alike |= files.keys() & added.keys()
    clashing = sorted(named_alike - tied)
    kept = {one: path for one, path in files.items() if one not in named_alike or one in tied}
    by_sound = {sound: one for one, sound in added.items()}
    for track_id, codes in zip(clashing, decoded([files[one] for one in clashing]), strict=True):
        path = files[track_id]
        if isinstance(codes, str) or checksum(codes) == added.get(track_id):
            kept[track_id] = path
        elif checksum(codes) in by_sound:
            kept[by_sound[checksum(codes)]] = path
        elif track_id in added and details.indices([track_id])[0] >= 0:
            raise InputError(
                f"{path} is not the recording that was added as {track_id!r}; rename it, or "
                "give its path in --tracks to replace that track"
            )
        else:
            names = (f"{plain_path(path)} ({n})" if n > 1 else plain_path(path) for n in count(1))
            kept[next(name for name in names if name not in added)] = path
    return kept


def _in_a_library(
    named: list[tuple[str, Path]], known: Catalog, details: Catalog
) -> list[tuple[str, Path]]:
    """Where ids are paths, a name says little: every album may have its `01 Intro.mp3`."""
    paths, ids = [plain_path(path) for _, path in named], [track_id for track_id, _ in named]
    alike = TrackFinder(known).indices(paths)
    taken, given = known.indices(ids), details.indices(ids)
    uses = Counter(ids)
    for place, path in enumerate(paths):
        if given[place] >= 0:
            continue
        if alike[place] >= 0 and not _differ(path, known.frame["audio_path"][int(alike[place])]):
            ids[place] = known.ids[alike[place]]
        elif taken[place] >= 0 or uses[ids[place]] > 1:
            ids[place] = path
    return list(zip(ids, map(Path, paths), strict=True))


def _differ(path: str, other: str | None) -> bool:
    """A file that is gone may have been moved here."""
    with suppress(OSError):
        return other is not None and path != other and not filecmp.cmp(path, other, shallow=False)
    return False
