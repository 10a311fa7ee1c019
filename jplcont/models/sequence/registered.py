"""Checks of a model that a user registered, whose code may change under the same name."""

import re
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jplcont.config.settings import ModelConfig
from jplcont.errors import InputError
from jplcont.models.sequence import BUILT_IN, model_class, sequence_model
from jplcont.system.checksum import checksum


def _shapes(params: Any) -> dict[str, tuple[int, ...]]:
    return {jax.tree_util.keystr(at): one.shape for at, one in jax.tree.leaves_with_path(params)}


def _traced(config: ModelConfig, length: int, seed: Any = None) -> tuple[Any, Any]:
    """What the model computes, from its first weights on, and the shapes of its variables."""
    vectors, positions = jnp.zeros((2, length, config.width)), jnp.zeros((2, length), int)
    trace = jax.make_jaxpr(sequence_model(config).init_with_output, return_shape=True)
    jaxpr, (outputs, variables) = trace(
        jax.random.key(0), vectors, positions, positions[:, :1], seed
    )
    if getattr(outputs, "shape", None) != (2, 1, config.width):
        raise InputError(
            f"the model {config.kind!r} must give one vector of --model.width for each of its "
            "`slots`; end it with jplcont.at_slots(outputs, slots)"
        )
    if set(variables) != {"params"}:
        raise InputError(f"the model {config.kind!r} must have params, and no other variables")
    return jaxpr, _shapes(variables)


def code_digest(config: ModelConfig) -> str:
    """Of its computation in training and outside it, so that a changed model is trained again."""
    parts = [model_class(config).objective.encode()]
    for seed in None, jnp.uint32(0):
        jaxpr, _ = _traced(config, config.length, seed)
        parts.append(re.sub(r"0x[0-9a-f]+", "", str(jaxpr)).encode())  # without addresses
        parts += [np.asarray(constant).tobytes() for constant in jaxpr.consts]
    return checksum(*parts)[:16]


def check_reach(config: ModelConfig) -> None:
    """Refuse a model that sees its own targets, or the other playlists of its row."""
    model, rng, length = sequence_model(config), np.random.default_rng(0), config.length
    second = length // 2  # where the row's second playlist starts
    positions = np.append(np.arange(second), np.arange(length - second))[None].repeat(4, 0)
    asked = max(length - 2, second)
    slots = np.array([[second - 1, second, asked]] * 4)
    # The same row four times: as it is, with either playlist changed, and with the target changed.
    vectors = rng.normal(size=(1, length, config.width)).astype("f4").repeat(4, 0)
    vectors[1, :second] *= -1
    vectors[2, second:] *= -1
    vectors[3, slice(asked + 1, None) if model.objective == "next" else asked] *= -1
    params = jax.jit(model.init)(jax.random.key(0), vectors, positions, slots)
    # Weights that start at zero would hide what they connect.
    params = jax.tree.map(lambda one: one + rng.normal(0, 0.02, one.shape).astype("f4"), params)
    outputs = np.asarray(jax.jit(model.apply)(params, vectors, positions, slots))
    changed = np.abs(outputs - outputs[0]).max(-1) > 1e-4 * np.abs(outputs).max()
    if changed[3, 2]:
        hidden = "any later slot" if model.objective == "next" else "the vectors at `slots`"
        raise InputError(f"the model {config.kind!r} sees its targets: it must not read {hidden}")
    if changed[1, 1:].any() or changed[2, 0]:
        raise InputError(
            f"the model {config.kind!r} lets one playlist of a row affect another; it must start "
            "afresh wherever `positions` is 0"
        )


def check_weights(config: ModelConfig, params: Any) -> None:
    if config.kind not in BUILT_IN and _traced(config, config.length)[1] != _shapes(params):
        raise InputError(
            f"the class that is registered as {config.kind!r} has other weights than the stored "
            "model; register the class that it was trained with, or train it again"
        )
