"""Checks of a model that a user registered, whose code may change under the same name."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jplcont.config.settings import ModelConfig
from jplcont.errors import InputError
from jplcont.models.sequence import BUILT_IN, model_class, sequence_model
from jplcont.system.checksum import digest


def _shapes(params: Any) -> dict[str, tuple[int, ...]]:
    return {jax.tree_util.keystr(at): one.shape for at, one in jax.tree.leaves_with_path(params)}


def _call(config: ModelConfig, *, training: bool) -> tuple[Any, ...]:
    """Arguments like those of training, or of answering."""
    vectors = np.zeros((1, config.length, config.width), "f4")
    positions = np.zeros((1, config.length), "i4")
    every_slot = training and model_class(config).objective == "next"
    slots = None if every_slot else positions[:, :1]
    return vectors, positions, slots, np.uint32(0) if training else None


def _checked_variables(config: ModelConfig) -> Any:
    """Their shapes. It also refuses a model whose outputs would be misread."""
    inputs = jax.random.key(0), *_call(config, training=False)
    outputs, variables = jax.eval_shape(sequence_model(config).init_with_output, *inputs)
    if getattr(outputs, "shape", None) != (1, 1, config.width):
        raise InputError(
            f"the model {config.kind!r} must give one vector of --model.width for each of its "
            "`slots`; end it with jplcont.at_slots(outputs, slots)"
        )
    if set(variables) != {"params"}:
        raise InputError(f"the model {config.kind!r} must have params, and no other variables")
    return variables


def code_digest(config: ModelConfig) -> str:
    """Of its first weights, outputs and gradients, so that a changed model is trained again."""
    _checked_variables(config)
    model = sequence_model(config)

    def everything(key: Any, answering: Any, training: Any) -> Any:
        outputs, params = model.init_with_output(key, *answering)
        trained, backward = jax.vjp(
            lambda p, x: model.apply(p, x, *training[1:]), params, training[0]
        )
        return outputs, trained, backward(trained)

    calls = _call(config, training=False), _call(config, training=True)
    traced = jax.jit(everything).trace(jax.random.key(0), *calls)
    program = traced.lower(lowering_platforms=("cpu",)).as_text()  # the same on any hardware
    return digest([model.objective, program])


def check_reach(config: ModelConfig) -> None:
    """Refuse a model that in training sees its own targets, or the other playlists of its row."""
    model, rng, length = sequence_model(config), np.random.default_rng(0), config.length
    second = length // 2  # where the row's second playlist starts
    positions = np.append(np.arange(second), np.arange(length - second))[None]
    asked = max(length - 2, second)
    slots, causal = np.array([[second - 1, second, asked]]), model.objective == "next"
    vectors = rng.normal(size=(1, length, config.width)).astype("f4")
    params = jax.jit(model.init)(jax.random.key(0), vectors, positions, slots)
    # Weights that start at zero would hide what they connect.
    params = jax.tree.map(lambda one: one + rng.normal(0, 0.02, one.shape).astype("f4"), params)

    @jax.jit
    def outputs(inputs: Any) -> Any:
        found: Any = model.apply(
            params, inputs, positions, None if causal else slots, jnp.uint32(0)
        )
        return found[0, slots[0]] if causal else found[0]

    before = np.asarray(outputs(vectors))

    def changed_by(place: slice | int) -> np.ndarray:
        """For each of the `slots`, whether its output follows these inputs."""
        other = vectors.copy()
        other[0, place] *= -1
        after = np.asarray(outputs(other))
        return np.abs(after - before).max(-1) > 1e-4 * np.abs(before).max()

    if changed_by(slice(asked + 1, None) if causal else asked)[2]:
        hidden = "any later slot" if causal else "the vectors at `slots`"
        raise InputError(f"the model {config.kind!r} sees its targets: it must not read {hidden}")
    if changed_by(slice(second))[1:].any() or changed_by(slice(second, None))[0]:
        raise InputError(
            f"the model {config.kind!r} lets one playlist of a row affect another; it must start "
            "afresh wherever `positions` is 0"
        )


def check_weights(config: ModelConfig, params: Any) -> None:
    if config.kind not in BUILT_IN and _shapes(_checked_variables(config)) != _shapes(params):
        raise InputError(
            f"the class that is registered as {config.kind!r} has other weights than the stored "
            "model; register the class that it was trained with, or train it again"
        )
