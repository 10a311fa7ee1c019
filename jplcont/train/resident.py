"""Arrays that no step changes. They go to the devices once, and into no checkpoint."""

from threading import Lock

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jplcont.system.mesh import columns_over
from jplcont.train.tables import padded_width, sharding_of


class Resident:
    def __init__(self, **arrays: np.ndarray) -> None:
        self._arrays = arrays
        self._lock = Lock()  # the threads that prefetch batches all ask at once
        self._placed: dict[Mesh, dict[str, Array]] = {}

    def abstract(self, mesh: Mesh) -> dict[str, jax.ShapeDtypeStruct]:
        described = {}
        for name, array in self._arrays.items():
            sharding, shape = sharding_of(name, array.ndim, mesh), array.shape
            if sharding == columns_over(mesh):
                shape = shape[0], padded_width(shape[1], mesh)
            dtype = jax.dtypes.canonicalize_dtype(array.dtype)
            described[name] = jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)
        return described

    def placed(self, mesh: Mesh) -> dict[str, Array]:
        with self._lock:
            if mesh not in self._placed:
                self._placed[mesh] = jax.tree.map(_placed_like, self._arrays, self.abstract(mesh))
            return self._placed[mesh]


def _placed_like(array: np.ndarray, like: jax.ShapeDtypeStruct) -> Array:
    if array.shape != like.shape:
        array = np.pad(array, ((0, 0), (0, like.shape[1] - array.shape[1])))
    return jax.make_array_from_callback(like.shape, like.sharding, array.__getitem__, like.dtype)
