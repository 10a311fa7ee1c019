"""Training a sequence model."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jplcont.config.settings import Config
from jplcont.data.batches import SequenceBatches
from jplcont.data.splits import Split
from jplcont.eval.metrics import ndcg, target_ranks
from jplcont.models.sequence import model_class, sequence_model
from jplcont.models.table import build_table, random_rows
from jplcont.retrieval.scorers import DotScorer, sequence_scorer
from jplcont.system.mesh import own_rows, whole_on
from jplcont.train.negatives import sampling_edges
from jplcont.train.resident import Resident
from jplcont.train.sequence_step import sequence_step
from jplcont.train.tables import first_table, rows_in, table_shape
from jplcont.train.task import State, Task, adam
from jplcont.train.track_parts import (
    CONTENT,
    GROUPS,
    INPUTS,
    OWN,
    TrackParts,
    input_rows,
    looked_up,
)

_SCRATCH_DEVIATION = 0.02


@dataclass(frozen=True, eq=False)
class Start:
    """What a fit starts from. By default that is noise."""

    rows: Callable[[slice], np.ndarray] | None = None  # of the table; zeros where there are none
    inputs: Callable[[slice], np.ndarray] | None = None
    params: Any = None
    plays: np.ndarray = field(default_factory=lambda: np.zeros(0))  # times each row was trained


def sequence_task(
    config: Config,
    split: Split,
    mesh: Mesh,
    first: Start | None = None,
    parts: TrackParts | None = None,
) -> Task:
    first, parts, counts = first or Start(), parts or TrackParts(), split.counts()
    rows, width = len(counts), config.model.width
    train, inputs = config.train, input_rows(counts) if config.table.inputs else 0
    optimizer, own = adam(train.learning_rate), own_rows(train.batch_size, mesh)
    batches = SequenceBatches(split.train, config, own, model_class(config.model).objective)
    edges = sampling_edges(counts, 1.0, 1 - train.popular_share, train.negatives)
    resident = Resident(edges=edges, **parts.resident())

    def start() -> State:
        positions, model = jnp.zeros((1, config.model.length), int), sequence_model(config.model)
        vectors = jnp.zeros((*positions.shape, width))
        arguments = jax.random.key(config.seed), vectors, positions, positions[:, :1]
        params = dict(first.params or model.init(*arguments))
        if parts.content is not None:
            params[CONTENT] = jnp.zeros((width + 1, width))
        state = {"params": params, "optimizer": optimizer.init(params)}
        for name, size in (OWN, rows), (GROUPS, parts.group_count), (INPUTS, inputs):
            if size:
                state[name] = jnp.zeros(table_shape(size, width, mesh))
                state[f"{name}_optimizer"] = jnp.zeros(len(state[name]))
        if config.table.frozen:
            del state["table_optimizer"]
        elif train.loss == "exact":
            state["table_optimizer"] = optimizer.init(state[OWN])
        elif len(first.plays):  # as if Adagrad had seen them, so that it does not forget them
            squares = first.plays / batches.targets_per_step**2
            for name, size in (OWN, rows), (INPUTS, inputs):
                if name in state:
                    zeros = state[f"{name}_optimizer"]
                    state[f"{name}_optimizer"] = zeros.at[:size].set(squares[:size])
        return state

    def first_rows(span: slice) -> np.ndarray:
        noise = random_rows(span, width, _SCRATCH_DEVIATION, config.seed)
        if first.rows is None:
            return noise
        vectors = first.rows(span)
        return np.where(vectors.any(1, keepdims=True), vectors, noise)

    queries = split.validation(config.eval.validation_queries, config.seed)

    def validate(state: State) -> float:
        scorer = state_scorer(config, state, resident, rows, mesh)
        return float(ndcg(target_ranks(scorer, queries, 10), 10).mean())

    tables = {OWN: partial(first_table, rows, width, first_rows, mesh)}
    if first.inputs and inputs:
        tables[INPUTS] = partial(first_table, inputs, width, first.inputs, mesh)
    return Task(
        name=config.model.kind,
        unit="targets",
        mesh=mesh,
        batches=batches,
        start=start,
        step=sequence_step(config, optimizer, int(np.count_nonzero(counts)), inputs, mesh),
        resident=resident,
        tables=tables,
        validate=validate if len(queries.targets) else None,
        metric="ndcg@10",
        precision=train.precision,
    )


def state_scorer(
    config: Config, state: State, resident: Resident, rows: int, mesh: Mesh
) -> DotScorer:
    """Ranks the first `rows` with a training state. Its tables never leave the devices."""
    table, inputs, width = state[OWN], state.get(INPUTS), config.model.width
    if mesh.size > 1 or GROUPS in state or CONTENT in state["params"]:
        table = build_table(rows, width, partial(track_vectors, state, resident, width, mesh), mesh)
    if mesh.size > 1 and inputs is not None:  # searching needs tables that are split by rows
        inputs = build_table(len(inputs), width, partial(rows_in, inputs, width, mesh), mesh)
    return sequence_scorer(config.model, state["params"], table, rows, mesh, inputs)


@partial(jax.jit, static_argnames=("size", "width", "mesh"))
def _vectors(state: State, shared: Any, start: int, size: int, width: int, mesh: Mesh) -> Array:
    lookups = looked_up(start + jnp.arange(size), state, shared, width, whole_on(mesh))
    return lookups.vectors(state["params"].get(CONTENT), "float32")


def track_vectors(state: State, resident: Resident, width: int, mesh: Mesh, span: slice) -> Array:
    """The whole vectors of a span of rows, on every device. Every process must call it."""
    size = span.stop - span.start
    return _vectors(state, resident.placed(mesh), span.start, size, width, mesh)
