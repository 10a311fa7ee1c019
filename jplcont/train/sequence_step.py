"""One training step of a sequence model."""

from functools import partial
from typing import Any

import jax
import optax
from jax import Array
from jax.sharding import Mesh

from jplcont.config.settings import Config
from jplcont.data.batches import Batch
from jplcont.models.sequence import sequence_model
from jplcont.system.mesh import split_over, whole_on
from jplcont.train.losses import cross_entropy, exact_log_sum, log_sum
from jplcont.train.negatives import shared_negatives, unseen
from jplcont.train.tables import sparse_adagrad
from jplcont.train.task import State, Step, descended
from jplcont.train.track_parts import CONTENT, OWN, Lookups, looked_up

_with_gradients = partial(jax.value_and_grad, argnums=(0, 1))


def sequence_step(
    config: Config,
    optimizer: optax.GradientTransformation,
    played_rows: int,
    input_rows: int,
    mesh: Mesh,
) -> Step:
    train, width = config.train, config.model.width
    model = sequence_model(config.model, train.precision)
    look_up = partial(looked_up, width=width, dropout=config.table.content_dropout)

    def inputs_and_targets(tables: State, batch: Batch) -> list[Lookups]:
        of = partial(look_up, tables=tables, shared=batch.shared, wanted=split_over(mesh))
        return [of(batch.rows["inputs"], inputs=input_rows), of(batch.rows["targets"])]

    def encoded(params: Any, lookups: list[Lookups], batch: Batch) -> list[Array]:
        """The model's outputs, and the vectors of all `lookups` but the inputs, as matrices."""
        vectors = [one.vectors(params.get(CONTENT), train.precision) for one in lookups]
        # Otherwise XLA keeps their gradients split by columns, and gathers the batch's content.
        vectors[:2] = jax.lax.with_sharding_constraint(vectors[:2], split_over(mesh))
        inputs, *others = vectors
        weights, (rows, shared) = {"params": params["params"]}, batch
        slots = rows.get("slots")
        outputs: Any = model.apply(weights, inputs, rows["positions"], slots, shared["seed"])
        return [one.reshape(-1, width) for one in (outputs, *others)]

    def sampled_step(state: State, batch: Batch, rate_scale: Any) -> tuple[Array, Any, State]:
        """The gradient is taken with respect to the rows looked up, never a table."""
        rows, shared = batch
        negatives, log_q = shared_negatives(shared["edges"], shared["seed"], train.negatives)
        kept = rows["targets"][..., None] != negatives
        if "earlier" in rows:
            playlists = rows["inputs"], rows["positions"], rows["earlier"]
            kept &= unseen(negatives, *playlists, len(shared["edges"]))
        lookups = inputs_and_targets(state, batch)
        lookups.append(look_up(negatives, state, shared, wanted=whole_on(mesh)))

        def loss_of(params: Any, learnt: list[Array]) -> Array:
            varied = [one._replace(learnt=sums) for one, sums in zip(lookups, learnt, strict=True)]
            outputs, targets, noise = encoded(params, varied, batch)
            drawn = kept.reshape(len(outputs), -1), log_q
            negative_sums = log_sum(train.precision, outputs, noise, drawn)
            return cross_entropy(outputs, targets, negative_sums).mean()

        learnt = [one.learnt for one in lookups]
        loss, (gradient, by_sum) = _with_gradients(loss_of)(state["params"], learnt)
        rate = rate_scale * train.table_learning_rate
        damping, tables = train.damping / rows["targets"].size ** 2, {}
        for name in () if config.table.frozen else lookups[0].ids:
            pairs = zip(lookups, by_sum, strict=True)
            updates = [(one.ids[name], part) for one, part in pairs if name in one.ids]
            tables[name], tables[f"{name}_optimizer"] = sparse_adagrad(
                state[name], state[f"{name}_optimizer"], updates, rate, damping, mesh
            )
        return loss, gradient, tables

    def exact_step(state: State, batch: Batch, rate_scale: Any) -> tuple[Array, Any, State]:
        def loss_of(params: Any, table: Array) -> Array:
            outputs, targets = encoded(params, inputs_and_targets({OWN: table}, batch), batch)
            ids, by_rows = batch.rows["targets"].ravel(), split_over(mesh)
            table = jax.lax.with_sharding_constraint(table, by_rows)[:, :width]
            negative_sums = exact_log_sum(outputs, table, ids, played_rows, mesh, train.precision)
            return cross_entropy(outputs, targets, negative_sums).mean()

        loss, (gradient, by_row) = _with_gradients(loss_of)(state["params"], state[OWN])
        if config.table.frozen:
            return loss, gradient, {}
        table, kept = descended(optimizer, state[OWN], state["table_optimizer"], by_row, rate_scale)
        return loss, gradient, {OWN: table, "table_optimizer": kept}

    def step(state: State, batch: Batch) -> tuple[State, Array]:
        rate_scale = batch.shared.get("rate_scale", 1.0)
        with_tables = sampled_step if train.loss == "sampled" else exact_step
        loss, gradient, tables = with_tables(state, batch, rate_scale)
        params, kept = descended(
            optimizer, state["params"], state["optimizer"], gradient, rate_scale
        )
        return state | tables | {"params": params, "optimizer": kept}, loss

    return step
