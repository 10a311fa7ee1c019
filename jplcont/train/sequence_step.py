"""One training step of a sequence model."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.sharding import Mesh

from jplcont.config.settings import Config
from jplcont.data.batches import Batch
from jplcont.data.seen import WORD
from jplcont.models.sequence import sequence_model
from jplcont.models.table import take_rows
from jplcont.system.mesh import split_over
from jplcont.train.losses import cross_entropy, exact_log_sum, log_sum
from jplcont.train.sparse import sparse_adagrad
from jplcont.train.task import State, Step, descended
from jplcont.train.track_parts import CONTENT, OWN, TABLES, summed


def sequence_step(
    config: Config, optimizer: optax.GradientTransformation, played_rows: int, mesh: Mesh
) -> Step:
    """A batch's "parts" say what its inputs, its targets and any negatives are made of."""
    train, sampled = config.train, config.train.loss == "sampled"
    model = sequence_model(config.model, train.precision)

    def loss_of(params: Any, taken: list[Any], table: Array | None, batch: Any) -> Array:
        rows, shared = batch
        inputs, targets, *negatives = (
            summed(some, lookups, params.get(CONTENT), train.precision)
            for some, lookups in zip(taken, _parts(batch), strict=True)
        )
        inputs = jax.lax.with_sharding_constraint(inputs, split_over(mesh))
        weights, slots = {"params": params["params"]}, rows.get("slots")
        outputs: Any = model.apply(weights, inputs, rows["positions"], slots, shared["seed"])
        flat, ids = outputs.reshape(-1, config.model.width), rows["targets"].ravel()
        if table is None:
            drawn = _counted_negatives(batch), shared["log_q"]
            negative_sums = log_sum(train.precision, flat, *negatives, drawn)
        else:
            negative_sums = exact_log_sum(flat, table, ids, played_rows, mesh, train.precision)
        return cross_entropy(flat, targets.reshape(flat.shape), negative_sums).mean()

    def taken_from(state: State, batch: Batch) -> list[dict[str, Array]]:
        return [
            {name: take_rows(state[name], ids[name], mesh) for name in TABLES if name in ids}
            for ids in _parts(batch)
        ]

    def exact_loss_of(params: Any, table: Array, batch: Any) -> Array:
        return loss_of(params, taken_from({OWN: table}, batch), table, batch)

    def step(state: State, batch: Any) -> tuple[State, Array]:
        state, rate_scale = dict(state), batch.shared.get("rate_scale", 1.0)
        params, with_gradients = state["params"], partial(jax.value_and_grad, argnums=(0, 1))
        if sampled:  # the gradient is taken with respect to the rows looked up, never a table
            taken = taken_from(state, batch)
            loss, (gradient, by_row) = with_gradients(loss_of)(params, taken, None, batch)
            if not config.table.frozen:
                rate = rate_scale * train.table_learning_rate
                damping = train.damping / batch.rows["targets"].size ** 2
                for name in taken[0]:
                    pairs = zip(_parts(batch), by_row, strict=True)
                    lookups = [(ids[name], rows[name]) for ids, rows in pairs if name in ids]
                    state[name], state[f"{name}_optimizer"] = sparse_adagrad(
                        state[name], state[f"{name}_optimizer"], lookups, rate, damping, mesh
                    )
        else:
            loss, (gradient, by_row) = with_gradients(exact_loss_of)(params, state[OWN], batch)
            if not config.table.frozen:
                state[OWN], state["table_optimizer"] = descended(
                    optimizer, state[OWN], state["table_optimizer"], by_row, rate_scale
                )
        state["params"], state["optimizer"] = descended(
            optimizer, params, state["optimizer"], gradient, rate_scale
        )
        return state, loss

    return step


def _parts(batch: Any) -> list[Any]:
    return [*batch.rows["parts"], *batch.shared["parts"]]


def _counted_negatives(batch: Any) -> Array:
    """[targets, negatives]: whether the negative counts against the target."""
    rows, shared = batch
    kept = rows["targets"][..., None] != shared["negatives"]
    if "seen" in rows:
        slots = jnp.arange(kept.shape[1], dtype=jnp.uint32)[:, None]
        for word in range(rows["seen"].shape[1]):
            bit = jnp.where(slots // WORD == word, jnp.uint32(1) << slots % WORD, 0)
            kept &= (rows["seen"][:, word, None] & bit) == 0
    return kept.reshape(-1, kept.shape[-1])
