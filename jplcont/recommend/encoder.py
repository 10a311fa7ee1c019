"""A model's own copy of its content encoder, for audio or features that it has not seen."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import unflatten_dict
from jax.sharding import Mesh

from jplcont.config.settings import Config
from jplcont.data.audio.extraction import decoded
from jplcont.data.audio.store import BANDS, CLIP_FRAMES
from jplcont.data.content import arranged, scaled
from jplcont.errors import InputError
from jplcont.models.content.encoder import content_encoder, predictions
from jplcont.system.checksum import checksum
from jplcont.system.files import reporting_damage

MOST_FILES = 20_000  # their spectrograms are held in memory: 3.3 GB
_MOST_RANGES_OUTSIDE = 10  # a feature that is farther from those of training is refused
_TYPICAL_LENGTHS = 3  # the bound on the features of a model that stored none
TrackContent = str | PathLike[str] | Sequence[float] | np.ndarray  # an audio file, or features


@dataclass(frozen=True, eq=False)
class ContentBatch:
    """Content in memory: log-mel codes [tracks, CLIP_FRAMES, BANDS], or features as given."""

    inputs: np.ndarray
    frames: np.ndarray
    scaling: np.ndarray | None = None

    def read(self, indices: np.ndarray, frames: int) -> tuple[np.ndarray, np.ndarray]:
        if self.scaling is None:
            return self.inputs[indices, :frames], self.frames[indices]
        return scaled(self.inputs[indices], self.scaling), self.frames[indices]


@dataclass(frozen=True, eq=False)
class Encoder:
    file: bytes  # read beforehand, since a retraining may delete it at any time
    path: Path
    config: Config
    mesh: Mesh

    @contextmanager
    def _arrays(self) -> Iterator[Any]:
        with reporting_damage(self.path.parent), np.load(io.BytesIO(self.file)) as arrays:
            yield arrays

    @cached_property
    def _stored(self) -> dict[str, Any]:
        with self._arrays() as arrays:
            return unflatten_dict(dict(arrays), sep="/")

    @cached_property
    def identity(self) -> str:
        """Of one layer's weights, which differ after any training and are quick to read."""
        with self._arrays() as arrays:
            return checksum(arrays["params/Dense_2/kernel"])

    @cached_property
    def takes_features(self) -> bool:
        """Or else audio. Telling that reads no weights."""
        with self._arrays() as arrays:
            return "scaling" in arrays.files

    @cached_property
    def _bounds(self) -> np.ndarray:
        """Of the features in training. Beyond them its vectors, and so the scores, grow freely."""
        if "bounds" in self._stored:
            return self._stored["bounds"]
        # Release 0.3 stored none. A scaled vector's length is about the root of its size.
        mean, divisor = self._stored["scaling"]
        reach = _TYPICAL_LENGTHS * np.sqrt(len(mean), dtype=np.float32) * divisor
        return np.stack([mean - reach, mean + reach])

    def far_out(self, features: np.ndarray) -> np.ndarray:
        """Which values lie so far outside those of training that they must be in another unit."""
        low, high = self._bounds
        margin = _MOST_RANGES_OUTSIDE * np.where(high > low, high - low, np.inf)
        return (features < low - margin) | (features > high + margin)

    @property
    def columns(self) -> list[str]:
        return list(map(str, self._stored.get("columns", [])))

    @property
    def input_shape(self) -> tuple[int, ...]:
        scaling = self._stored.get("scaling")
        return (CLIP_FRAMES, BANDS) if scaling is None else scaling.shape[1:]

    def read(self, tracks: Sequence[TrackContent]) -> tuple[ContentBatch, dict[int, str]]:
        """The usable tracks, in order, and what is wrong with each of the others."""
        shape, audio = self.input_shape, not self.takes_features
        if any(isinstance(track, str | PathLike) != audio for track in tracks):
            wanted = "audio files" if audio else f"vectors of {shape[0]} features"
            raise InputError(f"this model's encoder takes {wanted}, as it did in training")
        if audio and len(tracks) > MOST_FILES:
            raise InputError(f"{len(tracks):,} files are over the limit of {MOST_FILES:,} at once")
        found = decoded(tracks) if audio else list(map(self._features, tracks))
        usable = [one for one in found if not isinstance(one, str)]
        inputs = np.zeros((len(usable), *shape), np.uint8 if audio else np.float32)
        for padded, one in zip(inputs, usable, strict=True):
            padded[: len(one)] = one
        frames = np.array([len(one) if audio else 1 for one in usable], np.int32)
        problems = {n: one for n, one in enumerate(found) if isinstance(one, str)}
        return ContentBatch(inputs, frames), problems

    def _features(self, track: Any) -> np.ndarray | str:
        labels = list(track.keys()) if hasattr(track, "keys") else []  # as of a pandas row
        try:
            vector = np.asarray(track, np.float32)
            if all(isinstance(label, str) for label in labels):
                [vector] = arranged(vector[None], labels, self.columns)
        except InputError as error:
            return str(error)
        except (TypeError, ValueError):
            return "its features are not all numbers"
        if vector.shape != self.input_shape:
            return f"its features have the shape {vector.shape}, not {self.input_shape}"
        if not np.isfinite(vector).all():
            return "its features are not all finite"
        if (far := self.far_out(vector)).any():
            place = int(far.argmax())
            column = repr(self.columns[place]) if self.columns else f"{place} (counting from 0)"
            return (
                f"its value {vector[place]:g} in column {column} is far outside those of training; "
                "give it in the same unit"
            )
        return vector

    def vectors(self, content: ContentBatch) -> np.ndarray:
        stored, count = self._stored, len(content.frames)
        if not count:
            return np.zeros((0, self.config.model.width), np.float32)
        model = content_encoder(self.config, str(stored["front_end"]))
        inputs = np.clip(content.inputs, *self._bounds) if self.takes_features else content.inputs
        batch: Any = ContentBatch(inputs, content.frames, stored.get("scaling"))
        size = 256 if self.takes_features else 1 if count < 8 else 8
        params = {"params": stored["params"]}
        parts = predictions(model, params, batch, np.arange(count), size, self.mesh)
        return np.concatenate(list(parts))
