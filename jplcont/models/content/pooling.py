"""Max pooling whose gradient needs only its result, and not the much larger input.

In training each value carries its place in the pool in its last two bits, so the maximum names its
own place. Shapes: B clips, T pools, P places, C channels.
"""

from functools import partial, reduce

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import bitcast_convert_type

_PLACE_BITS = 0b11
_TINY = 1e-30  # zero with a place in its last bits would be subnormal, and be flushed to zero


def max_pooled(*parts: Array) -> Array:
    """Float32 [B, T, C]: the maximum over all `parts` [B, T, P, C], of four places at most."""
    shape = len(parts), parts[0].shape[2]
    assert shape[0] * shape[1] <= _PLACE_BITS + 1
    return _pooled(shape, [part.astype(jnp.float32) for part in parts])


def _places(parts: list[Array]) -> list[Array]:
    return [one for part in parts for one in jnp.unstack(part, axis=2)]


def _maximum(values: list[Array]) -> Array:
    def stored(x: Array) -> Array:
        """XLA's CPU backend would compute it again for each reader, unless a branch is between."""
        return jax.lax.cond(jax.lax.optimization_barrier(True), jnp.positive, jnp.negative, x)

    best = reduce(jnp.maximum, values)
    return jax.lax.platform_dependent(best, cpu=stored, default=jnp.positive)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _pooled(shape: tuple[int, int], parts: list[Array]) -> Array:
    return _maximum(_places(parts))


def _forward(shape: tuple[int, int], parts: list[Array]) -> tuple[Array, Array]:
    bits = [bitcast_convert_type(one + _TINY, jnp.int32) & ~_PLACE_BITS for one in _places(parts)]
    best = _maximum([bitcast_convert_type(one | at, jnp.float32) for at, one in enumerate(bits)])
    return best, best


def _backward(shape: tuple[int, int], best: Array, gradient: Array) -> tuple[list[Array]]:
    winners = bitcast_convert_type(best, jnp.int32)[:, :, None] & _PLACE_BITS
    numbers = jnp.arange(shape[0] * shape[1]).reshape(*shape, 1)
    return ([jnp.where(winners == some, gradient[:, :, None], 0) for some in numbers],)


_pooled.defvjp(_forward, _backward)
