"""Checks of a model that a user registered, whose code may change under the same name."""

import inspect
from contextlib import suppress
from typing import Any

import jax
import jax.numpy as jnp

from jplcont.config.settings import ModelConfig
from jplcont.errors import InputError
from jplcont.models.sequence import BUILT_IN, model_class, sequence_model
from jplcont.models.sequence.base import SequenceModel
from jplcont.system.checksum import digest


def _shapes(params: Any) -> dict[str, tuple[int, ...]]:
    return {jax.tree_util.keystr(at): one.shape for at, one in jax.tree.leaves_with_path(params)}


def weight_shapes(config: ModelConfig) -> dict[str, tuple[int, ...]]:
    """It also refuses a model whose outputs would be misread."""
    vectors, positions = (
        jnp.zeros((2, config.length, config.width)),
        jnp.zeros((2, config.length), int),
    )
    inputs = jax.random.key(0), vectors, positions, positions[:, :1]
    outputs, variables = jax.eval_shape(sequence_model(config).init_with_output, *inputs)
    if getattr(outputs, "shape", None) != (2, 1, config.width):
        raise InputError(
            f"the model {config.kind!r} must give one vector of --model.width for each of its "
            "`slots`; end it with jplcont.at_slots(outputs, slots)"
        )
    if set(variables) != {"params"}:
        raise InputError(f"the model {config.kind!r} must have params, and no other variables")
    return _shapes(variables)


def code_digest(config: ModelConfig) -> str:
    """Of its weights' shapes and its methods, so that a changed model is trained again."""
    texts = []
    for owner in model_class(config).__mro__:
        if owner is SequenceModel:
            break
        for method in filter(inspect.isfunction, vars(owner).values()):
            with suppress(OSError):  # a dataclass's own methods have no source
                if inspect.unwrap(method).__module__ == owner.__module__:
                    texts.append(inspect.getsource(method))
    return digest([weight_shapes(config), model_class(config).objective, texts])


def check_weights(config: ModelConfig, params: Any) -> None:
    if config.kind not in BUILT_IN and weight_shapes(config) != _shapes(params):
        raise InputError(
            f"the class that is registered as {config.kind!r} has other weights than the stored "
            "model; register the class that it was trained with, or train it again"
        )
