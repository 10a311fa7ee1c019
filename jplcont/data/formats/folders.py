"""Finds and reads the files of a folder or zip, on all cores if there is enough to pay for that."""

import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from natsort import natsorted, ns

from jplcont.data.catalog import Catalog
from jplcont.data.formats import limits
from jplcont.data.formats.assemble import joined
from jplcont.data.formats.files import InputFile, Location, input_files, locate
from jplcont.data.formats.problems import NoPlaylists, blaming
from jplcont.data.formats.registry import TABLE_SUFFIXES, is_playlist_suffix, playlists_in
from jplcont.data.playlists import Playlists
from jplcont.data.ragged import Ragged
from jplcont.errors import InputError
from jplcont.system.workers import in_order, worker_count

_COMPANIONS = re.compile(
    r"read[ _-]?me(\W.*|_.*)?|licen[cs]es?|copying|notice|changelog|stats|statistics|\w+sums"
    r"|tracks|features|metadata|catalog(ue)?"
    # The rest of Spotify's account data; these hold tracks, but not playlists.
    r"|streaming_?history.*|yourlibrary|searchqueries",
    re.IGNORECASE,
)
_BYTES_PER_WORKER = 256 * limits.MIB  # about as long to read as a worker takes to start
_BATCH_BYTES = 256 * limits.MIB
_FILE_COST = limits.MIB  # any file takes about as long as this much JSON


def is_collection(path: Path) -> bool:
    with blaming(path):
        return path.is_dir() or path.suffix.lower() == ".zip"


def find_files(path: Path) -> list[Location]:
    """The playlist files of a folder or zip, in natural order."""
    with blaming(path):
        if not path.is_dir():
            return _members(path)
        names = _visible(str(file.relative_to(path)) for file in path.rglob("*") if file.is_file())
    files = [locate(path / name) for name in names]
    if found := list(filter(_may_hold_playlists, files)):
        return found
    # Only now, because a zip often lies beside its own unpacked files.
    return [one for file in files if file.suffix == ".zip" for one in find_files(file.path)]


def _visible(names: Iterable[str]) -> list[str]:
    hidden = re.compile(r"(^|[/\\])(\.[^./\\]|~\$|__MACOSX[/\\])")
    shown = sorted(name for name in names if not hidden.search(name))
    return natsorted(shown, alg=ns.PATH | ns.IGNORECASE)


def _may_hold_playlists(file: Location) -> bool:
    is_companion = file.suffix in TABLE_SUFFIXES and _COMPANIONS.fullmatch(file.name.stem)
    return is_playlist_suffix(file.suffix) and not is_companion


def _members(path: Path) -> list[Location]:
    with zipfile.ZipFile(path) as archive:
        infos = {info.filename: info for info in archive.infolist() if not info.is_dir()}
    if any(info.flag_bits & 1 for info in infos.values()):
        raise InputError("the zip needs a password; unpack it first")
    members = (Location(path, infos[name].file_size, name) for name in _visible(infos))
    files = list(filter(_may_hold_playlists, members))
    expanded = sum(file.size for file in files)
    limits.check_expansion(expanded, path.stat().st_size, limits.MAX_ZIP_BYTES)
    return files


def read_collection(path: Path, flags: Mapping[str, str]) -> Playlists:
    files = find_files(path)
    read = partial(_read_batch, flags, any(file.suffix != ".txt" for file in files))
    cost = sum(map(_cost, files))
    workers = worker_count(min(len(files), cost // _BYTES_PER_WORKER))
    if workers == 1:
        return read(files)
    batches = _batches(files, min(_BATCH_BYTES, cost // (4 * workers)))
    return joined(in_order(read, batches, workers))


def _cost(file: Location) -> int:
    return max(file.size * (6 if str(file).lower().endswith(".gz") else 1), _FILE_COST)


def _batches(files: list[Location], size: int) -> Iterator[list[Location]]:
    start = filled = 0
    for end, file in enumerate(files, 1):
        filled += _cost(file)
        if filled >= size or end == len(files):
            yield files[start:end]
            start, filled = end, 0


def _read_batch(flags: Mapping[str, str], beside_others: bool, files: list[Location]) -> Playlists:
    def read(file: InputFile) -> Playlists:
        try:
            with blaming(file.location):
                if beside_others and file.suffix == ".txt" and _is_prose(file.data):
                    raise NoPlaylists("reads as prose")
                return playlists_in(file)
        except NoPlaylists as error:
            return Playlists(Ragged.from_lists([]), Catalog.from_ids([]), [], {str(error): 1})

    return joined(map(read, input_files(files, flags)))


def _is_prose(data: bytes) -> bool:
    """Notes and lyrics, which would otherwise be read as playlists of words."""
    words = data[:4096].split()
    return 2 * sum(not re.search(rb"\d|[,;:]\S", word) for word in words) > len(words)
