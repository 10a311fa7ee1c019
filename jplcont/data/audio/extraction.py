"""Fills a spectrogram store from audio files, on all cores and on any number of machines."""

import hashlib
import os
import sys
import zlib
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jplcont.data.audio import store
from jplcont.data.audio.mel import clip_codes
from jplcont.errors import InputError
from jplcont.system.files import write_atomically
from jplcont.system.workers import in_workers

SKIPPED_LIST = "skipped.txt"
_FILES_WORTH_WORKERS = 32


class _Job(NamedTuple):
    track_id: str
    source: str
    path: Path


_Outcomes = Generator[tuple[str, str, np.ndarray | str], None, None]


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
    jobs = [_Job(track_id, file_state(path), path) for track_id, path in files.items()]
    entries = _stored(folder, jobs)
    if len(entries) < len(jobs):
        store.mark_incomplete(folder)
        # A hash of the id splits the work the same way whatever the others have done so far.
        share = [job for job in jobs if zlib.crc32(job.track_id.encode()) % machines == machine]
        todo = [job for job in share if job.track_id not in entries]
        done, pause = len(share) - len(todo), 0.5 if sys.stderr.isatty() else 20
        with (
            closing(_outcomes(todo, workers)) as outcomes,
            tqdm(outcomes, "spectrograms", len(share), initial=done, mininterval=pause) as progress,
        ):
            store.write_shards(folder, iter(progress))
        entries = _stored(folder, jobs)  # The last machine to finish sees everyone's shards.

    ordered = [entries[job.track_id] for job in jobs if job.track_id in entries]
    problems = (f"{entry.track_id}\t{entry.problem}\n" for entry in ordered if entry.problem)
    write_atomically(folder / SKIPPED_LIST, "".join(problems))
    if len(ordered) == len(jobs):
        store.publish(folder, ordered)
    return len(ordered) == len(jobs)


def file_state(path: Path, *, any_change: bool = False) -> str:
    """A digest that changes when the file is replaced, edited or becomes readable.

    `any_change` also catches an edit that keeps the size and restores the modification time.
    """
    try:
        status = path.stat()
        state = f"{status.st_size} {status.st_mtime_ns} {os.access(path, os.R_OK)}"
        state += f" {status.st_ctime_ns}" * any_change
    except OSError:
        state = "missing"
    return hashlib.sha256(os.fsencode(f"{path.absolute()} {state}")).hexdigest()[:16]


def _stored(folder: Path, jobs: Sequence[_Job]) -> dict[str, store.Entry]:
    sources = {job.track_id: job.source for job in jobs}
    entries = store.stored_entries(folder)
    return {e.track_id: e for e in entries if sources.get(e.track_id) == e.state}


def _outcomes(jobs: Sequence[_Job], workers: int | None) -> _Outcomes:
    """Each job's codes or problem, as they finish, even if a file kills its worker."""
    with closing(in_workers(_outcome, jobs, workers)) as results:
        for job, outcome in results:
            crashed = f"{job.path}: it crashed the decoder"
            yield job.track_id, job.source, crashed if outcome is None else outcome


def _outcome(job: _Job) -> np.ndarray | str:
    return codes_or_problem(job.path)


def decoded(sources: Sequence[Any]) -> list[np.ndarray | str]:
    """The codes of each of these files, or what is wrong with it."""
    paths = [Path(source) for source in sources]
    if len(paths) < _FILES_WORTH_WORKERS:
        return list(map(codes_or_problem, paths))
    with closing(in_workers(codes_or_problem, paths, None)) as results:
        found = dict(results)
    return [
        f"{path}: it crashed the decoder" if (one := found[path]) is None else one for path in paths
    ]


def codes_or_problem(path: Path) -> np.ndarray | str:
    try:
        return clip_codes(path)
    except InputError as error:
        return str(error)
