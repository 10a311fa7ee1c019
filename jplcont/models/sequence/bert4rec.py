"""BERT4Rec (Sun et al., 2019): attention in both directions, which fills in masked tracks."""

from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jplcont.models.layers import NORMAL, Dense, Dropout
from jplcont.models.sequence.attention import Attention
from jplcont.models.sequence.base import Layer, SequenceModel, at_slots, attention_mask
from jplcont.models.sequence.blocks import PreNormBlock, through_blocks


class BERT4Rec(SequenceModel):
    objective = "masked"
    defaults: ClassVar[dict[str, Any]] = {"model.heads": 2, "model.hidden": 256}

    @nn.compact
    def __call__(
        self,
        vectors: Array,
        positions: Array,
        slots: Array | None = None,
        seed: Array | None = None,
    ) -> Array:
        assert slots is not None
        config, norm = self.config, nn.LayerNorm(name="norm")
        allowed = attention_mask(positions, causal=False)
        masked = (jnp.arange(vectors.shape[1])[:, None] == slots[:, None]).any(-1, keepdims=True)
        mask = self.param("mask", NORMAL, (config.width,))
        if config.block == "reference":
            x = jnp.where(masked, mask, vectors)
            x += self.param("positions", NORMAL, (config.length, config.width))[positions]
            return through_blocks(self, PublishedBlock, norm(x), allowed, slots, seed)
        x = jnp.where(masked, mask, vectors * config.width**0.5)
        return norm(through_blocks(self, PreNormBlock, x, allowed, slots, seed))


class PublishedBlock(Layer):
    """BERT's own, with a norm after each residual."""

    @nn.compact
    def __call__(self, x: Array, allowed: Array, slots: Array | None, seed: Array | None) -> Array:
        config = self.config
        attention = Attention(config, self.precision, name="attention")
        asking = at_slots(x, slots)
        y = attention(asking, x, at_slots(allowed, slots), seed)
        x = nn.LayerNorm(name="norm_1")(asking + Dropout(config.dropout)(y, seed))
        y = Dense(config.hidden, self.precision, name="widen")(x)
        y = Dense(config.width, self.precision, name="narrow")(nn.gelu(y))
        return nn.LayerNorm(name="norm_2")(x + Dropout(config.dropout)(y, seed))
