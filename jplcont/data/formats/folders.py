"""Reads the files of a folder or zip, on all cores if there is enough to pay for that."""

import re
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from pathlib import Path

from jplcont.data.formats import limits
from jplcont.data.formats.assemble import joined, only_skipped
from jplcont.data.formats.files import Source, contents, find_sources
from jplcont.data.formats.forms import playlists_in
from jplcont.data.formats.problems import NoPlaylists, blaming
from jplcont.data.playlists import Playlists

_BYTES_PER_WORKER = 256 * limits.MIB  # about as long to read as a worker takes to start
_BATCH_BYTES = 256 * limits.MIB
_FILE_COST = limits.MIB  # any file takes about as long as this much JSON


def read_collection(path: Path, flags: Mapping[str, str]) -> Playlists:
    sources = find_sources(path)
    beside_others = any(source.suffix != ".txt" for source in sources)
    workers = min(len(sources), sum(map(_cost, sources)) // _BYTES_PER_WORKER)
    if workers > 1:
        from joblib import cpu_count  # slow to import, and small inputs do without

        workers = min(workers, cpu_count())
    if workers > 1:
        return joined(_in_parallel(sources, flags, beside_others, workers))
    return _read_batch(sources, flags, beside_others)


def _cost(source: Source) -> int:
    return max(source.size * (6 if str(source).lower().endswith(".gz") else 1), _FILE_COST)


def _read_batch(sources: list[Source], flags: Mapping[str, str], beside_others: bool) -> Playlists:
    def read(source: Source, data: bytes | bytearray) -> Playlists:
        try:
            with blaming(source):
                if beside_others and source.suffix == ".txt" and _is_prose(data):
                    raise NoPlaylists("reads as prose")
                return playlists_in(data, source, flags)
        except NoPlaylists as error:
            return only_skipped({str(error): 1})

    return joined(map(read, sources, contents(sources)))


def _is_prose(data: bytes | bytearray) -> bool:
    """Notes and lyrics, which would otherwise be read as playlists of words."""
    words = data[:4096].split()
    return 2 * sum(not re.search(rb"\d|[,;:]\S", word) for word in words) > len(words)


def _batches(sources: list[Source], size: int) -> Iterator[list[Source]]:
    start = filled = 0
    for end, source in enumerate(sources, 1):
        filled += _cost(source)
        if filled >= size or end == len(sources):
            yield sources[start:end]
            start, filled = end, 0


def _in_parallel(
    sources: list[Source], flags: Mapping[str, str], beside_others: bool, workers: int
) -> Iterator[Playlists]:
    # loky starts clean interpreters without running the user's script again, so it needs no
    # `__main__` guard and is safe beside JAX's threads.
    from joblib.externals.loky import ProcessPoolExecutor

    size = min(_BATCH_BYTES, sum(map(_cost, sources)) // (4 * workers))
    pool = ProcessPoolExecutor(workers, env={"POLARS_MAX_THREADS": "1"})
    running: deque[Future[Playlists]] = deque()
    try:
        for batch in _batches(sources, size):
            running.append(pool.submit(_read_batch, batch, flags, beside_others))
            if len(running) > 2 * workers:  # bounds the results that wait in memory
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(kill_workers=True)
