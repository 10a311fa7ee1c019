"""A trained recommender as one self-contained folder, with no optimizer state."""

import json
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jax.sharding import Mesh

from jplcont.config.settings import PUBLISHED, Config, flattened, overridden
from jplcont.data.catalog import Catalog
from jplcont.data.groups import group_numbers
from jplcont.data.ragged import Ragged
from jplcont.models.cold_start import ColdStart
from jplcont.models.sequence.registered import check_weights
from jplcont.models.table import build_table, table_from
from jplcont.retrieval.candidates import Retriever
from jplcont.retrieval.inverted_index import InvertedIndex
from jplcont.retrieval.reranker import Ranker, Reranker
from jplcont.retrieval.scorers import DotScorer, sequence_scorer
from jplcont.retrieval.sources.sequence_model import SEQUENCE
from jplcont.system.checksum import file_checksums
from jplcont.system.files import load_array, load_arrays, reporting_damage
from jplcont.system.mesh import placed, whole_on
from jplcont.system.versions import check_version

VERSION = 4
DESCRIPTION = "model.json"
TABLE, INPUT_ROWS = "table.npy", "inputs.npy"
ENCODER = "encoder.npz"
TITLES = "titles.json"
CHECKSUMS = "checksums.json"
FILES = (
    *(DESCRIPTION, TABLE, INPUT_ROWS, ENCODER, TITLES, "params.npz", "catalog.parquet"),
    *("counts.npy", "playlists.values.npy", "playlists.offsets.npy", CHECKSUMS),
)
EXPORTED = "model"  # its folder in an export
RECORD = "exported.json"  # in that folder: the checksums of the vector files beside it
VECTOR_FILES = [
    f"{stem}.{suffix}" for stem in ("final", "word2vec", "content") for suffix in ("npz", "txt")
]
# Up to version 3 a ranker took these features, by their places.
_OF_GROUP = "score, age, lately, times, plays, tracks, stickiness"
FIRST_FEATURES = [
    f"{source}: {feature}"
    for source, features in {
        "sequence model": "score, rank, mean cosine, best cosine",
        "sequential rules": "score, after the last, after the last three, share next, times next",
        "playlist-kNN": "score, best likeness, best alignment, aligned score, "
        "aligned with the most alike, aligned in reverse, neighbours",
        "artist": _OF_GROUP,
        "album": _OF_GROUP,
        "popularity": "plays",
        "seed": "length, plays of the last, plays of the last ten, best alignment",
    }.items()
    for feature in features.split(", ")
]


def save_params(path: Path, params: Any) -> None:
    np.savez(path, **flatten_dict(params, sep="/"))


def load_params(path: Path) -> Any:
    return unflatten_dict(load_arrays(path), sep="/")


@dataclass(frozen=True, eq=False)
class Bundle:
    """Row `i` of the table is track `i` of the catalogue. Played tracks come first, by plays.

    The rows that `counts` covers are those that are evaluated. The rest belong to tracks that the
    model knows only by their content.
    """

    config: Config
    params: Any
    table: np.ndarray  # [tracks, width], memory-mapped from TABLE
    catalog: Catalog
    counts: np.ndarray  # plays in training positions
    playlists: Ragged | None = None  # those positions, as rows
    inputs: np.ndarray | None = None  # added to the first rows where they are inputs
    offsets: np.ndarray | None = None  # added to each row's score
    cold_start: ColdStart | None = None
    ranker: Ranker = field(default_factory=dict)
    source: str = SEQUENCE  # what orders the answers
    added: np.ndarray | None = None  # rows after the table's, which are not stored with it

    @cached_property
    def groups(self) -> np.ndarray:
        return group_numbers(self.catalog)

    @cached_property
    def played(self) -> int:
        return int(np.count_nonzero(self.counts))

    @property
    def tables(self) -> list[np.ndarray]:
        return [self.table] if self.added is None else [self.table, self.added]

    def vectors(self, rows: np.ndarray) -> np.ndarray:
        stored = len(self.table)
        vectors = self.table.take(rows, 0, mode="clip")
        if self.added is not None:
            vectors[rows >= stored] = self.added[rows[rows >= stored] - stored]
        return vectors

    def cold_rows(self, first: int, content: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows and offsets of the tracks from `first` on, given their `content` vectors."""
        assert self.cold_start
        guesses, own = self.cold_start.by_content(content), self.groups[first:][: len(content)]
        played = slice(self.played)
        return self.cold_start.place(guesses, own, self.table[played], self.groups[played])[:2]

    def sequence(self, rows: int, mesh: Mesh) -> DotScorer:
        """The sequence model on these devices, ranking the first `rows`."""

        def part(span: slice) -> np.ndarray:
            stored = span.stop <= len(self.table)
            return self.table[span] if stored else self.vectors(np.arange(span.start, span.stop))

        params = placed(self.params, whole_on(mesh))
        table = build_table(rows, self.table.shape[1], part, mesh)
        inputs = None if self.inputs is None else table_from(self.inputs, mesh)
        offsets = None if self.offsets is None else self.offsets[:rows]
        return sequence_scorer(self.config.model, params, table, rows, mesh, inputs, offsets)

    def reranker(self, sequence: DotScorer) -> Reranker:
        assert self.playlists is not None
        index = InvertedIndex(self.playlists, sequence.rows)
        wanted = list(map(str, self.ranker.get("features", [])))
        retriever = Retriever(index, self.groups[: sequence.rows], wanted)
        return Reranker(sequence, self.table, self.vectors, retriever, self.ranker, self.source)

    def save(self, folder: Path) -> None:
        """Everything but the tables, which are written in place because they can be gigabytes.

        Those and any other files of the bundle must be in the folder by now, to get checksums.
        """
        extras: dict[str, Any] = {"ranker": self.ranker}
        if self.cold_start:
            extras |= {"placement": vars(self.cold_start), "offsets": self.offsets}
        save_params(folder / "params.npz", self.params | extras)
        self.catalog.save(folder / "catalog.parquet")
        np.save(folder / "counts.npy", self.counts)
        if self.playlists is not None:
            self.playlists.save(folder / "playlists")
        description = {"version": VERSION, "config": flattened(self.config), "source": self.source}
        (folder / DESCRIPTION).write_text(json.dumps(description, indent=1))
        seal(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        config, description = read_description(folder)
        if description["version"] > 2 or (folder / CHECKSUMS).exists():
            _verify(folder)
        params, playlists = load_params(folder / "params.npz"), folder / "playlists"
        check_weights(config.model, {"params": params["params"]})
        cold_start, inputs = params.get("placement"), folder / INPUT_ROWS
        ranker = params.get("ranker", {})
        return cls(
            config=config,
            params={"params": params["params"]},
            table=load_array(folder / TABLE),
            catalog=Catalog.load(folder / "catalog.parquet"),
            counts=load_array(folder / "counts.npy"),
            playlists=Ragged.load(playlists) if description["version"] > 1 else None,
            inputs=load_array(inputs) if inputs.exists() else None,
            offsets=params.get("offsets"),
            cold_start=cold_start and ColdStart(**cold_start),
            ranker=ranker and {"features": np.array(FIRST_FEATURES)} | ranker,
            source=description.get("source", SEQUENCE),
        )


def _checksums(folder: Path) -> dict[str, str]:
    names = [name for name in FILES if name != CHECKSUMS and (folder / name).exists()]
    return file_checksums(folder, names)


def seal(folder: Path) -> None:
    (folder / CHECKSUMS).write_text(json.dumps(_checksums(folder), indent=1))


def _reporting_damage(folder: Path) -> AbstractContextManager[None]:
    if (folder / RECORD).exists():  # deleting it would lose the tracks that were added to it
        return reporting_damage(folder, "`export` to the same place writes it again")
    return reporting_damage(folder)


def _verify(folder: Path) -> None:
    with _reporting_damage(folder):
        sealed, found = json.loads((folder / CHECKSUMS).read_bytes()), _checksums(folder)
        for name in sorted({*sealed, *found}):
            if sealed.get(name) != found.get(name):
                raise ValueError(f"{name} does not match its checksum")


def is_bundle(folder: Path) -> bool:
    """Other programs write a `model.json` too."""
    if (folder / RECORD).exists() and (folder / TABLE).exists():
        return True
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        return "version" in description and "model.kind" in description["config"]
    except (OSError, ValueError, KeyError, TypeError):
        return False


def read_description(folder: Path) -> tuple[Config, dict[str, Any]]:
    with _reporting_damage(folder):
        description = json.loads((folder / DESCRIPTION).read_bytes())
        check_version(description["version"], VERSION, folder)
        return overridden(Config(), PUBLISHED | description["config"]), description
