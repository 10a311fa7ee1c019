"""The default transformer block, and the stacking of blocks."""

import flax.linen as nn
from jax import Array

from jplcont.models.layers import Dense, Dropout
from jplcont.models.sequence.attention import Attention, relative_position_bias
from jplcont.models.sequence.base import Layer, at_slots


class PreNormBlock(Layer):
    """In place of positions, attention has a learnt preference for each gap between two slots."""

    @nn.compact
    def __call__(self, x: Array, allowed: Array, slots: Array | None, seed: Array | None) -> Array:
        config = self.config
        bias = relative_position_bias(self, x.shape[1], slots)
        bias = bias.reshape(len(bias), -1, x.shape[1])
        attention = Attention(config, self.precision, name="attention")
        y = nn.LayerNorm(name="norm_1")(x)
        y = attention(at_slots(y, slots), y, at_slots(allowed, slots), seed, bias)
        x = at_slots(x, slots) + Dropout(config.dropout)(y, seed)
        y = Dense(config.hidden, self.precision, name="widen")(nn.LayerNorm(name="norm_2")(x))
        y = Dense(config.width, self.precision, name="narrow")(nn.silu(y))
        return x + Dropout(config.dropout)(y, seed)


def through_blocks(
    model: Layer,
    block: type[Layer],
    x: Array,
    allowed: Array,
    slots: Array | None,
    seed: Array | None,
) -> Array:
    """Dropout, and then as many of `block` as the model's settings ask for."""
    config = model.config
    x = Dropout(config.dropout)(x, seed)
    for number in range(config.blocks):
        # Nothing reads the last block's other slots, so they are not computed.
        wanted = slots if number == config.blocks - 1 else None
        x = block(config, model.precision, name=f"block_{number}")(x, allowed, wanted, seed)
    return x
