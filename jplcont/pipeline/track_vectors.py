"""The Word2Vec stage: a unit vector for each row of the table, and zeros where there is none."""

import math
import time

import numpy as np

from jplcont.data.ragged import Ragged
from jplcont.data.splits import rows_of
from jplcont.models.table import row_blocks, unit
from jplcont.pipeline.fitting import Fitting
from jplcont.system import cluster
from jplcont.system.files import load_array
from jplcont.system.manifest import Summary
from jplcont.system.workdir import Stage
from jplcont.train.gensim_word2vec import fit_gensim
from jplcont.train.skip_gram_task import skip_gram_task
from jplcont.train.tables import read_table

VECTORS = "vectors.npy"


def load_vectors(stage: Stage) -> np.ndarray:
    return load_array(stage.folder / VECTORS)


def learn_vectors(fitting: Fitting, playlists: Ragged, rows: int) -> Summary:
    """`playlists` may also hold ids from `rows` on, which are context and nothing more."""
    config = fitting.config
    counts = np.bincount(playlists.values, minlength=rows)
    vectors = fitting.new_matrix(VECTORS, rows) if cluster.leading() else None
    if config.word2vec.trainer == "jax":
        task = skip_gram_task(config, playlists, len(counts), fitting.mesh)
        steps = math.ceil(config.word2vec.epochs * task.batches.steps_per_epoch)
        state, summary = fitting.run(task, steps)
        read_table(state["table"], rows, config.model.width, vectors, fitting.mesh)
    else:
        began = time.perf_counter()
        whole = vectors is None or fit_gensim(config, playlists, vectors, fitting.seconds)
        summary = {"seconds": time.perf_counter() - began, "out_of_time": not whole}
    if vectors is not None:
        standardise(vectors, counts[:rows] > 0)
    return summary


def copy_vectors(
    fitting: Fitting, places: np.ndarray, given: np.ndarray, vocabulary: np.ndarray
) -> Summary:
    """The user's own vectors, of the tracks at `places` in the catalogue."""
    if cluster.leading():
        vectors = fitting.new_matrix(VECTORS, len(vocabulary))
        # A place of -1 reads the spare last entry, which has no row.
        rows = rows_of(vocabulary, max(places.max(), vocabulary.max()) + 2)[places]
        present = np.zeros(len(vectors), bool)
        for block in row_blocks(len(given)):
            wanted = (rows[block] >= 0) & given[block].any(1)
            vectors[rows[block][wanted]], present[rows[block][wanted]] = given[block][wanted], True
        standardise(vectors, present)
    return {"seconds": 0.0, "out_of_time": False}


def standardise(vectors: np.ndarray, present: np.ndarray) -> None:
    """In place: unit length, with the direction that all tracks share taken out.

    Raw lengths follow popularity and swamp the positions, and the shared direction is most of a
    rare track's vector.
    """
    blocks = row_blocks(len(vectors))
    mean = sum(present[block] @ unit(vectors[block]) for block in blocks) / max(present.sum(), 2)
    for block in blocks:
        vectors[block] = unit(unit(vectors[block]) - np.float32(mean)) * present[block, None]
