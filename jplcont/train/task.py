"""What the training loop needs from a model, and how that is put on the devices."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
import optax
from jax import Array
from jax.sharding import Mesh

from jplcont.data.batches import Batch, Batches
from jplcont.models.products import full_float32
from jplcont.system.mesh import placed, split_over, whole_on
from jplcont.train.resident import Resident
from jplcont.train.tables import sharding_of

State = dict[str, Any]
Step = Callable[[State, Batch], tuple[State, Array]]  # to the next state and the loss
_WARM_UP_STEPS = 50


def adam(learning_rate: float) -> optax.GradientTransformation:
    ramp = optax.linear_schedule(learning_rate / _WARM_UP_STEPS, learning_rate, _WARM_UP_STEPS)
    return optax.adam(ramp)


def descended(
    optimizer: optax.GradientTransformation,
    weights: Any,
    state: Any,
    gradient: Any,
    rate_scale: Any = 1.0,
) -> tuple[Any, Any]:
    """The weights and the optimizer's state after a step at `rate_scale` times its rate."""
    updates, state = optimizer.update(gradient, state)
    return optax.apply_updates(weights, optax.tree.scale(rate_scale, updates)), state


def adam_training(
    first_params: Callable[[], Any], loss_of: Callable[[Any, Batch], Array], learning_rate: float
) -> tuple[Callable[[], State], Step]:
    """The `start` and the `step` of a task that has no table."""
    optimizer = adam(learning_rate)

    def start() -> State:
        params = first_params()
        return {"params": params, "optimizer": optimizer.init(params)}

    def step(state: State, batch: Batch) -> tuple[State, Array]:
        loss, gradient = jax.value_and_grad(loss_of)(state["params"], batch)
        scale = batch.shared.get("rate_scale", 1.0)
        params, kept = descended(optimizer, state["params"], state["optimizer"], gradient, scale)
        return {"params": params, "optimizer": kept}, loss

    return start, step


@dataclass(frozen=True)
class Task:
    """The state is a dict of arrays, or of trees of them."""

    name: str
    unit: str  # what the progress bar counts
    mesh: Mesh
    batches: Batches
    start: Callable[[], State]  # traceable; any of `tables` in it only gives the shape
    step: Step
    validate: Callable[[State], float] | None = None  # higher is better
    metric: str = ""
    precision: str = "float32"
    tables: Mapping[str, Callable[[], Array]] = field(default_factory=dict)  # built by the host
    resident: Resident = field(default_factory=Resident)  # added to each batch's shared arrays

    @cached_property
    def abstract_state(self) -> State:
        def described(path: tuple[Any, ...], leaf: Any) -> jax.ShapeDtypeStruct:
            sharding = sharding_of(path[0].key, leaf.ndim, self.mesh)
            return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding)

        return jax.tree.map_with_path(described, jax.eval_shape(self.start))

    @cached_property
    def _shardings(self) -> State:
        return jax.tree.map(lambda leaf: leaf.sharding, self.abstract_state)

    def first_state(self) -> State:
        def without_table(state: State) -> State:
            return {key: value for key, value in state.items() if key not in self.tables}

        shardings = without_table(self._shardings)
        state = jax.jit(lambda: without_table(self.start()), out_shardings=shardings)()
        return state | {name: build() for name, build in self.tables.items()}

    @cached_property
    def compiled_step(self) -> Any:
        # Not through `self`: that cycle would keep the task's tables until a garbage collection.
        unpadded_step, size = self.step, self.batches.size
        precise = full_float32 if self.precision == "float32" else nullcontext

        def step(state: State, batch: Batch) -> tuple[State, Array]:
            rows = jax.tree.map(lambda padded: padded[:size], batch.rows)
            with precise():
                return unpadded_step(state, Batch(rows, batch.shared))

        outputs = (self._shardings, whole_on(self.mesh))
        return jax.jit(step, donate_argnums=0, out_shardings=outputs)

    def placed_batch(self, step: int) -> Batch:
        rows, shared = self.batches(step)
        shared = placed(shared, whole_on(self.mesh)) | self.resident.placed(self.mesh)
        return Batch(placed(rows, split_over(self.mesh)), shared)
