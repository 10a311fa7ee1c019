"""Training the content encoder to predict track vectors."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding

from jplcont.config.settings import Config
from jplcont.data.batches import CONTEXTS, ContentBatches, Contexts
from jplcont.data.content import Content
from jplcont.data.ragged import Ragged
from jplcont.models.content.encoder import ContentEncoder, predictions
from jplcont.models.table import unit
from jplcont.retrieval.inverted_index import REACH, InvertedIndex
from jplcont.system.mesh import own_rows, split_over, whole_on
from jplcont.train.resident import Resident
from jplcont.train.tables import summed_rows
from jplcont.train.task import State, Task, adam_training

_CONTEXT = 5  # tracks before a play
_SHARPNESS = 10.0  # turns products of unit vectors into logits
_DISTANCE = 0.5  # keeps predictions in Word2Vec's space


def play_contexts(playlists: Ragged, tracks: int, rows: np.ndarray) -> Contexts:
    """The few tracks before a play. A track weighs as the root of its plays."""
    index = InvertedIndex(playlists, tracks)

    def contexts(clips: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        counts = index.counts[rows[clips]]
        entries = index.ends[rows[clips], None] - 1 - (draws * counts[:, None]).astype(int)
        before = index.reach(index.places[entries] - REACH)[..., -_CONTEXT:]
        return np.where(before < tracks, before, -1), np.sqrt(counts + 1e-12, dtype=np.float32)

    return contexts


@partial(jax.jit, static_argnames="wanted")
def _ranking_loss(
    vectors: Array, table: Array, context_rows: Array, weights: Array, wanted: NamedSharding
) -> Array:
    """Each of a track's contexts should score it above the other `vectors` [B, D].

    A context is the direction of the sum of some rows of the `table`.
    """
    sums = summed_rows({"table": table}, {"table": context_rows}, vectors.shape[1], wanted)
    contexts = sums / jnp.maximum(jnp.linalg.norm(sums, axis=-1, keepdims=True), 1e-30)
    logits = _SHARPNESS * jnp.einsum("bcd,nd->bcn", contexts, vectors, precision="highest")
    own = _SHARPNESS * (contexts * vectors[:, None]).sum(-1)
    return jnp.average((jax.nn.logsumexp(logits, -1) - own).mean(1), weights=weights)


def content_task(
    config: Config,
    model: ContentEncoder,
    content: Content,
    table: np.ndarray,
    targets: np.ndarray,
    train_tracks: np.ndarray,
    validation_tracks: np.ndarray,
    mesh: Mesh,
    contexts: Contexts | None = None,
) -> Task:
    """Tracks are places in `content`, and `targets` are their rows in a `table` of unit vectors.

    With `contexts` it also learns to pick each track out of the batch from where it was played.
    """
    size, width, resident = config.cnn.batch_size, config.model.width, Resident(table=table)
    frames = model.frames(min(config.cnn.crop_frames, int(content.frames.max())))

    def first_params() -> Any:
        return model.init(jax.random.key(config.seed), *content.read(train_tracks[:1], frames))

    def loss_of(params: Any, batch: Any) -> Array:
        rows, shared = batch
        vectors: Any = model.apply(params, rows["inputs"], rows["lengths"], shared["seed"])
        wanted = summed_rows(shared, {"table": rows["targets"][:, None]}, width, split_over(mesh))
        distance = jnp.square(vectors - wanted).sum(-1).mean()
        if contexts is None:
            return distance
        played = shared["table"], rows["contexts"], rows["weights"]
        return _ranking_loss(vectors, *played, split_over(mesh)) + _DISTANCE * distance

    def validate(state: State) -> float:
        parts = predictions(model, state["params"], content, validation_tracks, size, mesh)
        vectors = np.concatenate(list(parts))
        if contexts is None:
            return float((unit(vectors) * table[targets[validation_tracks]]).sum(1).mean())
        draws = np.random.default_rng(config.seed).random((len(vectors), CONTEXTS))
        played = resident.placed(mesh)["table"], *contexts(validation_tracks, draws)
        return -float(_ranking_loss(vectors, *played, whole_on(mesh)))

    own = own_rows(size, mesh)
    batches = ContentBatches(content, train_tracks, targets, frames, config, own, contexts)
    start, step = adam_training(first_params, loss_of, config.cnn.learning_rate)
    metric = "cosine" if contexts is None else "log_likelihood"
    return Task(
        model.front_end, "tracks", mesh, batches, start, step, validate, metric, resident=resident
    )
