"""One transformer for SASRec and BERT4Rec, over rows packed with several playlists.

Shapes: B rows, L slots a row, T output slots a row, D the width.
"""

from collections.abc import Sequence
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jplcont.config.settings import ModelConfig
from jplcont.models.layers import Dense, Dropout
from jplcont.models.products import matmul

_NORMAL = nn.initializers.normal(0.02)
_BIAS_GAIN = 4.0  # Adam moves a weight by about its rate a step, and these have far to go


def _at(x: Array, slots: Array | None) -> Array:
    """[B, L, ...] at `slots` [B, T], or at every slot."""
    return x if slots is None else jax.vmap(lambda row, chosen: row[chosen])(x, slots)


class Attention(nn.Module):
    """A key bias would cancel in the softmax, and a value bias adds nothing to `out_bias`."""

    config: ModelConfig
    precision: str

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


class ReferenceBlock(nn.Module):
    """The published block of each kind."""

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


def _recent_first(_: Array, shape: tuple[int, int]) -> Array:
    """[heads, gaps from 1 - L to L - 1]: attention starts out falling as a power of the gap."""
    gaps = jnp.abs(jnp.arange(shape[1]) - shape[1] // 2)
    return -jnp.log1p(gaps) / jnp.arange(1, shape[0] + 1)[:, None] / _BIAS_GAIN


class PreNormBlock(nn.Module):
    """In place of positions, attention has a learnt preference for each gap between two slots."""

    config: ModelConfig
    precision: str

    @nn.compact
    def __call__(self, x: Array, allowed: Array, slots: Array | None, seed: Array | None) -> Array:
        config, index = self.config, jnp.arange(x.shape[1])
        by_gap = self.param("by_gap", _recent_first, (config.heads, 2 * config.length - 1))
        position_bias = _BIAS_GAIN * jnp.take(by_gap, index[:, None] - index + config.length - 1, 1)
        position_bias = position_bias.swapaxes(0, 1)[index[None] if slots is None else slots]
        position_bias = position_bias.reshape(len(position_bias), -1, len(index))

        attention = Attention(config, self.precision, name="attention")
        y = nn.LayerNorm(name="norm_1")(x)
        heard = attention(_at(y, slots), y, _at(allowed, slots), seed, position_bias)
        x = _at(x, slots) + Dropout(config.dropout)(heard, seed)
        y = Dense(config.hidden, self.precision, name="widen")(nn.LayerNorm(name="norm_2")(x))
        y = Dense(config.width, self.precision, name="narrow")(nn.silu(y))
        return x + Dropout(config.dropout)(y, seed)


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
        published, causal = config.block == "reference", config.kind == "sasrec"
        x = vectors if published and not causal else vectors * config.width**0.5
        if causal:
            allowed &= index[:, None] >= index[None, :]
        else:
            assert slots is not None
            masked = (index[None, :, None] == slots[:, None, :]).any(-1, keepdims=True)
            x = jnp.where(masked, self.param("mask", _NORMAL, (config.width,)), x)
        if published:
            x += self.param("positions", _NORMAL, (config.length, config.width))[positions]
        norm, norm_first = nn.LayerNorm(name="norm"), published and not causal
        x, block = norm(x) if norm_first else x, ReferenceBlock if published else PreNormBlock
        x = Dropout(config.dropout)(x, seed)
        for number in range(config.blocks):
            # Nothing reads the last block's other slots, so they are not computed.
            wanted = slots if number == config.blocks - 1 else None
            x = block(config, self.precision, name=f"block_{number}")(x, allowed, wanted, seed)
        return x if norm_first else norm(x)
