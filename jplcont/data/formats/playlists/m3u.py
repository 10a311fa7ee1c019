"""M3U and M3U8: one playlist of paths or links."""

import re
from contextlib import suppress
from urllib.parse import unquote

from jplcont.data.formats.assemble import from_lists
from jplcont.data.formats.continuations import ID_DIRECTIVE
from jplcont.data.formats.files import InputFile
from jplcont.data.formats.problems import NoPlaylists
from jplcont.data.playlists import Playlists

suffixes = frozenset({".m3u", ".m3u8"})
_START = re.compile(rb"\s*#EXT(M3U|INF)", re.IGNORECASE)
_PREFIX = re.compile(r"^(?:file://(?:localhost(?=/))?|(?:\./)+)", re.IGNORECASE)
_LABEL = re.compile(r'(?:[^,"]|"[^"]*")*+,(.*)')  # attributes before it may hold commas


def read(file: InputFile) -> Playlists | None:
    if file.suffix not in suffixes and not _START.match(file.utf8):
        return None
    name, entries = file.name, []
    details: dict[str, str] = {}
    for line in filter(None, map(str.strip, file.text.split("\n"))):
        if not line.startswith("#"):
            entries.append({"track_id": entry_id(line), **details})
            details = {}
            continue
        directive, _, value = line.partition(":")
        match directive.upper():
            case "#EXTINF" if label := _LABEL.match(value):
                details.pop("track_id", None)  # of an entry that was deleted by hand
                artist, dash, title = label[1].partition(" - ")
                details |= {"artist": artist, "title": title} if dash else {"title": artist}
            case "#EXTART":
                details["artist"] = value
            case "#EXTALB":
                details["album"] = value
            case "#PLAYLIST":
                name = value.strip()
            case other if other == ID_DIRECTIVE:
                details["track_id"] = unquote(value)
    if not entries:
        raise NoPlaylists("the playlist is empty")
    return from_lists([entries], [name], file.folder)


def entry_id(entry: str) -> str:
    with suppress(UnicodeDecodeError):  # then the % is part of the name, as in "100%fat"
        entry = unquote(entry, errors="strict")
    return _PREFIX.sub("", entry.replace("\\", "/"))
