"""HSTU (Zhai et al., 2024): gated attention with no softmax and no feed-forward layer.

Playlists have no timestamps, so the attention bias follows the gap between two slots alone.
"""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jplcont.models.layers import Dense, Dropout
from jplcont.models.products import matmul
from jplcont.models.sequence.attention import relative_position_bias
from jplcont.models.sequence.base import Layer, SequenceModel, at_slots, attention_mask
from jplcont.models.sequence.blocks import through_blocks

_FIRST_BIAS = 4.0  # lifts the nearer gaps to where SiLU is positive, so that they start out ahead


class HSTU(SequenceModel):
    objective = "next"

    @nn.compact
    def __call__(
        self,
        vectors: Array,
        positions: Array,
        slots: Array | None = None,
        seed: Array | None = None,
    ) -> Array:
        x, allowed = vectors * self.config.width**0.5, attention_mask(positions, causal=True)
        return nn.LayerNorm(name="norm")(through_blocks(self, HSTUBlock, x, allowed, slots, seed))


class HSTUBlock(Layer):
    @nn.compact
    def __call__(self, x: Array, allowed: Array, slots: Array | None, seed: Array | None) -> Array:
        config, times = self.config, partial(matmul, precision=self.precision)

        def by_head(y: Array) -> Array:  # [B, slots, D] to [B, heads, slots, D / heads]
            return y.reshape(*y.shape[:2], config.heads, -1).swapaxes(1, 2)

        y = Dense(4 * config.width, self.precision, name="widen")(nn.LayerNorm(name="norm_1")(x))
        gates, values, queries, keys = jnp.split(nn.silu(y), 4, -1)
        scores = times(by_head(at_slots(queries, slots)), by_head(keys), by_rows=True)
        scores += relative_position_bias(self, x.shape[1], slots).swapaxes(1, 2) + _FIRST_BIAS
        weights = nn.silu(scores) / config.length * at_slots(allowed, slots)[:, None]
        x, gates = at_slots(x, slots), at_slots(gates, slots)
        mixed = times(weights, by_head(values)).swapaxes(1, 2).reshape(x.shape)
        y = Dropout(config.dropout)(nn.LayerNorm(name="norm_2")(mixed) * gates, seed)
        return x + Dense(config.width, self.precision, name="narrow")(y)
