"""A model's own copy of its content encoder, for audio or features that it has not seen."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from jax.sharding import Mesh

from jplcont.bundle import ENCODER, load_params
from jplcont.config import Config
from jplcont.data.checksum import checksum
from jplcont.data.content import scaled
from jplcont.data.extraction import codes_or_problem
from jplcont.data.store import BANDS, CLIP_FRAMES
from jplcont.data.stored import reporting_damage
from jplcont.data.workers import in_workers
from jplcont.errors import InputError
from jplcont.train.content_task import content_encoder, predictions

MOST_FILES = 20_000  # their spectrograms are held in memory: 3.3 GB
_FILES_WORTH_WORKERS = 32
Source = str | PathLike[str] | Sequence[float] | np.ndarray  # an audio file, or a feature vector


@dataclass(frozen=True, eq=False)
class Heard:
    """Content in memory: log-mel codes [tracks, CLIP_FRAMES, BANDS], or features as given."""

    inputs: np.ndarray
    frames: np.ndarray
    scaling: np.ndarray | None = None

    def read(
        self, indices: np.ndarray, frames: int, starts: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        inputs = self.inputs[indices]
        return inputs[:, :frames] if self.scaling is None else scaled(
            inputs, self.scaling
        ), self.frames[indices]


@dataclass(frozen=True, eq=False)
class Encoder:
    path: Path
    config: Config
    mesh: Mesh

    @classmethod
    def of_model(cls, folder: Path, config: Config, mesh: Mesh) -> Self:
        if not (folder / ENCODER).is_file():
            raise InputError(
                "this model has no content encoder; `run` with --audio or --features gives it one"
            )
        return cls(folder / ENCODER, config, mesh)

    @cached_property
    def _stored(self) -> dict[str, Any]:
        return load_params(self.path)

    @cached_property
    def identity(self) -> str:
        """Of one layer's weights, which differ after any training and are quick to read."""
        with reporting_damage(self.path.parent), np.load(self.path) as arrays:
            return checksum(arrays["params/Dense_2/kernel"])

    @property
    def columns(self) -> list[str]:
        return list(map(str, self._stored.get("columns", [])))

    @property
    def input_shape(self) -> tuple[int, ...]:
        scaling = self._stored.get("scaling")
        return (CLIP_FRAMES, BANDS) if scaling is None else scaling.shape[1:]

    def read(self, sources: Sequence[Source]) -> tuple[Heard, dict[int, str]]:
        """The usable sources, in order, and what is wrong with each of the others."""
        shape, audio = self.input_shape, len(self.input_shape) > 1
        if any(isinstance(source, str | PathLike) != audio for source in sources):
            wanted = "audio files" if audio else f"vectors of {shape[0]} features"
            raise InputError(f"this model's encoder takes {wanted}, as it did in training")
        if audio and len(sources) > MOST_FILES:
            raise InputError(f"{len(sources):,} files are over the limit of {MOST_FILES:,} at once")
        found = _clips(sources) if audio else [_features(one, shape) for one in sources]
        usable = [one for one in found if not isinstance(one, str)]
        inputs = np.zeros((len(usable), *shape), np.uint8 if audio else np.float32)
        for padded, one in zip(inputs, usable, strict=True):
            padded[: len(one)] = one
        frames = np.array([len(one) if audio else 1 for one in usable], np.int32)
        return Heard(inputs, frames), {
            n: one for n, one in enumerate(found) if isinstance(one, str)
        }

    def vectors(self, heard: Heard) -> np.ndarray:
        stored, count = self._stored, len(heard.frames)
        if not count:
            return np.zeros((0, self.config.model.width), np.float32)
        model = content_encoder(self.config, str(stored["front_end"]))  # type: ignore[arg-type]
        content: Any = Heard(heard.inputs, heard.frames, stored.get("scaling"))
        size = 256 if "scaling" in stored else 1 if count < 8 else 8
        parts = predictions(
            model, {"params": stored["params"]}, content, np.arange(count), size, self.mesh
        )
        return np.concatenate(list(parts))


def _clips(sources: Sequence[Any]) -> list[np.ndarray | str]:
    paths = [Path(source) for source in sources]
    if len(paths) < _FILES_WORTH_WORKERS:
        return list(map(codes_or_problem, paths))
    with closing(in_workers(codes_or_problem, paths, None)) as results:
        found = dict(results)
    return [
        f"{path}: it crashed the decoder" if (one := found[path]) is None else one for path in paths
    ]


def _features(source: Any, shape: tuple[int, ...]) -> np.ndarray | str:
    try:
        vector = np.asarray(source, np.float32)
    except (TypeError, ValueError):
        return "its features are not all numbers"
    if vector.shape != shape:
        return f"its features have the shape {vector.shape}, not {shape}"
    return vector if np.isfinite(vector).all() else "its features are not all finite"
