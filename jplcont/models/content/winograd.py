"""A convolution of width 4 and its max pooling, by Winograd's minimal filtering F(2, 4).

Two neighbouring outputs take five matrix products instead of eight, and no frame is copied four
times, as it is when a convolution is one product. Shapes: B clips, T frames, C channels.
"""

from collections.abc import Sequence
from functools import reduce

import jax.numpy as jnp
import numpy as np
from jax import Array

from jplcont.models.content.pooling import max_pooled
from jplcont.models.products import matmul

KERNEL = 4


def _evaluation(terms: int) -> np.ndarray:
    """From a polynomial's coefficients to its values at 0, 1, -1, 2 and infinity."""
    return np.vstack([np.vander([0, 1, -1, 2], terms, increasing=True), np.eye(terms)[-1]])


_OF_FRAMES = np.linalg.inv(_evaluation(KERNEL + 1)).T.round(12)
_OF_TAPS = _evaluation(KERNEL)
_OF_PRODUCTS = _evaluation(2).T


def _mixed(matrix: np.ndarray, arrays: Sequence[Array]) -> list[Array]:
    def total(weights: list[float]) -> Array:
        return reduce(jnp.add, (w * array for w, array in zip(weights, arrays, strict=True) if w))

    return [total(row) for row in matrix.tolist()]


def winograd_convolution(
    x: Array, kernel: Array, dilation: int, pool: int, precision: str
) -> Array:
    """[B, T, C] and [4, C, out] to [B, (T - 3 * dilation) // pool, out]. `pool` is even."""
    clips, frames, channels = x.shape
    outputs = (frames - (KERNEL - 1) * dilation) // pool
    # A tile gives two outputs `dilation` apart, from its own two frames and the next three.
    tiles = -(-outputs * pool // (2 * dilation))
    needed = (tiles + 2) * 2 * dilation
    x = jnp.pad(x, ((0, 0), (0, max(needed - frames, 0)), (0, 0)))[:, :needed]
    x = x.reshape(clips, tiles + 2, 2, dilation, channels)
    window = [x[:, at // 2 : at // 2 + tiles, at % 2] for at in range(KERNEL + 1)]

    pairs = zip(_mixed(_OF_FRAMES, window), _mixed(_OF_TAPS, list(kernel)), strict=True)
    first, second = _mixed(_OF_PRODUCTS, [matmul(*pair, precision) for pair in pairs])
    if dilation == 1:  # then a tile lies within one pool
        return max_pooled(*(y.reshape(clips, outputs, pool // 2, -1) for y in (first, second)))
    y = jnp.stack([first, second], 2).reshape(clips, -1, first.shape[-1])
    return max_pooled(y[:, : outputs * pool].reshape(clips, outputs, pool, -1))
