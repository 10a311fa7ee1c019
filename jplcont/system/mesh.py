"""Devices: one mesh axis, over which batches and tables are both split."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

AXIS = "devices"
SPLIT = PartitionSpec(AXIS)
COLUMNS = PartitionSpec(None, AXIS)
WHOLE = PartitionSpec()


def device_mesh(devices: Sequence[Any] | None = None) -> Mesh:
    # Devices of one process are neighbours, so a process's share of a batch is one slice.
    ordered = sorted(devices or jax.devices(), key=lambda device: device.process_index)
    return Mesh(np.array(ordered), (AXIS,), axis_types=(AxisType.Auto,))


def split_over(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, SPLIT)


def columns_over(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, COLUMNS)


def whole_on(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, WHOLE)


def own_rows(rows: int, mesh: Mesh) -> np.ndarray:
    """The rows of a batch that this process builds.

    Where the devices do not divide the batch, its last row is repeated as padding.
    """
    padded = np.minimum(np.arange(rows + -rows % mesh.size), rows - 1)
    return np.split(padded, jax.process_count())[jax.process_index()]


def placed(arrays: Any, sharding: NamedSharding) -> Any:
    """Host arrays to devices. Where they are split, each process passes only its own rows."""
    if sharding.is_fully_addressable:
        return jax.device_put(arrays, sharding)
    return jax.tree.map(
        lambda array: jax.make_array_from_process_local_data(sharding, np.asarray(array)), arrays
    )
