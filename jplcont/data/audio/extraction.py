"""Fills a spectrogram store from audio files, on all cores and on any number of machines."""

import logging
import os
import sys
import zlib
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from jplcont.data.audio import store
from jplcont.data.audio.mel import clip_codes
from jplcont.errors import InputError
from jplcont.system.checksum import checksum
from jplcont.system.files import write_atomically
from jplcont.system.workers import in_workers

_log = logging.getLogger(__name__)

SKIPPED_LIST = "skipped.txt"
_FILES_WORTH_WORKERS = 32

_Outcome = np.ndarray | str  # a file's codes, or what is wrong with it


def extract(
    files: Mapping[str, Path],
    folder: Path,
    *,
    machine: int = 0,
    machines: int = 1,
    workers: int | None = None,
) -> bool:
    """Decodes this machine's share of what the store lacks. True if the store is then complete.

    Every machine must be given the same `files`. Their order becomes the order of the clips.
    """
    from tqdm import tqdm

    if not 0 <= machine < machines:
        raise InputError(f"machine must be from 0 to machines - 1, not {machine} of {machines}")
    if workers is not None and workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}")
    store.check_writable(folder)
    states = {track_id: file_state(path) for track_id, path in files.items()}
    entries = _stored(folder, states)
    if len(entries) < len(files):
        store.mark_incomplete(folder)
        share = [one for one in files if _machine_of(one, machines) == machine]
        todo = {one: files[one] for one in share if one not in entries}
        done, pause = len(share) - len(todo), 0.5 if sys.stderr.isatty() else 20
        with (
            closing(_outcomes(todo, workers)) as outcomes,
            tqdm(outcomes, "spectrograms", len(share), initial=done, mininterval=pause) as progress,
        ):
            store.write_shards(folder, ((one, states[one], outcome) for one, outcome in progress))
        entries = _stored(folder, states)  # The last machine to finish sees everyone's shards.

    ordered = [entries[track_id] for track_id in files if track_id in entries]
    problems = (f"{entry.track_id}\t{entry.problem}\n" for entry in ordered if entry.problem)
    write_atomically(folder / SKIPPED_LIST, "".join(problems))
    if unfinished := sorted({_machine_of(one, machines) for one in files if one not in entries}):
        _log.info("Unfinished shares, of %d: %s", machines, ",".join(map(str, unfinished)))
    else:
        store.publish(folder, ordered)
    return not unfinished


def _machine_of(track_id: str, machines: int) -> int:
    """A hash splits the work the same way whatever the others have done so far."""
    return zlib.crc32(track_id.encode()) % machines


def file_state(path: Path, *, any_change: bool = False) -> str:
    """A digest that changes when the file is replaced, edited or becomes readable.

    `any_change` also catches an edit that keeps the size and restores the modification time.
    """
    try:
        status = path.stat()
        state = f"{status.st_size} {status.st_mtime_ns} {os.access(path, os.R_OK)}"
        if any_change:
            state += f" {status.st_ctime_ns}"
    except OSError:
        state = "missing"
    return checksum(os.fsencode(f"{path.absolute()} {state}"))[:16]


def decoded(paths: Sequence[Any]) -> list[_Outcome]:
    """The codes of each of these files, or what is wrong with it."""
    files = {os.fspath(path): Path(path) for path in paths}
    if len(files) < _FILES_WORTH_WORKERS:
        found = {name: _outcome((name, path)) for name, path in files.items()}
    else:
        found = dict(_outcomes(files, None))
    return [found[os.fspath(path)] for path in paths]


def _stored(folder: Path, states: Mapping[str, str]) -> dict[str, store.Entry]:
    entries = store.stored_entries(folder)
    return {one.track_id: one for one in entries if states.get(one.track_id) == one.state}


def _outcomes(files: Mapping[str, Path], workers: int | None) -> Generator[tuple[str, _Outcome]]:
    """Each file's name and outcome, as they finish, even if a file kills its worker."""
    with closing(in_workers(_outcome, files.items(), workers)) as results:
        for (name, path), outcome in results:
            yield name, f"{path}: it crashed the decoder" if outcome is None else outcome


def _outcome(job: tuple[str, Path]) -> _Outcome:
    _, path = job
    try:
        return clip_codes(path)
    except InputError as error:
        return str(error)
