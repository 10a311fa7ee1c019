"""The RecSys 2018 challenge: its set of playlists to continue, and the file of answers."""

import gzip
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import filterfalse, zip_longest
from pathlib import Path

import msgspec

from jplcont.data.catalog import SPOTIFY_ID, SPOTIFY_PREFIX
from jplcont.data.formats.assemble import cleaned
from jplcont.data.formats.files import InputFile, Location, locate, opened
from jplcont.data.formats.folders import find_files, is_collection
from jplcont.data.formats.problems import quoted
from jplcont.data.formats.registry import playlists_in
from jplcont.data.playlists import Playlists
from jplcont.errors import InputError
from jplcont.system.files import replacing

ANSWER_TRACKS = 500
_is_uri = re.compile(SPOTIFY_PREFIX + SPOTIFY_ID).fullmatch


class _Playlist(msgspec.Struct):
    pid: int
    tracks: list[msgspec.Raw]


class _ChallengeSet(msgspec.Struct):
    playlists: list[_Playlist]


def read_challenge(path: str | Path) -> tuple[list[int], Playlists]:
    """The pids and playlists of challenge_set.json, or of the zip or folder that holds it."""
    with opened(_challenge_file(Path(path)), {}) as file:
        try:
            listed = msgspec.json.decode(file.utf8, type=_ChallengeSet).playlists
        except msgspec.DecodeError as error:
            raise InputError(
                f"is not a challenge set, which is JSON with `playlists`, each with a `pid` and "
                f"`tracks` ({error})"
            ) from None
        pids = [playlist.pid for playlist in listed]
        _check_pids(pids)
        return pids, cleaned(playlists_in(InputFile(file.location, file.utf8, {})))


def write_submission(
    path: str | Path,
    team: str,
    email: str,
    pids: Sequence[int],
    seeds: Sequence[Sequence[str]],
    answers: Iterable[Sequence[str]],
) -> None:
    """Writes the gzipped CSV. If a rule is broken, it raises and leaves `path` as it was."""
    if not re.fullmatch(r"[^,]+", team.strip()) or not team.isprintable():
        raise InputError(f"the team name {quoted(team)} must be one line of text without commas")
    if not re.fullmatch(r"[^\s,@]+@[^\s,@]+", email) or not email.isprintable():
        raise InputError(f"{quoted(email)} is not an email address")
    _check_pids(pids)
    # Without a name or a time in the header, the same answers give the same bytes.
    with replacing(Path(path)) as file, gzip.GzipFile("", "wb", 1, file, mtime=0) as packed:
        packed.write(f"team_info,{team.strip()},{email}\n".encode())
        for pid, seed, answer in zip_longest(pids, seeds, answers):
            if pid is None or seed is None or answer is None:
                raise InputError(f"each of the {len(pids):,} pids needs one seed and one answer")
            _check_answer(pid, seed, answer)
            packed.write(f"{pid},{','.join(answer)}\n".encode())


def _challenge_file(path: Path) -> Location:
    if not is_collection(path):
        return locate(path)
    named = [file for file in find_files(path) if file.name.name == "challenge_set.json"]
    if len(named) != 1:
        raise InputError(f"{path}: must hold one challenge_set.json, not {len(named)}")
    return named[0]


def _check_pids(pids: Sequence[int]) -> None:
    if not len(pids):
        raise InputError("there are no playlists to continue")
    pid, count = Counter(pids).most_common(1)[0]
    if count > 1:
        raise InputError(f"pid {pid} occurs {count} times, but each must occur once")


def _check_answer(pid: int, seed: Sequence[str], answer: Sequence[str]) -> None:
    if (other := next(filterfalse(_is_uri, answer), None)) is not None:
        problem = f"holds {quoted(other)}, which is not a Spotify track URI"
    elif len(answer) != ANSWER_TRACKS:
        problem = f"has {len(answer)} tracks, but the challenge asks for exactly {ANSWER_TRACKS}"
    elif len(set(answer)) < len(answer):
        problem = f"holds {Counter(answer).most_common(1)[0][0]} more than once"
    elif seeded := set(seed).intersection(answer):
        problem = f"holds {min(seeded)}, which is one of its seed tracks"
    else:
        return
    raise InputError(f"the answer for pid {pid} {problem}")
