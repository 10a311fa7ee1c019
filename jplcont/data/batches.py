"""Batches as pure functions of the step, and the Grain pipeline that prefetches them."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import numpy as np

from jplcont.config.settings import Config
from jplcont.data.content import Content
from jplcont.data.packing import Packing, Shuffle
from jplcont.data.ragged import Ragged, runs

Element = TypeVar("Element")
SKIP_GRAM_ROW = 32
_MOST_EARLIER = 1000  # tracks before a row that count as seen, so that a step's cost is bounded
CONTEXTS = 8  # drawn for each track of a batch of content
# From tracks [B] and uniform draws [B, CONTEXTS], to the rows that make up each context,
# [B, CONTEXTS, any] with -1 for none, and weights [B].
Contexts = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Batch(NamedTuple):
    rows: dict[str, Any]  # split over the devices; holds only this process's share
    shared: dict[str, Any]  # belongs to the whole batch


@contextmanager
def prefetched(make: Callable[[int], Element], steps: range) -> Iterator[Iterator[Element]]:
    """`map(make, steps)`, worked out ahead on other threads.

    One Grain element is a whole batch: element by element is hundreds of times slower, and the
    step alone is enough to resume from, on any number of processes.
    """
    import grain

    given = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None  # not on macOS
    threads = min(max((len(given) if given else os.cpu_count() or 1) // 2, 1), 8)
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
    iterator = iter(
        grain.MapDataset.range(steps.start, steps.stop).map(make).to_iter_dataset(options)
    )
    try:
        yield iterator
    finally:
        iterator.close()


class Batches:
    """The batch of each step, of which this process builds its `own` rows."""

    def __init__(
        self, size: int, row_targets: int, epoch_rows: int, seed: int, own: np.ndarray
    ) -> None:
        self.size = size  # rows, without the padding that lets the devices divide them
        self.targets_per_step, self.steps_per_epoch = size * row_targets, epoch_rows / size
        self._seed, self._own = seed, own

    def __call__(self, step: int) -> Batch:
        raise NotImplementedError

    def _draws(self, step: int) -> tuple[np.random.Generator, np.ndarray]:
        """The step's generator, and the places in the endless stream of this process's rows.

        Draws are made for the whole batch and then sliced, so any number of processes agrees.
        """
        places = step * self.size + np.arange(self.size)[self._own]
        return np.random.default_rng([self._seed, 1, step]), places


def _step_seed(rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The step draws its dropout and its negatives from this."""
    return {"seed": np.asarray(rng.integers(2**32, dtype=np.uint32))}


class SequenceBatches(Batches):
    """Packed rows in which every slot has the "next" track as its target, or some are "masked"."""

    def __init__(self, playlists: Ragged, config: Config, own: np.ndarray, objective: str) -> None:
        train, length = config.train, config.model.length
        self._playlists, self._causal = playlists, objective == "next"
        self._packing = Packing(playlists, length, int(self._causal), config.seed)
        self._outputs = length if self._causal else max(round(length * config.model.mask_share), 1)
        masks_seen = train.mask_seen and train.loss == "sampled" and self._causal
        self._reach = min(int(playlists.lengths.max()), _MOST_EARLIER) if masks_seen else 0
        super().__init__(train.batch_size, self._outputs, self._packing.rows, config.seed, own)

    def __call__(self, step: int) -> Batch:
        rng, places = self._draws(step)
        entries, positions = self._packing.at(places)
        values = self._playlists.values
        rows = {"inputs": values[entries], "positions": positions}
        if self._causal:
            rows["targets"] = values[entries + 1]
        else:
            draws = rng.random((self.size, entries.shape[1]), np.float32)[self._own]
            rows["slots"] = np.argsort(draws)[:, : self._outputs].astype(np.int32)
            rows["targets"] = np.take_along_axis(rows["inputs"], rows["slots"], 1)
        if self._reach:
            rows["earlier"] = self._earlier(entries[:, 0])
        return Batch(rows, _step_seed(rng))

    def _earlier(self, entries: np.ndarray) -> np.ndarray:
        """The tracks before each of these entries in its playlist, and -1 as padding."""
        starts = self._playlists.offsets[self._playlists.owners_at(entries)]
        counts = np.minimum(entries - starts, self._reach)
        earlier = np.full((len(entries), self._reach), -1, np.int32)
        places = runs(np.arange(len(entries)) * self._reach, counts)
        earlier.ravel()[places] = self._playlists.spans(entries - counts, counts).values
        return earlier


class SkipGramBatches(Batches):
    """Packed rows of tracks."""

    def __init__(self, playlists: Ragged, config: Config, own: np.ndarray) -> None:
        length = max(SKIP_GRAM_ROW, 4 * config.word2vec.window)
        self._values, self._packing = playlists.values, Packing(playlists, length, 0, config.seed)
        super().__init__(config.word2vec.batch_size, length, self._packing.rows, config.seed, own)

    def __call__(self, step: int) -> Batch:
        rng, places = self._draws(step)
        entries, positions = self._packing.at(places)
        return Batch({"tracks": self._values[entries], "positions": positions}, _step_seed(rng))


class ContentBatches(Batches):
    """Random crops of the `chosen` tracks' content, with the rows of the vectors to predict."""

    def __init__(
        self,
        content: Content,
        chosen: np.ndarray,
        targets: np.ndarray,
        frames: int,
        config: Config,
        own: np.ndarray,
        contexts: Contexts | None = None,
    ) -> None:
        super().__init__(config.cnn.batch_size, 1, len(chosen), config.seed, own)
        self._content, self._chosen, self._targets = content, chosen, targets
        self._frames, self._contexts = frames, contexts
        self._order = Shuffle(len(chosen), config.seed)

    def __call__(self, step: int) -> Batch:
        rng, places = self._draws(step)
        tracks = self._chosen[self._order.at(places)]
        slack = np.maximum(self._content.frames[tracks] - self._frames, 0)
        starts = (rng.random(self.size)[self._own] * (slack + 1)).astype(np.int32)
        inputs, lengths = self._content.read(tracks, self._frames, starts)
        rows = {"inputs": inputs, "lengths": lengths, "targets": self._targets[tracks]}
        if self._contexts:
            draws = rng.random((self.size, CONTEXTS))[self._own]
            rows["contexts"], rows["weights"] = self._contexts(tracks, draws)
        return Batch(rows, _step_seed(rng))
