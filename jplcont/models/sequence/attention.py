"""Multi-head attention, and a learnt bias for each gap between two slots.

Shapes: B rows, L slots a row, T output slots a row, D the width.
"""

from collections.abc import Sequence
from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jplcont.models.layers import NORMAL, Dropout
from jplcont.models.products import matmul
from jplcont.models.sequence.base import Layer

_BIAS_GAIN = 4.0  # Adam moves a weight by about its rate a step, and these have far to go


class Attention(Layer):
    """A key bias would cancel in the softmax, and a value bias adds nothing to `out_bias`."""

    @nn.compact
    def __call__(
        self,
        asking: Array,
        x: Array,
        allowed: Array,  # [B, T, L]
        seed: Array | None,
        position_bias: Array | float = 0.0,  # added to the scores: [B or 1, T * heads, L]
    ) -> Array:
        width, heads = self.config.width, self.config.heads
        times = partial(matmul, precision=self.precision)
        query, key, value, out = (  # [heads, D, D / heads]
            self.param(name, NORMAL, (heads, width, width // heads))
            for name in ("query", "key", "value", "out")
        )
        query_bias = self.param("query_bias", nn.initializers.zeros, (heads, width // heads))
        out_bias = self.param("out_bias", nn.initializers.zeros, (width,))

        # The inputs themselves serve as keys and values, and the four projections move to the
        # asking side. There they pair up, so one head needs half the usual arithmetic, and slots
        # that ask nothing need none.
        probes = jnp.stack(_paired([asking] * heads, query, key, self.precision), 2)
        # As a product, since a CPU would fuse a plain sum into this line and repeat it.
        probes += matmul(query_bias[:, None], key, "float32", by_rows=True)[:, 0]
        scores = times(probes.reshape(len(x), -1, width), x, by_rows=True)  # [B, T * heads, L]
        scores = scores * (width // heads) ** -0.5 + jnp.repeat(~allowed * -1e30, heads, 1)
        weights = Dropout(self.config.dropout)(nn.softmax(scores + position_bias), seed)
        mixed = times(weights, x).reshape(probes.shape)
        return sum(_paired(jnp.unstack(mixed, axis=2), value, out, self.precision), out_bias)


def _paired(inputs: Sequence[Array], first: Array, second: Array, precision: str) -> list[Array]:
    """Each head's `input @ first @ second.T`, in the order that takes less arithmetic."""
    _, width, narrow = first.shape
    times, rows = partial(matmul, precision=precision), inputs[0].size // width
    merged = rows * width + width * narrow <= 2 * rows * narrow
    return [
        times(x, times(a, b, by_rows=True)) if merged else times(times(x, a), b, by_rows=True)
        for x, a, b in zip(inputs, first, second, strict=True)
    ]


def _recent_first(_: Array, shape: tuple[int, int]) -> Array:
    """[heads, gaps from 1 - L to L - 1]: attention starts out falling as a power of the gap."""
    gaps = jnp.abs(jnp.arange(shape[1]) - shape[1] // 2)
    return -jnp.log1p(gaps) / jnp.arange(1, shape[0] + 1)[:, None] / _BIAS_GAIN


def relative_position_bias(layer: Layer, length: int, slots: Array | None) -> Array:
    """[B or 1, T, heads, L], from a weight of `layer` for each head and gap."""
    config, index = layer.config, jnp.arange(length)
    by_gap = layer.param("by_gap", _recent_first, (config.heads, 2 * config.length - 1))
    bias = _BIAS_GAIN * jnp.take(by_gap, index[:, None] - index + config.length - 1, 1)
    return bias.swapaxes(0, 1)[index[None] if slots is None else slots]
