"""A trained recommender as one self-contained folder, with no optimizer state."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jax.sharding import Mesh

from jplcont.config import Config, flattened, overridden
from jplcont.data.catalog import Catalog
from jplcont.errors import InputError
from jplcont.eval.scorers import DotScorer, sequence_scorer
from jplcont.mesh import placed, whole_on
from jplcont.models.table import table_from

VERSION = 1
DESCRIPTION = "model.json"
TABLE = "table.npy"


def save_params(path: Path, params: Any) -> None:
    np.savez(path, **flatten_dict(params, sep="/"))


@dataclass(frozen=True, eq=False)
class Bundle:
    """Row `i` of the table is track `i` of the catalogue.

    The rows that `counts` covers are the model's own, and the only ones that are evaluated. The
    rest belong to tracks that it knows only by their content.
    """

    config: Config
    params: Any
    table: np.ndarray  # [tracks, width], memory-mapped from TABLE
    catalog: Catalog
    counts: np.ndarray  # plays in training positions

    def scorer(self, rows: int, mesh: Mesh) -> DotScorer:
        """The model on these devices, ranking the table's first `rows`."""
        params, table = placed(self.params, whole_on(mesh)), table_from(self.table[:rows], mesh)
        return sequence_scorer(self.config.model, params, table, rows, mesh)

    def save(self, folder: Path) -> None:
        """Everything but the table, which is written in place because it can be gigabytes."""
        save_params(folder / "params.npz", self.params)
        self.catalog.save(folder / "catalog.parquet")
        np.save(folder / "counts.npy", self.counts)
        description = {"version": VERSION, "config": flattened(self.config)}
        (folder / DESCRIPTION).write_text(json.dumps(description, indent=1))

    @classmethod
    def load(cls, folder: Path) -> Self:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        if description["version"] > VERSION:
            raise InputError(f"{folder} was written by a newer jplcont; upgrade to open it")
        with np.load(folder / "params.npz") as arrays:
            params = unflatten_dict(dict(arrays), sep="/")
        return cls(
            config=overridden(Config(), description["config"]),
            params=params,
            table=np.load(folder / TABLE, mmap_mode="r"),
            catalog=Catalog.load(folder / "catalog.parquet"),
            counts=np.load(folder / "counts.npy"),
        )
