"""Gets the bytes of files, gzipped or in a zip, and hands them to the formats as `InputFile`s."""

import gzip
import io
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path, PurePosixPath

from jplcont.data.formats import limits
from jplcont.data.formats.problems import blaming
from jplcont.data.formats.text import as_utf8, check_line_lengths

GZIP_MAGIC = b"\x1f\x8b"


@dataclass(frozen=True)
class Location:
    """Of a file, or of a member of the zip at `path`."""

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


class InputFile:
    """What a format reads."""

    def __init__(
        self, location: Location, buffer: bytes | bytearray, flags: Mapping[str, str]
    ) -> None:
        self.location = location
        # Without its suffix. The name of a file need not be valid Unicode, but a playlist's must.
        self.name = location.name.stem.encode(errors="replace").decode()
        self.suffix = location.suffix
        self.folder = None if location.member else location.path.parent
        self.flags = flags  # the --columns flags
        self.buffer = buffer  # `data` without a copy; the next file overwrites it

    @cached_property
    def data(self) -> bytes:
        return bytes(self.buffer)

    @cached_property
    def utf8(self) -> bytes:
        """From any usual encoding, with plain line ends. Refuses XML, HTML and binary data."""
        return as_utf8(self.data)

    @cached_property
    def text(self) -> str:
        check_line_lengths(self.utf8)
        return self.utf8.decode()


def locate(path: Path) -> Location:
    with blaming(path):
        return Location(path, path.stat().st_size)


@contextmanager
def opened(location: Location, flags: Mapping[str, str]) -> Iterator[InputFile]:
    """One file, which any error in the block is blamed on."""
    (file,) = input_files([location], flags)
    with blaming(location):
        yield file


def input_files(locations: Sequence[Location], flags: Mapping[str, str]) -> Iterator[InputFile]:
    """Each is valid until the next is asked for."""
    reused = bytearray()
    with ExitStack() as stack:
        # A zip is opened once, as its index may be long.
        open_zip = cache(lambda path: stack.enter_context(zipfile.ZipFile(path)))
        for location in locations:
            with blaming(location):
                limits.check_expansion(location.size, location.size, limits.MAX_FILE_BYTES)
                data: bytes | bytearray
                stored = location.size
                if location.member:
                    info = open_zip(location.path).getinfo(location.member)
                    with open_zip(location.path).open(info) as member:
                        data, stored = member.read(info.file_size), info.compress_size
                elif location.suffix == ".json" and len(locations) > 1:
                    data = _read_into(reused, location)
                else:
                    data = location.path.read_bytes()
                if data.startswith(GZIP_MAGIC):
                    data = _gunzipped(data, stored)
            yield InputFile(location, data, flags)


def _read_into(buffer: bytearray, location: Location) -> bytearray:
    """New memory for each MPD slice would cost several times as much as reading it."""
    buffer += bytes(max(location.size - len(buffer), 0))
    with location.path.open("rb") as file:
        del buffer[file.readinto(buffer) :]
    return buffer


def _gunzipped(data: bytes | bytearray, stored: int) -> bytes:
    expanded = io.BytesIO()
    with gzip.open(io.BytesIO(data)) as stream:
        while block := stream.read(16 * limits.MIB):
            expanded.write(block)
            limits.check_expansion(expanded.tell(), stored, limits.MAX_FILE_BYTES)
    return expanded.getvalue()
