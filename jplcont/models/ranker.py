"""The ranker: a small network that scores each candidate from its features."""

from typing import Any

import jax
import jax.numpy as jnp

_HIDDEN = (64, 32)


def first_ranker(key: jax.Array, features: int) -> dict[str, jax.Array]:
    """It starts by following the first feature alone."""
    sizes, params = (features, *_HIDDEN), {}
    for layer, part in enumerate(jax.random.split(key, len(_HIDDEN))):
        params[f"kernel_{layer}"] = jax.nn.initializers.he_uniform()(part, sizes[layer : layer + 2])
        params[f"bias_{layer}"] = jnp.zeros(sizes[layer + 1])
    return params | {"out": jnp.zeros(sizes[-1]), "direct": jnp.zeros(features).at[0].set(1)}


def ignoring(params: dict[str, Any], features: slice) -> dict[str, Any]:
    """NumPy weights, in which these features have no say until further training gives them one."""
    changed = {name: params[name].copy() for name in ("kernel_0", "direct")}
    for weights in changed.values():
        weights[features] = 0
    return params | changed


def ranker_scores(params: Any, features: Any) -> Any:
    """[..., features] to [...]. Given NumPy arrays it stays in NumPy, which starts sooner."""
    x = features
    for layer in range(len(_HIDDEN)):
        x = x @ params[f"kernel_{layer}"]
        x += params[f"bias_{layer}"]
        x *= x > 0
    return x @ params["out"] + features @ params["direct"]
