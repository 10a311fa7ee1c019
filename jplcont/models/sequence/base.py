"""What every sequence model takes and gives. docs/extending.md shows how to write one.

Shapes: B rows, L slots a row, T output slots a row, D the width.
"""

from typing import Any, ClassVar, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jplcont.config.settings import ModelConfig


class Layer(nn.Module):
    config: ModelConfig
    precision: str = "float32"  # of the operands of matrix products


class SequenceModel(Layer):
    """Track vectors in, and for each output slot a vector to score tracks against.

    With the objective "next", a slot's output predicts the track after it, and may depend on no
    later slot. With "masked", it predicts the slot's own track, which the model must hide.
    """

    objective: ClassVar[Literal["next", "masked"]]
    defaults: ClassVar[dict[str, Any]] = {}  # for automatic settings, such as "model.heads"

    def __call__(
        self,
        vectors: Array,  # [B, L, D]
        positions: Array,  # [B, L]: a row holds several playlists, and each counts from 0
        slots: Array | None = None,  # [B, T]; None is every slot, for "next" only
        seed: Array | None = None,  # uint32, for dropout; None outside training
    ) -> Array:  # [B, T, D]
        raise NotImplementedError


def at_slots(x: Array, slots: Array | None) -> Array:
    """[B, L, ...] at `slots` [B, T], or at every slot."""
    return x if slots is None else jax.vmap(lambda row, chosen: row[chosen])(x, slots)


def attention_mask(positions: Array, *, causal: bool) -> Array:
    """[B, L, L]: a slot sees those of its own playlist, and if `causal` no later one."""
    index = jnp.arange(positions.shape[1])
    first_slots = index - positions
    same_playlist = first_slots[:, :, None] == first_slots[:, None, :]
    return same_playlist & (index[:, None] >= index) if causal else same_playlist
