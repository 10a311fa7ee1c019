"""Titles, artists and albums from the tags of audio files."""

import re
import sys
import unicodedata
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from jplcont.data.audio.decoding import open_audio
from jplcont.errors import InputError
from jplcont.system.workers import in_workers

_FILES_PER_JOB = 128  # A file takes about as long to read as a job takes to send.
_LONGEST = 500
_BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


class Tags(NamedTuple):
    title: str | None = None
    artist: str | None = None
    album: str | None = None


def file_tags(path: Path) -> Tags:
    """An unusable file has none. It is reported when it is decoded."""
    try:
        with open_audio(path, header_only=True) as (container, stream):
            # Ogg keeps its tags on the stream, where other formats put the stream's own name.
            tags = stream.metadata if container.format.name == "ogg" else container.metadata
            tidy = {key.lower(): _tidied(value) for key, value in tags.items()}
    except InputError:
        return Tags()
    artist = tidy.get("artist") or tidy.get("album_artist") or tidy.get("author")
    return Tags(tidy.get("title"), artist, tidy.get("album"))


def read_tags(paths: Sequence[Path], workers: int | None = None) -> list[Tags]:
    """Each file's tags, read on all cores. A file that crashes the decoder has none."""
    from tqdm import tqdm

    found: dict[Path, Tags] = {}
    pause = 0.5 if sys.stderr.isatty() else 20
    with tqdm(desc="tags", total=len(paths), delay=5, mininterval=pause) as progress:
        for size in _FILES_PER_JOB, 1:  # The second pass is for jobs that crashed.
            unread = [path for path in paths if path not in found]
            jobs = [unread[start : start + size] for start in range(0, len(unread), size)]
            with closing(in_workers(_tags_of_each, jobs, workers)) as results:
                for job, tags in results:
                    if tags:
                        found.update(zip(job, tags, strict=True))
                        progress.update(len(job))
    return [found.get(path, Tags()) for path in paths]


def _tags_of_each(paths: list[Path]) -> list[Tags]:
    return [file_tags(path) for path in paths]


def _tidied(value: str) -> str | None:
    text = value[:_LONGEST].encode(errors="replace").decode()
    return unicodedata.normalize("NFC", _BLANKS.sub(" ", text).strip()) or None
