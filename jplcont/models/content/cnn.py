"""The paper's CNN and its dilated variant: convolutions over a log-mel spectrogram's frames.

Shapes: B tracks, T frames, C channels.
"""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jplcont.data.audio.store import DB_FLOOR, DB_STEP
from jplcont.models.content.base import HE, FrontEnd
from jplcont.models.content.convolution import pooled_convolution
from jplcont.models.content.winograd import KERNEL

CHANNELS = (256, 256, 512, 512)
_POOLS = (4, 2, 2, 2)
_TYPICAL_DB, _DB_SPREAD = -20.0, 20.0


class Cnn(FrontEnd):
    input = "mel"
    dilations: tuple[int, ...] = (1, 1, 1, 1)

    def least_frames(self) -> int:
        """The receptive field of one pooled output.

        >>> Cnn().least_frames(), DilatedCnn().least_frames()
        (119, 287)
        """
        frames = 1
        for pool, dilation in reversed(list(zip(_POOLS, self.dilations, strict=True))):
            frames = frames * pool + (KERNEL - 1) * dilation
        return frames

    @nn.compact
    def __call__(self, codes: Array, lengths: Array) -> Array:  # uint8 [B, T, 128], [B]
        x = (codes * DB_STEP + (DB_FLOOR - _TYPICAL_DB)) / _DB_SPREAD
        for layer, dilation in enumerate(self.dilations):
            channels, pool = CHANNELS[layer], _POOLS[layer]
            kernel = self.param(f"kernel_{layer}", HE, (KERNEL, x.shape[-1], channels))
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


class DilatedCnn(Cnn):
    dilations: tuple[int, ...] = (1, 1, 2, 4)
