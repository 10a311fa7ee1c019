"""Training SASRec or BERT4Rec."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.sharding import Mesh

from jplcont.config import Config
from jplcont.data.batches import Batch, SequenceBatches
from jplcont.data.splits import Split
from jplcont.eval.metrics import ndcg
from jplcont.eval.scorers import sequence_scorer
from jplcont.mesh import own_rows, split_over
from jplcont.models.table import build_table, padded_rows, random_rows, take_rows
from jplcont.models.transformer import Transformer
from jplcont.train.losses import exact_softmax, sampled_softmax
from jplcont.train.sparse import sparse_adagrad
from jplcont.train.task import State, Task, adam

Step = Callable[[State, Batch], tuple[State, Array]]
_SCRATCH_DEVIATION = 0.02
DAMPING = 0.1  # of Adagrad, in units of one target's squared gradient


def sequence_task(
    config: Config,
    split: Split,
    mesh: Mesh,
    pretrained: Callable[[slice], np.ndarray] | None = None,
) -> Task:
    """`pretrained` gives unit vectors for a span of rows, and zeros for rows that have none."""
    counts = split.counts()
    rows, width = len(counts), config.model.width
    model = Transformer(config.model, config.train.precision)
    optimizer = adam(config.train.learning_rate)
    sampled = config.train.loss == "sampled"

    def start() -> State:
        slot = jnp.zeros((1, 1), jnp.int32)
        params = model.init(jax.random.key(config.seed), jnp.zeros((1, 1, width)), slot, slot)
        table = jnp.zeros((padded_rows(rows, mesh), width))
        state = {"params": params, "optimizer": optimizer.init(params), "table": table}
        if not config.table.frozen:
            state["table_optimizer"] = jnp.zeros(len(table)) if sampled else optimizer.init(table)
        return state

    def first_rows(span: slice) -> np.ndarray:
        noise = random_rows(span, width, _SCRATCH_DEVIATION, config.seed)
        if pretrained is None:
            return noise
        vectors = pretrained(span)
        return np.where(vectors.any(1, keepdims=True), vectors * config.table.norm, noise)

    queries = split.validation(config.eval.validation_queries, config.seed)

    def validate(state: State) -> float:
        scorer = sequence_scorer(config.model, state["params"], state["table"], rows, mesh)
        return float(ndcg(scorer.ranks(queries), 10).mean())

    return Task(
        name=config.model.kind,
        unit="targets",
        mesh=mesh,
        batches=SequenceBatches(split.train, counts, config, own_rows(config.train.batch_size)),
        start=start,
        step=_step(config, model, optimizer, int(np.count_nonzero(counts)), mesh),
        table=lambda: build_table(rows, width, first_rows, mesh),
        validate=validate,
        metric="ndcg@10",
    )


def _step(
    config: Config,
    model: Transformer,
    optimizer: optax.GradientTransformation,
    played_rows: int,
    mesh: Mesh,
) -> Step:
    precision = config.train.precision

    def encoded(params: Any, inputs: Array, batch: Batch) -> Array:  # [targets, D]
        rows = batch.rows
        inputs = jax.lax.with_sharding_constraint(inputs, split_over(mesh))
        outputs: Any = model.apply(
            params, inputs, rows["positions"], rows.get("slots"), batch.shared["seed"]
        )
        return outputs.reshape(-1, config.model.width)

    def descended(weights: Any, optimizer_state: Any, gradient: Any) -> tuple[Any, Any]:
        updates, optimizer_state = optimizer.update(gradient, optimizer_state)
        return optax.apply_updates(weights, updates), optimizer_state

    def sampled(state: State, batch: Any) -> tuple[Array, Any, tuple[Any, ...]]:
        targets, negatives = batch.rows["targets"].ravel(), batch.shared["negatives"]
        ids = (batch.rows["inputs"], targets, negatives)

        def loss_of(params: Any, vectors: list[Array]) -> Array:
            inputs, positives, noise = vectors
            outputs, log_q = encoded(params, inputs, batch), batch.shared["log_q"]
            return sampled_softmax(outputs, positives, noise, targets, negatives, log_q, precision)

        # The gradient is taken with respect to the rows looked up, never the table.
        vectors = [take_rows(state["table"], some, mesh) for some in ids]
        loss, (gradient, by_row) = jax.value_and_grad(loss_of, (0, 1))(state["params"], vectors)
        if config.table.frozen:
            return loss, gradient, ()
        lookups = list(zip(ids, by_row, strict=True))
        rate, damping = config.train.table_learning_rate, DAMPING / len(targets) ** 2
        table = state["table"], state["table_optimizer"]
        return loss, gradient, sparse_adagrad(*table, lookups, rate, damping, mesh)

    def exact(state: State, batch: Any) -> tuple[Array, Any, tuple[Any, ...]]:
        def loss_of(params: Any, table: Array) -> Array:
            outputs = encoded(params, take_rows(table, batch.rows["inputs"], mesh), batch)
            targets = batch.rows["targets"].ravel()
            return exact_softmax(outputs, table, targets, played_rows, mesh, precision)

        table = state["table"]
        loss, (gradient, by_row) = jax.value_and_grad(loss_of, (0, 1))(state["params"], table)
        if config.table.frozen:
            return loss, gradient, ()
        return loss, gradient, descended(table, state["table_optimizer"], by_row)

    def step(state: State, batch: Batch) -> tuple[State, Array]:
        loss, gradient, table = (sampled if config.train.loss == "sampled" else exact)(state, batch)
        state = dict(state)
        if table:
            state["table"], state["table_optimizer"] = table
        state["params"], state["optimizer"] = descended(
            state["params"], state["optimizer"], gradient
        )
        return state, loss

    return step
