"""One transformer for SASRec and BERT4Rec, over rows packed with several playlists.

Shapes: B rows, L slots a row, T output slots a row, D the width.
"""

from collections.abc import Sequence
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jplcont.config import ModelConfig
from jplcont.models.layers import Dense, Dropout
from jplcont.models.products import matmul

_NORMAL = nn.initializers.normal(0.02)


def _at(x: Array, slots: Array | None) -> Array:
    """[B, L, ...] at `slots` [B, T], or at every slot."""
    return x if slots is None else jax.vmap(lambda row, chosen: row[chosen])(x, slots)


class Attention(nn.Module):
    """A key bias would cancel in the softmax, and a value bias adds nothing to `out_bias`."""

    config: ModelConfig
    precision: str

    @nn.compact
    def __call__(self, asking: Array, x: Array, allowed: Array, seed: Array | None) -> Array:
        width, heads = self.config.width, self.config.heads
        times = partial(matmul, precision=self.precision)
        query, key, value, out = (  # [heads, D, D / heads]
            self.param(name, _NORMAL, (heads, width, width // heads))
            for name in ("query", "key", "value", "out")
        )
        query_bias = self.param("query_bias", nn.initializers.zeros, (heads, width // heads))
        out_bias = self.param("out_bias", nn.initializers.zeros, (width,))

        # The inputs themselves serve as keys and values, and the four projections move to the
        # asking side. There they pair up, so one head needs half the usual arithmetic, and slots
        # that ask nothing need none.
        probes = jnp.stack(_paired([asking] * heads, query, key, self.precision), 2)
        probes += (query_bias[:, None] * key).sum(-1)
        scores = times(probes.reshape(len(x), -1, width), x, by_rows=True)  # [B, T * heads, L]
        scores = scores * (width // heads) ** -0.5 + jnp.repeat(~allowed * -1e30, heads, 1)
        weights = Dropout(self.config.dropout)(nn.softmax(scores), seed)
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


class Block(nn.Module):
    config: ModelConfig
    precision: str

    @nn.compact
    def __call__(self, x: Array, allowed: Array, slots: Array | None, seed: Array | None) -> Array:
        config = self.config
        attention = Attention(config, self.precision, name="attention")
        first_norm, second_norm = nn.LayerNorm(name="norm_1"), nn.LayerNorm(name="norm_2")
        widen = Dense(config.hidden, self.precision, name="widen")
        narrow = Dense(config.width, self.precision, name="narrow")

        def dropped(y: Array) -> Array:
            return Dropout(config.dropout)(y, seed)

        asking, allowed = _at(x, slots), _at(allowed, slots)
        if config.kind == "sasrec":
            # As published: only the queries are normalised, and the residuals start from the norms.
            asking = first_norm(asking)
            y = second_norm(asking + attention(asking, x, allowed, seed))
            return y + dropped(narrow(nn.relu(dropped(widen(y)))))
        y = first_norm(asking + dropped(attention(asking, x, allowed, seed)))
        return second_norm(y + dropped(narrow(nn.gelu(widen(y)))))


class Transformer(nn.Module):
    """Track vectors in, and for each output slot a vector to score tracks against.

    SASRec's output predicts the track after its slot. BERT4Rec masks the output slots and predicts
    the tracks that were in them.
    """

    config: ModelConfig
    precision: str = "float32"

    @nn.compact
    def __call__(
        self,
        vectors: Array,  # [B, L, D]
        positions: Array,  # [B, L]: counted from 0 again for each playlist in the row
        slots: Array | None = None,  # [B, T]; None is every slot, for SASRec only
        seed: Array | None = None,  # uint32, for dropout
    ) -> Array:  # [B, T, D]
        config = self.config
        index = jnp.arange(vectors.shape[1])
        segments = index - positions  # a playlist's first slot is its segment id
        allowed = segments[:, :, None] == segments[:, None, :]
        places = self.param("positions", _NORMAL, (config.length, config.width))[positions]
        if config.kind == "sasrec":
            allowed &= index[:, None] >= index[None, :]
            x = vectors * config.width**0.5 + places
        else:
            assert slots is not None
            masked = (index[None, :, None] == slots[:, None, :]).any(-1, keepdims=True)
            x = jnp.where(masked, self.param("mask", _NORMAL, (config.width,)), vectors)
            x = nn.LayerNorm(name="norm")(x + places)
        x = Dropout(config.dropout)(x, seed)
        for number in range(config.blocks):
            # Nothing reads the last block's other slots, so they are not computed.
            wanted = slots if number == config.blocks - 1 else None
            x = Block(config, self.precision, name=f"block_{number}")(x, allowed, wanted, seed)
        return nn.LayerNorm(name="norm")(x) if config.kind == "sasrec" else x
