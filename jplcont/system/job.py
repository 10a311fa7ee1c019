"""Starts and ends the processes of a job together.

A process that fails cannot just exit: the others would wait for it in their next collective, and
JAX would hold it at its shutdown barrier. So the first to end stores its exit status and message in
JAX's coordination service, and a watchdog thread in every process exits with those.
"""

import json
import logging
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from typing import NoReturn

from jplcont.config.settings import ClusterConfig
from jplcont.errors import InputError
from jplcont.system import cluster, interrupts
from jplcont.system.slurm import own_gpus

_log = logging.getLogger(__name__)
_OUTCOME = "jplcont/outcome"
_GRACE_SECONDS = 5
_LINGER_SECONDS = 1


Explain = Callable[[BaseException], tuple[int, str]]  # to an exit status and a message
_watchdog: "_Watchdog | None" = None


@contextmanager
def joining(config: ClusterConfig, explain: Explain) -> Iterator[None]:
    """Runs the block beside the other processes, if the settings ask for any.

    If the block then fails or is interrupted in one of them, all exit as `explain` says.
    """
    global _watchdog
    by_hand = (config.coordinator, config.processes, config.process)
    if not config.join and by_hand == (None, None, None):
        yield
        return
    if None in by_hand and by_hand != (None, None, None):
        raise InputError("--cluster.coordinator, .processes and .process go together")
    try:
        with interrupts.deferred() as interrupted:
            _connect_unless(interrupted, config, explain)
            _watchdog = _Watchdog(explain)
        _check_devices()
        yield
        cluster.barrier()
    except BaseException as error:
        if _watchdog is None:
            raise
        _watchdog.finish(error)
    else:
        _watchdog.finish(None)
    finally:
        _watchdog = None


def abort(error: BaseException) -> None:
    """Ends any job from another thread, since the main one may be stuck in a collective."""
    if _watchdog:
        _watchdog.announce(error)


def _connect_unless(interrupted: threading.Event, config: ClusterConfig, explain: Explain) -> None:
    """After an interrupt it tries a little longer, so that it can tell the others."""
    import jax

    # That service takes SIGTERM from Python, and only notes it.
    jax.config.update("jax_enable_preemption_service", False)
    connection = interrupts.in_background(lambda: _connect(config))
    while not (connection.done() or interrupted.is_set()):
        wait([connection], interrupts.RETRY_SECONDS)
    if not wait([connection], _GRACE_SECONDS).done:
        status, message = explain(KeyboardInterrupt())
        print(message, file=sys.stderr, flush=True)
        os._exit(status)
    connection.result()


def _connect(config: ClusterConfig) -> None:
    import jax

    if config.coordinator:
        jax.distributed.initialize(
            config.coordinator,
            config.processes,
            config.process,
            coordinator_bind_address=config.coordinator,
            cluster_detection_method="deactivate",
        )
        return
    gpus = own_gpus(os.environ)
    try:
        jax.distributed.initialize(local_device_ids=gpus)
    except ValueError as error:
        raise InputError(f"--cluster.join found no Slurm job or TPU pod: {error}") from error


def _check_devices() -> None:
    import jax

    counts = Counter(device.process_index for device in jax.devices())
    fewest, most = min(counts.values()), max(counts.values())
    if fewest < most:  # each builds an equal share of a batch
        raise InputError(f"the processes have from {fewest} to {most} devices, and need the same")
    if cluster.leading():
        kind = jax.devices()[0].device_kind
        _log.info("Processes: %d. Devices of each: %d (%s).", len(counts), most, kind)


class _Watchdog:
    def __init__(self, explain: Explain) -> None:
        self._explain, self._state = explain, cluster.coordination()
        self._cleaned_up = threading.Event()
        self._watching = interrupts.in_background(self._watch)

    def announce(self, error: BaseException | None) -> None:
        status, message = self._explain(error) if error else (0, "")
        if error and not isinstance(error, KeyboardInterrupt):
            message = f"Process {self._state.process_id} ended the job.\n{message}"
        # The first outcome stands, since later errors tend to follow from it.
        with suppress(RuntimeError):
            self._state.client.key_value_set(_OUTCOME, json.dumps([status, message]))

    def finish(self, error: BaseException | None) -> None:
        """Returns only if the job has succeeded."""
        import jax

        with suppress(KeyboardInterrupt), interrupts.deferred():  # there is nothing left to stop
            self._cleaned_up.set()
            self.announce(error)
            self._watching.result()
            jax.distributed.shutdown()

    def _watch(self) -> None:
        stored = self._state.client.blocking_key_value_get(_OUTCOME, cluster.NO_TIMEOUT_MS)
        status, message = json.loads(stored)
        if status:
            self._exit(status, message)

    def _exit(self, status: int, message: str) -> NoReturn:
        try:
            deadline = time.monotonic() + _GRACE_SECONDS  # a collective cannot be interrupted
            while not self._cleaned_up.is_set() and time.monotonic() < deadline:
                interrupts.interrupt_main_thread()
                self._cleaned_up.wait(interrupts.RETRY_SECONDS)
            line_break = "" if self._cleaned_up.is_set() else "\n"  # ends a progress bar
            with suppress(OSError):  # the log may be on the disk that is full
                print(line_break + message, file=sys.stderr, flush=True)
            self._state.client.wait_at_barrier("jplcont/exit", 2000 * _GRACE_SECONDS)
        finally:
            if self._state.service:  # JAX aborts any process that outlives the service
                time.sleep(_LINGER_SECONDS)
            os._exit(status)
