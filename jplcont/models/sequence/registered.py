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


def check_weights(config: ModelConfig, params: Any) -> None:
    if config.kind not in BUILT_IN and _traced(config, config.length)[1] != _shapes(params):
        raise InputError(
            f"the class that is registered as {config.kind!r} has other weights than the stored "
            "model; register the class that it was trained with, or train it again"
        )
