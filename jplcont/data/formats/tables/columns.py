"""The names that people give to columns, best first, compared by letters and digits alone."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache

from jplcont.data.formats.problems import quoted
from jplcont.errors import InputError

_USUAL_NAMES = {
    "playlist": "playlistid pid playlisturi playlisturl playlistno playlistnumber playlistkey"
    " listid mixid sessionid session sequenceid basketid",
    "playlist_name": "playlistname playlisttitle playlist listname list mixname",
    "user": "userid user uid username customerid listenerid listener",
    "track": "trackid trackuri spotifytrackuri spotifytrackid spotifyuri spotifyid songid itemid"
    " tid iid trackurl tracklink spotifyurl spotifylink songuri recordingid recordingmbid"
    " musicid mediaid productid movieid item uri",
    # These may also be a title, or a number that only counts rows.
    "maybe_track": "track song id",
    "track_list": "tracks trackids trackuris items itemids songs songids tracklist",
    "position": "position pos playlistposition trackposition positioninplaylist sessionposition"
    " order trackorder sortorder playorder seq sequence sequencenumber rank step trackindex"
    " index idx #",
    "time": "timestamp ts playedat listenedat datetime eventtime unixtime unixtimestamp uts"
    " timestampms timestamputc starttime endtime",
    # In the export of one playlist these are a duration, a release date or a mere remark.
    "maybe_time": "time date eventdate createdat addedat dateadded addeddate added",
    "title": "title tracktitle trackname songtitle songname name",
    "artist": "artist artistname artistnames artists trackartist performer creator",
    "album": "album albumname albumtitle release",
    "audio_path": "audiopath audio audiofile path filepath file filename location clip mp3",
}
_ROLES = {
    name: (role, rank)
    for role, names in _USUAL_NAMES.items()
    for rank, name in enumerate(names.split())
}
# Facts about a track, which cannot be what tells playlists apart.
_ATTRIBUTE = re.compile(
    r"album|artist|genre|year|date|duration|length|time|bpm|tempo|^key$|rating|play(s|count)|disc"
    r"|track|composer|label|isrc|explicit|popularity|added|comment|note|kind|type|size|skip"
    r"|(bit|sample)rate|lastplayed|^work$|movement|grouping|volume|equalizer|url$"
)
FLAGS = ("playlist", "track", "order")
TIME = "time"  # as a further flag, it asks for each entry's time: from this column, or "" for any
NONE = "none"  # as a flag's value: the table has no such column


@lru_cache(maxsize=4096)
def key_of(name: str) -> str:
    """
    >>> key_of(" Artist Name(s)"), key_of("item_id:token")
    ('artistnames', 'itemid')
    """
    name = unicodedata.normalize("NFKC", name).casefold().strip()
    return name if name == "#" else re.sub(r":(token|float)$|[\W_]", "", name)


def usual_roles(names: Iterable[str]) -> dict[str, str]:
    """The best-named column for each role that has one."""
    known = sorted(
        (_ROLES[key_of(name)], place, name)
        for place, name in enumerate(names)
        if key_of(name) in _ROLES
    )
    return {role: name for (role, _), _, name in reversed(known)}


def is_understood(name: str) -> bool:
    return key_of(name) in _ROLES or bool(_ATTRIBUTE.search(key_of(name)))


def flagged_columns(names: list[str], flags: Mapping[str, str]) -> dict[str, str | None]:
    """The columns that flags ask for, by name or by number from 1."""
    chosen: dict[str, str | None] = {}
    for flag, wanted in flags.items():
        if not wanted:
            continue
        matches = [name for name in names if name == wanted] or [
            name for name in names if key_of(name) == key_of(wanted)
        ]
        if matches:
            chosen[flag] = matches[0]
        elif wanted.isdecimal() and 1 <= int(wanted) <= len(names):
            chosen[flag] = names[int(wanted) - 1]
        elif key_of(wanted) == NONE and flag != "track":
            chosen[flag] = None
        else:
            setting = "split.time_column" if flag == TIME else f"columns.{flag}"
            raise InputError(f"--{setting}={wanted} is not a column; {listed(names)}")
    return chosen


def listed(names: list[str]) -> str:
    more = ", ..." if len(names) > 12 else ""
    return f"the columns are {', '.join(map(quoted, names[:12]))}{more}"
