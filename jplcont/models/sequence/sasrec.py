"""SASRec (Kang and McAuley, 2018): causal self-attention that predicts each next track."""

import flax.linen as nn
from jax import Array

from jplcont.models.layers import NORMAL, Dense, Dropout
from jplcont.models.sequence.attention import Attention
from jplcont.models.sequence.base import Layer, SequenceModel, at_slots, attention_mask
from jplcont.models.sequence.blocks import PreNormBlock, through_blocks


class SASRec(SequenceModel):
    objective = "next"

    @nn.compact
    def __call__(
        self,
        vectors: Array,
        positions: Array,
        slots: Array | None = None,
        seed: Array | None = None,
    ) -> Array:
        config, x = self.config, vectors * self.config.width**0.5
        block: type[Layer] = PreNormBlock
        if config.block == "reference":
            x += self.param("positions", NORMAL, (config.length, config.width))[positions]
            block = PublishedBlock
        x = through_blocks(self, block, x, attention_mask(positions, causal=True), slots, seed)
        return nn.LayerNorm(name="norm")(x)


class PublishedBlock(Layer):
    """Only the queries are normalised, and the residuals start from the norms."""

    @nn.compact
    def __call__(self, x: Array, allowed: Array, slots: Array | None, seed: Array | None) -> Array:
        config = self.config
        attention = Attention(config, self.precision, name="attention")
        asking = nn.LayerNorm(name="norm_1")(at_slots(x, slots))
        x = asking + attention(asking, x, at_slots(allowed, slots), seed)
        x = nn.LayerNorm(name="norm_2")(x)
        y = Dropout(config.dropout)(Dense(config.hidden, self.precision, name="widen")(x), seed)
        y = Dense(config.width, self.precision, name="narrow")(nn.relu(y))
        return x + Dropout(config.dropout)(y, seed)
