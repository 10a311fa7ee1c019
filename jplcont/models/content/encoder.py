"""From a track's content to its vector: a front end, and then three dense layers."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jplcont.config.settings import Config
from jplcont.data.batches import prefetched
from jplcont.data.content import Content
from jplcont.models.content import ENCODERS
from jplcont.models.content.base import HE
from jplcont.models.layers import Dense, Dropout
from jplcont.models.products import full_float32
from jplcont.system.mesh import own_rows, placed, split_over, whole_on

_SMALL = nn.initializers.variance_scaling(1e-4, "fan_in", "uniform")


class ContentEncoder(nn.Module):
    front_end: str  # a name in ENCODERS
    width: int
    dropout: float = 0.0
    precision: str = "float32"
    hidden: int = 2048

    @nn.compact
    def __call__(self, inputs: Array, lengths: Array, seed: Array | None = None) -> Array:
        x = ENCODERS[self.front_end](self.precision, name="front")(inputs, lengths)
        for _ in range(2):
            x = nn.relu(Dense(self.hidden, self.precision, HE)(Dropout(self.dropout)(x, seed)))
        return Dense(self.width, self.precision, _SMALL)(x)

    def frames(self, wanted: int) -> int:
        return max(wanted, ENCODERS[self.front_end](parent=None).least_frames())


def content_encoder(config: Config, front_end: str) -> ContentEncoder:
    cnn, precision = config.cnn, config.train.precision
    return ContentEncoder(front_end, config.model.width, cnn.dropout, precision, cnn.hidden)


@partial(jax.jit, static_argnames=("model", "mesh"))
def _encoded(params: Any, batch: tuple[Array, Array], model: ContentEncoder, mesh: Mesh) -> Any:
    with full_float32():
        return jax.lax.with_sharding_constraint(model.apply(params, *batch), whole_on(mesh))


@partial(jax.jit, static_argnames="precision")
def _with_rounded_kernels(params: Any, precision: str) -> Any:
    """The dense layers would otherwise round theirs again for every batch."""
    rounded = {
        name: layer | {"kernel": layer["kernel"].astype(precision)}
        for name, layer in params["params"].items()
        if name != "front"
    }
    return {"params": params["params"] | rounded}


def predictions(
    model: ContentEncoder, params: Any, content: Content, tracks: np.ndarray, size: int, mesh: Mesh
) -> Iterator[np.ndarray]:
    """Vectors from the whole clips of `tracks`, `size` at a time."""
    frames = model.frames(int(content.frames.max()))
    params = _with_rounded_kernels(params, model.precision)

    def batch(number: int) -> Any:
        chosen = np.resize(tracks[number * size : (number + 1) * size], size)
        return placed(content.read(chosen[own_rows(size, mesh)], frames), split_over(mesh))

    with prefetched(batch, range(-(-len(tracks) // size))) as batches:
        for number, inputs in enumerate(batches):
            real = min(size, len(tracks) - number * size)
            yield np.asarray(_encoded(params, inputs, model, mesh))[:real]
