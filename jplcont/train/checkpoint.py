"""Orbax checkpoints of a state and of how far its training has come.

A checkpoint is a folder named after its step. It is written under another name, with the CRC-32 of
each of its files, and renamed once it is on the disk. All of that goes on in the background.
"""

import json
import logging
import os
import re
import shutil
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import jax
import jax.numpy as jnp
import orbax.checkpoint as ocp

from jplcont.errors import InputError, first_line, is_out_of_memory
from jplcont.system import cluster, job
from jplcont.system.checksum import crc32, file_checksums
from jplcont.system.files import flush_to_disk
from jplcont.system.progress import PROGRESS, Progress, read_progress, saved_steps
from jplcont.system.versions import check_version
from jplcont.train.task import State

_log = logging.getLogger(__name__)

VERSION = 1
_STATE, _CHECKSUMS = "state", "checksums.json"
_UNFINISHED = re.compile(r"\d+\.(partial|deleted|orbax-checkpoint-tmp.*)")
_MOST_COPIED_ON_A_CPU = 2**29  # bytes
_WRITE_TIMEOUT_SECONDS = 24 * 3600  # Orbax would give up on a slow disk after some minutes


class Checkpoints:
    """Keeps the newest two, and the best that each names, so that either can be resumed from.

    The best weights wait on disk, not in device memory. Every process must make the same calls.
    """

    def __init__(self, folder: Path, abstract_state: State) -> None:
        self._folder, self._abstract_state = folder.resolve(), abstract_state
        # If a folder could not be made in the background, the writers would go on waiting for it.
        options = ocp.AsyncOptions(_WRITE_TIMEOUT_SECONDS, create_directories_asynchronously=False)
        handler = ocp.PyTreeCheckpointHandler(use_compression=False)  # floats do not shrink
        self._orbax = ocp.AsyncCheckpointer(handler, async_options=options)
        self._thread = ThreadPoolExecutor(1, "checkpoint")
        self._writing: Future[None] | None = None
        self._previous: set[int] = set()  # the last step saved or resumed from, and its best
        self._checked: set[int] = set()
        logging.getLogger("absl").addFilter(_has_no_traceback)
        if cluster.leading():
            self._folder.mkdir(parents=True, exist_ok=True)
            self._delete_unfinished()
        cluster.barrier()

    def save(self, state: State, progress: Progress) -> None:
        """Copies the state to the host, so that the next step may donate it, and starts writing."""
        self.wait()  # so the host holds one copy at most
        if not _is_finite(state):
            raise InputError(
                f"the weights are not finite at step {progress.step}: lower the learning rate. "
                "The last good checkpoint is kept."
            )
        partial = self._folder / f"{progress.step}.partial"
        with self._reporting_failure(progress.step):
            self._orbax.save(partial / _STATE, args=ocp.args.PyTreeSave(state))
        self._checked.discard(progress.step)
        self._writing = self._thread.submit(self._complete, partial, replace(progress))
        self._writing.add_done_callback(_abort_if_failed)
        if not _has_room_for_a_copy(state):
            self.wait()

    def check(self) -> None:
        """Raises the error of a write that has failed, and does not wait for one under way."""
        if self._writing and self._writing.done():
            self.wait()

    def wait(self) -> None:
        """Returns once the last checkpoint is whole on the disk, or raises its error."""
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def newest(self) -> Progress | None:
        """The newest sound progress."""
        self.wait()
        steps = saved_steps(self._folder)
        cluster.barrier()  # everyone has seen the same steps before any is deleted
        while steps and not self._is_sound(steps[-1]):
            damaged = steps.pop()
            instead = f"going back to step {steps[-1]}" if steps else "starting again"
            _log.warning("The checkpoint %s is damaged; %s.", self._path(damaged), instead)
            self._delete({damaged})
        if not steps:
            return None
        progress = read_progress(self._folder, steps[-1])
        if progress.best_step and not self._is_sound(progress.best_step):
            _log.warning(
                "The best checkpoint %s is damaged; step %d takes its place.",
                self._path(progress.best_step),
                progress.step,
            )
            progress.best_step, progress.best_score = progress.step, None
            progress.stale_validations = 0
        self._previous = {progress.step, progress.best_step}
        return progress

    def restore(self, step: int) -> State:
        self.wait()
        if not self._is_sound(step):
            raise InputError(
                f"the checkpoint {self._path(step)} is damaged; the same command continues from "
                "those that are sound"
            )
        return self._state(step)

    def close(self) -> None:
        try:
            self.wait()
        finally:
            self._thread.shutdown()
            self._orbax.close()
            logging.getLogger("absl").removeFilter(_has_no_traceback)

    def _complete(self, partial: Path, progress: Progress) -> None:
        """This runs beside the training steps, so it must not use the devices."""
        with self._reporting_failure(progress.step):
            self._orbax.wait_until_finished()
            if cluster.leading():
                _seal(partial, progress)
                self._delete({progress.step})
                partial.rename(self._path(progress.step))
        needed = {progress.step, progress.best_step}
        self._delete(set(saved_steps(self._folder)) - needed - self._previous)
        self._previous = needed
        cluster.barrier("checkpoint")

    @contextmanager
    def _reporting_failure(self, step: int) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:  # TensorStore raises the second for a full disk
            if is_out_of_memory(error):
                raise
            if not cluster.joined():  # others that still write would fail, and hide the cause
                self._delete_unfinished()
            raise InputError(
                f"{self._folder}: step {step} could not be saved ({_cause(error)}). "
                "Earlier checkpoints are kept, and the same command continues from them."
            ) from error

    def _path(self, step: int) -> Path:
        return self._folder / str(step)

    def _state(self, step: int) -> State:
        # Not strict, because the table's padding follows the number of devices.
        arguments = ocp.checkpoint_utils.construct_restore_args(self._abstract_state, strict=False)
        state = ocp.args.PyTreeRestore(self._abstract_state, restore_args=arguments)
        return self._orbax.restore(self._path(step) / _STATE, args=state)

    def _is_sound(self, step: int) -> bool:
        if step not in self._checked and not cluster.highest(not self._looks_sound(step)):
            self._checked.add(step)
        return step in self._checked

    def _looks_sound(self, step: int) -> bool:
        folder = self._path(step)
        try:
            if not (folder / _CHECKSUMS).exists():  # then loading it is the only test
                progress = read_progress(self._folder, step)
                return progress.step == step and bool(_is_finite(self._state(step)))
            seal = json.loads((folder / _CHECKSUMS).read_bytes())
            check_version(seal["version"], VERSION, folder)
            files = seal["crc32"] if cluster.leading() else {}
            return file_checksums(folder, files, crc32) == files
        except Exception as error:  # Orbax raises almost anything for a damaged file
            if isinstance(error, InputError | PermissionError) or is_out_of_memory(error):
                raise
            return False

    def _delete(self, steps: set[int]) -> None:
        for step in steps:
            if cluster.leading() and self._path(step).exists():
                # Renamed first, so that a kill leaves nothing that looks like a checkpoint.
                shutil.rmtree(self._path(step).rename(self._folder / f"{step}.deleted"))

    def _delete_unfinished(self) -> None:
        for path in self._folder.iterdir():
            if _UNFINISHED.fullmatch(path.name):
                shutil.rmtree(path, ignore_errors=True)


@jax.jit
def _is_finite(state: State) -> jax.Array:
    # A sum carries any NaN or infinity, and needs no array of the table's size.
    floats = (leaf for leaf in jax.tree.leaves(state) if jnp.issubdtype(leaf.dtype, jnp.floating))
    return jnp.isfinite(sum(leaf.sum().astype(jnp.float32) for leaf in floats))


def _abort_if_failed(writing: Future[None]) -> None:
    if error := writing.exception():
        job.abort(error)


def _has_room_for_a_copy(state: State) -> bool:
    """On a CPU the write reads the state in place, and a step taken meanwhile has to copy it."""
    size = sum(leaf.nbytes for leaf in jax.tree.leaves(state))
    return jax.default_backend() != "cpu" or size <= _MOST_COPIED_ON_A_CPU


def _seal(folder: Path, progress: Progress) -> None:
    """Orbax notices a file that is missing or cut short, but not one whose bytes have changed."""
    (folder / PROGRESS).parent.mkdir()
    (folder / PROGRESS).write_text(json.dumps(asdict(progress)))
    names = [str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()]
    checksums = file_checksums(folder, names, crc32)
    (folder / _CHECKSUMS).write_text(json.dumps({"version": VERSION, "crc32": checksums}))
    flush_to_disk(folder)


def _cause(error: Exception) -> str:
    """The system's own words, which TensorStore buries in a page of detail."""
    code = re.search(r"os_error_code='(\d+)'", str(error))
    return os.strerror(int(code[1])) if code else first_line(error)


def _has_no_traceback(record: logging.LogRecord) -> bool:
    """Orbax's threads log each failure that they then raise, which is reported once from here."""
    return not record.exc_info
