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
from jplcont.data.batches import Batch, SequenceBatches
from jplcont.data.splits import Split
from jplcont.eval.metrics import ndcg, target_ranks
from jplcont.models.sequence import model_class, sequence_model
from jplcont.models.table import build_table, padded_rows, random_rows, take_rows
from jplcont.retrieval.scorers import sequence_scorer
from jplcont.system.mesh import own_rows, placed, whole_on
from jplcont.train.sequence_step import sequence_step
from jplcont.train.task import State, Task, adam
from jplcont.train.track_parts import (
    CONTENT,
    GROUPS,
    INPUTS,
    OWN,
    Lookups,
    TrackParts,
    input_rows,
    summed,
)

_SCRATCH_DEVIATION = 0.02


class _PartBatches(SequenceBatches):
    """Batches that also say what each track's vector is made of."""

    def __init__(self, split: Split, config: Config, parts: TrackParts, mesh: Mesh) -> None:
        counts, own = split.counts(), own_rows(config.train.batch_size, mesh)
        super().__init__(split.train, counts, config, own, model_class(config.model).objective)
        self.inputs = input_rows(counts) if config.table.inputs else 0
        self._lookups = partial(parts.lookups, dropout=config.table.content_dropout)

    def __call__(self, step: int) -> Batch:
        rows, shared = super().__call__(step)
        of = partial(self._lookups, seed=int(shared["seed"]))
        noise = [of(shared["negatives"])] if "negatives" in shared else []
        parts = [of(rows["inputs"], self.inputs), of(rows["targets"])]
        return Batch(rows | {"parts": parts}, shared | {"parts": noise})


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
    optimizer, batches = adam(config.train.learning_rate), _PartBatches(split, config, parts, mesh)

    def start() -> State:
        positions, model = jnp.zeros((1, config.model.length), int), sequence_model(config.model)
        vectors = jnp.zeros((*positions.shape, width))
        inputs = jax.random.key(config.seed), vectors, positions, positions[:, :1]
        params = dict(first.params or model.init(*inputs))
        if parts.content is not None:
            params[CONTENT] = jnp.zeros((width + 1, width))
        state = {"params": params, "optimizer": optimizer.init(params)}
        for name, size in (OWN, rows), (GROUPS, parts.group_count), (INPUTS, batches.inputs):
            if size:
                state[name] = jnp.zeros((padded_rows(size, mesh), width))
                state[f"{name}_optimizer"] = jnp.zeros(len(state[name]))
        if config.table.frozen:
            del state["table_optimizer"]
        elif config.train.loss == "exact":
            state["table_optimizer"] = optimizer.init(state[OWN])
        elif len(first.plays):  # as if Adagrad had seen them, so that it does not forget them
            squares = first.plays / batches.targets_per_step**2
            for name, size in (OWN, rows), (INPUTS, batches.inputs):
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
        table, inputs = state[OWN], state.get(INPUTS)
        if GROUPS in state or CONTENT in state["params"]:
            table = build_table(rows, width, partial(track_vectors, state, parts, mesh), mesh)
        scorer = sequence_scorer(config.model, state["params"], table, rows, mesh, inputs)
        return float(ndcg(target_ranks(scorer, queries, 10), 10).mean())

    tables = {OWN: partial(build_table, rows, width, first_rows, mesh)}
    if first.inputs and batches.inputs:
        tables[INPUTS] = partial(build_table, batches.inputs, width, first.inputs, mesh)
    return Task(
        name=config.model.kind,
        unit="targets",
        mesh=mesh,
        batches=batches,
        start=start,
        step=sequence_step(config, optimizer, int(np.count_nonzero(counts)), mesh),
        tables=tables,
        validate=validate if len(queries.targets) else None,
        metric="ndcg@10",
    )


@partial(jax.jit, static_argnames="mesh")
def _summed_rows(tables: dict[str, Array], lookups: Lookups, mapping: Any, mesh: Mesh) -> Array:
    taken = {name: take_rows(table, lookups[name], mesh) for name, table in tables.items()}
    return summed(taken, lookups, mapping, "float32")


def track_vectors(state: State, parts: TrackParts, mesh: Mesh, span: slice) -> np.ndarray:
    """The whole vectors of a span of rows. Every process must call it."""
    lookups = placed(parts.lookups(np.arange(span.start, span.stop, dtype="i4")), whole_on(mesh))
    tables = {name: state[name] for name in (OWN, GROUPS) if name in state}
    return np.asarray(_summed_rows(tables, lookups, state["params"].get(CONTENT), mesh))
