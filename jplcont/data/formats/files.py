"""Finds the playlist files in a folder or zip, and gets their bytes."""

import gzip
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath

from natsort import natsorted, ns

from jplcont.data.formats import limits
from jplcont.data.formats.problems import blaming
from jplcont.errors import InputError

GZIP_MAGIC = b"\x1f\x8b"
ZIP_MAGIC = b"PK\x03\x04"
M3U_SUFFIXES = {".m3u", ".m3u8"}
JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
TABLE_SUFFIXES = {".csv", ".tsv", ".parquet", ".pq"}
PLAYLIST_SUFFIXES = M3U_SUFFIXES | JSON_SUFFIXES | TABLE_SUFFIXES | {".txt"}
_COMPANIONS = re.compile(
    r"read[ _-]?me(\W.*|_.*)?|licen[cs]es?|copying|notice|changelog|stats|statistics|\w+sums"
    r"|tracks|features|metadata|catalog(ue)?"
    # The rest of Spotify's account data; these hold tracks, but not playlists.
    r"|streaming_?history.*|yourlibrary|searchqueries",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Source:
    """A file, or a member of the zip at `path`."""

    path: Path
    size: int
    member: str | None = None

    def __str__(self) -> str:
        return f"{self.path} ({self.member})" if self.member else str(self.path)

    @property
    def name(self) -> PurePosixPath:
        """The file's own name, without `.gz`."""
        name = PurePosixPath(PurePosixPath(self.member or self.path.name).name)
        return PurePosixPath(name.stem) if name.suffix.lower() == ".gz" else name

    @property
    def suffix(self) -> str:
        return self.name.suffix.lower()


def file_source(path: Path) -> Source:
    with blaming(path):
        return Source(path, path.stat().st_size)


def is_collection(path: Path) -> bool:
    with blaming(path):
        return path.is_dir() or path.suffix.lower() == ".zip"


def find_sources(path: Path) -> list[Source]:
    """The playlist files of a folder or zip, in natural order."""
    with blaming(path):
        if not path.is_dir():
            return _members(path)
        names = _visible(str(file.relative_to(path)) for file in path.rglob("*") if file.is_file())
    files = [file_source(path / name) for name in names]
    if sources := _playlist_files(files):
        return sources
    # Only now, because a zip often lies beside its own unpacked files.
    return [one for file in files if file.suffix == ".zip" for one in find_sources(file.path)]


def _visible(names: Iterable[str]) -> list[str]:
    hidden = re.compile(r"(^|[/\\])(\.[^./\\]|~\$|__MACOSX[/\\])")
    shown = sorted(name for name in names if not hidden.search(name))
    return natsorted(shown, alg=ns.PATH | ns.IGNORECASE)


def _playlist_files(files: list[Source]) -> list[Source]:
    return [
        file
        for file in files
        if file.suffix in M3U_SUFFIXES
        or (file.suffix in PLAYLIST_SUFFIXES and not _COMPANIONS.fullmatch(file.name.stem))
    ]


def _members(path: Path) -> list[Source]:
    with zipfile.ZipFile(path) as archive:
        infos = {info.filename: info for info in archive.infolist() if not info.is_dir()}
    if any(info.flag_bits & 1 for info in infos.values()):
        raise InputError("the zip needs a password; unpack it first")
    files = _playlist_files([Source(path, infos[name].file_size, name) for name in _visible(infos)])
    check_expansion(sum(file.size for file in files), path.stat().st_size, limits.MAX_ZIP_BYTES)
    return files


def check_expansion(expanded: int, stored: int, most: int) -> None:
    if expanded > most:
        raise InputError(f"is larger than the limit of {most // limits.GIB} GiB; split it")
    if expanded > max(limits.EXPANSION_ALLOWANCE, limits.MAX_EXPANSION * stored):
        raise InputError(
            f"expands to over the limit of {limits.MAX_EXPANSION} times its size; "
            "if you trust it, unpack it first"
        )


def content(source: Source) -> bytes:
    """The expanded bytes of one file."""
    (data,) = contents([source])
    return bytes(data)


def contents(sources: Sequence[Source]) -> Iterator[bytes | bytearray]:
    """Each source's expanded bytes, valid until the next are asked for."""
    reused = bytearray()
    with ExitStack() as stack:
        # A zip is opened once, as its index may be long.
        open_zip = cache(lambda path: stack.enter_context(zipfile.ZipFile(path)))
        for source in sources:
            with blaming(source):
                check_expansion(source.size, source.size, limits.MAX_FILE_BYTES)
                data: bytes | bytearray
                stored = source.size
                if source.member:
                    info = open_zip(source.path).getinfo(source.member)
                    with open_zip(source.path).open(info) as member:
                        data, stored = member.read(info.file_size), info.compress_size
                elif source.suffix == ".json" and len(sources) > 1:
                    data = _read_into(reused, source)
                else:
                    data = source.path.read_bytes()
                if data.startswith(GZIP_MAGIC):
                    data = _gunzipped(data, stored)
            yield data


def _read_into(buffer: bytearray, source: Source) -> bytearray:
    """New memory for each MPD slice would cost several times as much as reading it."""
    buffer += bytes(max(source.size - len(buffer), 0))
    with source.path.open("rb") as file:
        del buffer[file.readinto(buffer) :]
    return buffer


def _gunzipped(data: bytes | bytearray, stored: int) -> bytes:
    expanded = io.BytesIO()
    with gzip.open(io.BytesIO(data)) as stream:
        while block := stream.read(16 * limits.MIB):
            expanded.write(block)
            check_expansion(expanded.tell(), stored, limits.MAX_FILE_BYTES)
    return expanded.getvalue()
