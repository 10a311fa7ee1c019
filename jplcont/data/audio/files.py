"""Finds the audio files under a folder and decides which track each belongs to."""

import os
import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from jplcont.data.catalog import SPOTIFY_ID, SPOTIFY_PREFIX, Catalog
from jplcont.errors import InputError

_EXTENSION = re.compile(
    r"\.(aac|ac3|aif[cf]?|ape|au|caf|dsf|flac|m4[ab]|mka|mp[234c]|og[ag]|opus|tta|w64|wav|webm"
    r"|wma|wv)$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class AudioMatch:
    files: dict[str, Path]  # By track id, in the order of the ids.
    unmatched: list[str]  # Relative paths of the audio files that belong to no track.
    ambiguous: dict[str, list[Path]]  # Tracks left without audio, and up to two files that fit.
    missing: dict[str, str]  # Tracks whose path in the table leads to no file, and that path.


def is_audio_name(name: str) -> bool:
    return bool(_EXTENSION.search(name))


def is_unicode(name: str) -> bool:
    """Python stands surrogates in for the bytes of a name that it cannot decode."""
    return name.isascii() or not re.search("[\ud800-\udfff]", name)


def plain_path(path: Path) -> str:
    """Absolute, and not by way of a folder that may be gone tomorrow."""
    return str(path.parent.resolve() / path.name if ".." in path.parts else path.absolute())


def find_audio(folder: Path) -> list[str]:
    """Sorted relative paths of the audio files under `folder`, following links to folders once."""
    names: list[str] = []
    visited = set()
    for parent, subfolders, files in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if name != "__MACOSX")
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        names += (prefix + n for n in files if is_audio_name(n) and not n.startswith("._"))
    return sorted(names)


def match_audio(folder: Path, catalog: Catalog) -> AudioMatch:
    """Gives each track the file at its audio path or, without one, the file its id names.

    docs/audio.md lists the rules. A name that fits several files equally well gets none of them.
    """
    if not folder.is_dir():
        raise InputError(f"{folder}: no such audio folder")
    folder = folder.absolute()
    names = find_audio(folder)
    index = NameIndex(names)
    found: dict[str, _Fit] = {}
    ambiguous, missing = {}, {}
    for track_id, path in catalog.frame.select("track_id", "audio_path").iter_rows():
        fit = _fit_path(folder, path, index) if path else index.fit(track_id)
        if len(fit.names) == 1:
            found[track_id] = fit
        elif fit.names:
            ambiguous[track_id] = [folder / name for name in fit.names]
        elif path:
            missing[track_id] = path

    # If only B/cd/1.mp3 exists, it goes to the id "B/cd/1.mp3" and not to "A/cd/1.mp3" as well.
    closest: dict[str, int] = {}
    for fit in found.values():
        closest[fit.names[0]] = max(fit.shared, closest.get(fit.names[0], 0))
    files = {
        track_id: folder / fit.names[0]
        for track_id, fit in found.items()
        if fit.complete or fit.shared == closest[fit.names[0]]
    }
    return AudioMatch(files, _unmatched(folder, names, set(closest)), ambiguous, missing)


def ids_for_unmatched(folder: Path, match: AudioMatch, catalog: Catalog) -> dict[str, Path]:
    """The unmatched files by a new id each, of the kind that most matched files have.

    That is the stem or the Spotify URI. It is the relative path otherwise, and where the first
    choice is taken. A file with no free id is left out.
    """
    names = list(filter(is_unicode, match.unmatched))
    if not names:
        return {}
    kinds = (
        next((kind for kind in (_stem, _uri) if kind(path.name) == track_id != path.name), str)
        for track_id, path in match.files.items()
    )
    wanted = list(map(Counter(kinds).most_common(1)[0][0] if match.files else _stem, names))
    uses, places = Counter(wanted + names), catalog.indices(wanted)
    ids = [
        track_id if track_id and uses[track_id] == 1 and place < 0 else name
        for track_id, name, place in zip(wanted, names, places, strict=True)
    ]
    folder, places = folder.absolute(), catalog.indices(ids)
    named = zip(ids, names, places, strict=True)
    return {track_id: folder / name for track_id, name, place in named if place < 0}


def files_by_id(folder: Path, catalog: Catalog) -> dict[str, Path]:
    """Every audio file of a folder, under the id of its track or else under a new one."""
    match = match_audio(folder, catalog)
    return match.files | ids_for_unmatched(folder, match, catalog)


def _stem(name: str) -> str:
    return unicodedata.normalize("NFC", name.rpartition("/")[2].rpartition(".")[0]).strip()


def _uri(name: str) -> str:
    return SPOTIFY_PREFIX + _stem(name) if re.fullmatch(SPOTIFY_ID, _stem(name)) else name


def _unmatched(folder: Path, names: list[str], matched: set[str]) -> list[str]:
    rest = [name for name in names if name not in matched]
    # A table can reach a file of the folder by another way, such as a link or `..`.
    if roundabout := {os.path.realpath(folder / name) for name in matched.difference(names)}:
        return [name for name in rest if os.path.realpath(folder / name) not in roundabout]
    return rest


class _Fit(NamedTuple):
    names: tuple[str, ...]  # No file, one, or two of several.
    shared: int = 0  # How many folders are in the ending that they share with the id.
    complete: bool = True  # Whether that ending is all of the id.


class NameIndex:
    """Files by relative path, and by each ending of it with and without the extension."""

    def __init__(self, names: Iterable[str]) -> None:
        self.by_path: dict[str, tuple[str, ...]] = {}
        self._by_ending: dict[str, tuple[str, ...]] = {}
        for name in names:
            self._enter(_key(name), name)
        # An M3U's ids are percent-decoded, even where "%20" is really in the file's name.
        for name, *_ in [one for key, one in self.by_path.items() if "%" in key]:
            if (decoded := _key(unquote(name))) not in self.by_path:
                self._enter(decoded, name)

    def _enter(self, key: str, name: str) -> None:
        self.by_path[key] = _with(self.by_path.get(key, ()), name)
        for ending in _endings(key)[1:] + _endings(key.rpartition(".")[0]):
            self._by_ending[ending] = _with(self._by_ending.get(ending, ()), name)

    def fit(self, track_id: str) -> _Fit:
        key = _key(track_id)
        for ending in _endings(key):
            # A name alone does not tell one album's 01.mp3 from another's.
            deeper = self._by_ending.get(ending) if ending == key or "/" in ending else None
            if names := self.by_path.get(ending) or deeper:
                return _Fit(names, ending.count("/"), ending == key)
        if track_id.startswith(SPOTIFY_PREFIX):
            return self.fit(track_id.removeprefix(SPOTIFY_PREFIX))
        return _Fit(())


def _with(names: tuple[str, ...], name: str) -> tuple[str, ...]:
    return names if name in names else (*names[:1], name)


def _fit_path(folder: Path, path: str, index: NameIndex) -> _Fit:
    # Unlike Path.is_file, this does not raise on a name that is too long.
    if os.path.isfile(folder / path):  # noqa: PTH113
        return _Fit((str(folder / path).removeprefix(f"{folder}/"),))
    return _Fit(index.by_path.get(_key(path).removeprefix(f"{_key(str(folder))}/"), ()))


def _key(text: str) -> str:
    path = posixpath.normpath(unicodedata.normalize("NFC", text).replace("\\", "/"))
    return _EXTENSION.sub(lambda extension: extension[0].lower(), path)


def _endings(path: str) -> list[str]:
    """
    >>> _endings("a/b/c.mp3")
    ['a/b/c.mp3', 'b/c.mp3', 'c.mp3']
    """
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def mismatch(match: AudioMatch, catalog: Catalog) -> str:
    """An example of why no track has a file."""
    if match.ambiguous:
        track_id, (one, another) = next(iter(match.ambiguous.items()))
        return f"the id {track_id!r} fits both {one} and {another}"
    ids, names = catalog.ids, match.unmatched
    files = f"files are named like {names[0]!r}" if names else "the folder holds no audio files"
    if match.missing:
        track_id, path = next(iter(match.missing.items()))
        return f"the id {track_id!r} has the path {path!r}, but {files}"
    return f"ids look like {ids[0]!r}, but {files}" if len(ids) else "there are no tracks"
