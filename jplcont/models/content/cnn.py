"""The content encoder: a log-mel spectrogram, or a feature vector, to a track vector.

Shapes: B tracks, T frames, C channels.
"""

from typing import Literal

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jplcont.data.audio.store import DB_FLOOR, DB_STEP
from jplcont.models.content.convolution import KERNEL, pooled_convolution
from jplcont.models.layers import Dense, Dropout

FrontEnd = Literal["cnn", "dilated_cnn", "features"]

_CHANNELS = (256, 256, 512, 512)
_POOLS = (4, 2, 2, 2)
_DILATIONS = {"cnn": (1, 1, 1, 1), "dilated_cnn": (1, 1, 2, 4)}
_FEATURE_CHANNELS = 512
_TYPICAL_DB, _DB_SPREAD = -20.0, 20.0
_HE = nn.initializers.variance_scaling(2.0, "fan_in", "uniform")
_SMALL = nn.initializers.variance_scaling(1e-4, "fan_in", "uniform")


def receptive_field(front_end: FrontEnd) -> int:
    """The fewest frames that give one pooled output.

    >>> receptive_field("cnn"), receptive_field("dilated_cnn")
    (119, 287)
    """
    frames = 1
    for pool, dilation in reversed(list(zip(_POOLS, _DILATIONS[front_end], strict=True))):
        frames = frames * pool + (KERNEL - 1) * dilation
    return frames


class Convolutions(nn.Module):
    dilations: tuple[int, ...]
    precision: str

    @nn.compact
    def __call__(self, codes: Array, lengths: Array) -> Array:  # uint8 [B, T, 128], [B]
        x = (codes * DB_STEP + (DB_FLOOR - _TYPICAL_DB)) / _DB_SPREAD
        for layer, dilation in enumerate(self.dilations):
            channels, pool = _CHANNELS[layer], _POOLS[layer]
            kernel = self.param(f"kernel_{layer}", _HE, (KERNEL, x.shape[-1], channels))
            bias = self.param(f"bias_{layer}", nn.initializers.zeros, (channels,))
            # The bias and ReLU commute with pooling, and after it there is less to do.
            x = nn.relu(pooled_convolution(x, kernel, dilation, pool, self.precision) + bias)
            lengths = (lengths - (KERNEL - 1) * dilation) // pool

        # A clip shorter than the receptive field keeps one frame, which hears silence after it.
        counts = jnp.maximum(lengths, 1)[:, None]
        x = jnp.where((jnp.arange(x.shape[1]) < counts)[..., None], x, 0)
        # Without the small constant, silence has an infinite gradient under the root.
        l2 = jnp.sqrt(jnp.square(x).sum(1) / counts + 1e-6)
        return jnp.concatenate([x.sum(1) / counts, x.max(1), l2], -1)  # [B, 3C]


class ContentEncoder(nn.Module):
    front_end: FrontEnd
    width: int
    dropout: float = 0.0
    precision: str = "float32"
    hidden: int = 2048

    @nn.compact
    def __call__(self, inputs: Array, lengths: Array, seed: Array | None = None) -> Array:
        if self.front_end == "features":
            x = nn.relu(Dense(_FEATURE_CHANNELS, self.precision, _HE, name="front")(inputs))
        else:
            dilations = _DILATIONS[self.front_end]
            x = Convolutions(dilations, self.precision, name="front")(inputs, lengths)
        for _ in range(2):
            x = nn.relu(Dense(self.hidden, self.precision, _HE)(Dropout(self.dropout)(x, seed)))
        return Dense(self.width, self.precision, _SMALL)(x)
