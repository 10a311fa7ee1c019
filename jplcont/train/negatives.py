"""Drawing negatives inside a step, and which of them count against each target.

Shapes: B rows, L slots a row, N negatives.
"""

from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jplcont.models.layers import random_bits

_WORD = 32


def _stratum(strata: int) -> np.uint32:
    return np.uint32((2**32 - 1) // strata)


def sampling_edges(
    counts: np.ndarray, exponent: float, uniform_share: float = 0.0, strata: int = 1
) -> np.ndarray:
    """uint32 [rows + 1]: a row is drawn when a random integer falls between its two edges.

    Rows weigh `count ** exponent`, mixed with a uniform share, and nothing if they have no count.
    The edges are integers because float32 cannot tell apart those of millions of rare tracks.
    """
    played = counts > 0
    weights = np.where(played, np.maximum(counts, 1.0) ** exponent, 0)
    shares = (1 - uniform_share) * weights / weights.sum() + uniform_share * played / played.sum()
    edges = np.append(0, shares.cumsum())
    return np.rint(edges / edges[-1] * strata * _stratum(strata)).astype(np.uint32)


def _rows_at(edges: Array, draws: Array) -> Array:
    # A CPU would repeat an unrolled search for each logit, and a GPU is slow to run a loop.
    search = partial(jnp.searchsorted, side="right")
    unrolled = partial(search, method="scan_unrolled")
    places = jax.lax.platform_dependent(edges, draws, cpu=search, default=unrolled)
    return jax.lax.optimization_barrier(places - 1)


def independent_negatives(edges: Array, seed: Array, shape: tuple[int, int]) -> Array:
    numbers = jnp.arange(shape[0] * shape[1]).reshape(shape)
    return _rows_at(edges, random_bits(numbers, seed, "negatives") % _stratum(1))


def shared_negatives(edges: Array, seed: Array, count: int) -> tuple[Array, Array]:
    """`count` rows, and the log of how often each is expected among them (logQ).

    One draw from each of `count` equal strata of the `edges`: the expectation is that of
    independent draws, with less noise and fewer repeats.
    """
    numbers, stratum = jnp.arange(count, dtype=jnp.uint32), _stratum(count)
    rows = _rows_at(edges, numbers * stratum + random_bits(numbers, seed, "negatives") % stratum)
    return rows, jnp.log((edges[rows + 1] - edges[rows]) / np.float32(stratum))


def unseen(negatives: Array, inputs: Array, positions: Array, earlier: Array, tracks: int) -> Array:
    """[B, L, N]: whether the playlist had not played the negative by that slot.

    Played tracks are never recommended, so a model that learns to score them low only wastes its
    capacity, and underrates popular tracks where they are still to come. `earlier` [B, any] holds
    the tracks that each row's first playlist played before the row, and -1 as padding.
    """
    count, length = len(negatives), inputs.shape[1]
    column_of = jnp.full(tracks + 1, count).at[negatives].set(jnp.arange(count))

    # A negative has a bit for the earlier tracks, and then one for each slot that plays it.
    words, places = length // _WORD + 1, np.arange(1, length + 1)
    slot_bits = np.uint32(1) << (places % _WORD).astype(np.uint32)

    def played_in(inputs: Array, earlier: Array) -> Array:
        bits = jnp.zeros((words, count), jnp.uint32).at[0, column_of[earlier]].set(1, mode="drop")
        return bits.at[places // _WORD, column_of[inputs]].add(slot_bits, mode="drop")

    played = jax.vmap(played_in)(inputs, earlier)[..., column_of[negatives]]  # some are drawn twice

    def below(place: Array | np.ndarray) -> Array:  # [..., words]: the bits before this place
        shifts = jnp.clip(place[..., None] - _WORD * np.arange(words), 0, _WORD)
        return (jnp.uint32(1) << shifts.astype(jnp.uint32)) - 1  # a shift by 32 gives 0

    first_slots = np.arange(length) - positions
    spans = below(places + 1) & ~below(jnp.where(first_slots > 0, first_slots + 1, 0))
    played, spans = jax.lax.optimization_barrier((played, spans))
    hits = (played[:, None, word] & spans[..., word, None] for word in range(words))
    return reduce(jnp.bitwise_or, hits) == 0
