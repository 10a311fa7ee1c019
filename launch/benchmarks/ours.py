"""Our side of each benchmark, in a process of its own, with the default settings unless given.

    python -m launch.benchmarks.ours NAME '{"argument": value, ...}'

The measurements of the GPU suite import only the JAX stack and Grain.
"""

import json
import os
import statistics
import sys
import time
from collections.abc import Iterable
from contextlib import redirect_stdout
from functools import partial
from itertools import repeat
from pathlib import Path

from jplcont.system.allocator import keep_freed_memory

if sys.argv[1:2] == ["feeding"]:  # before any library starts threads
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
if sys.argv[1:2] != ["recommend"]:  # the command line does this; the Python API does not
    keep_freed_memory()

import jax
import numpy as np

from jplcont.config.settings import PLAIN
from jplcont.data.audio.store import SpectrogramStore
from jplcont.data.batches import Batch, prefetched
from jplcont.data.ragged import Ragged
from jplcont.data.splits import Queries, Split
from jplcont.eval.metrics import ndcg, target_ranks
from jplcont.models.content.encoder import content_encoder, predictions
from jplcont.models.products import product
from jplcont.retrieval.scorers import vector_scorer
from jplcont.system.hardware import Hardware
from jplcont.system.mesh import device_mesh
from jplcont.train.sequence_task import sequence_task, state_scorer
from jplcont.train.skip_gram_task import skip_gram_task
from jplcont.train.tables import read_table
from jplcont.train.task import State, Task
from launch.benchmarks.model_size import ModelSize
from launch.benchmarks.programs import operations
from launch.benchmarks.stopwatch import Result, Stopwatch, host_peak_gb, repeated, seconds_of
from launch.benchmarks.tasks import Settings, encoder_task, recommender_task, sized_config

_ENDLESS = range(10**9)


def _stepping_rate(task: Task, batches: Iterable[Batch], seconds: float) -> Result:
    state, loss = task.first_state(), None
    stopwatch = Stopwatch(seconds, lambda: jax.block_until_ready(loss))
    for batch in batches:
        earlier = loss
        state, loss = task.compiled_step(state, batch)
        jax.block_until_ready(earlier)  # a step late, as the training loop does
        stopwatch.count(task.batches.targets_per_step)
        if stopwatch.done:
            break
    return stopwatch.result() | {"last_loss": float(np.asarray(loss))}


def _training_rate(task: Task, seconds: float) -> Result:
    with prefetched(task.placed_batch, _ENDLESS) as batches:
        return _stepping_rate(task, batches, seconds)


def _trained(task: Task, state: State, steps: range) -> State:
    with prefetched(task.placed_batch, steps) as batches:
        for batch in batches:
            state, _ = task.compiled_step(state, batch)
    return jax.block_until_ready(state)


def matmul(seconds: float, precision: str = "float32") -> Result:
    """Billions of operations a second, in large square products of operands in `precision`."""
    size = 2048 if jax.default_backend() == "cpu" else 8192
    # Random, since a GPU multiplies constant numbers faster.
    matrix, times = jax.random.normal(jax.random.key(0), (size, size), precision), jax.jit(product)
    return repeated(lambda: times(matrix, matrix).block_until_ready(), 2 * size**3 / 1e9, seconds)


def sequence(split: str, settings: Settings, seconds: float, content: bool = False) -> Result:
    config = sized_config(settings)
    task = recommender_task(config, Split.load(Path(split)), device_mesh(), content)
    result = _training_rate(task, seconds)
    traced = task.compiled_step.trace(task.abstract_state, task.placed_batch(0)).jaxpr
    each = operations(traced.jaxpr) / task.batches.targets_per_step / 1e9
    arithmetic = {"rate": each * result["rate"], "rates": [each * one for one in result["rates"]]}
    note = f"{config.train.batch_size} rows, {config.train.precision}"
    return result | {"arithmetic": arithmetic, "note": note}


def quality(split: str, goal: float, seconds: float) -> Result:
    """The clock covers setting up and compiling, and stops during evaluation."""
    began, mesh = time.perf_counter(), device_mesh()
    data = Split.load(Path(split))
    config = sized_config(PLAIN, len(data.train.values))
    task = sequence_task(config, data, mesh)
    state, spent = task.first_state(), time.perf_counter() - began
    stride, step, score = max(round(task.batches.steps_per_epoch / 2), 1), 0, 0.0
    while score < goal and spent < seconds:
        began = time.perf_counter()
        state, step = _trained(task, state, range(step, step + stride)), step + stride
        spent += time.perf_counter() - began
        scorer = state_scorer(config, state, task.resident, len(data.vocabulary), mesh)
        score = float(ndcg(target_ranks(scorer, data.test(None, 0), 10), 10).mean())
    note = f"NDCG@10 {score:.4f} after {step / task.batches.steps_per_epoch:.1f} epochs"
    return {"seconds": spent, "reached": score >= goal, "note": note}


def skip_gram(split: str, settings: Settings, seconds: float) -> Result:
    data = Split.load(Path(split))
    task = skip_gram_task(sized_config(settings), data.train, len(data.vocabulary), device_mesh())
    return _training_rate(task, seconds)


def word2vec(split: str, settings: Settings) -> Result:
    """Whole fits, compilation included, and how well their vectors tell the next track."""
    from jplcont.train.gensim_word2vec import fit_gensim

    data, mesh = Split.load(Path(split)), device_mesh()
    rows, entries = len(data.vocabulary), len(data.train.values)
    config = sized_config(settings, entries)
    epochs, vectors = config.word2vec.epochs, np.zeros((rows, config.model.width), np.float32)

    def with_jax() -> None:
        task = skip_gram_task(config, data.train, rows, mesh)
        steps = range(round(epochs * task.batches.steps_per_epoch))
        read_table(
            _trained(task, task.first_state(), steps)["table"],
            rows,
            config.model.width,
            vectors,
            mesh,
        )

    with_gensim = partial(fit_gensim, config, data.train, vectors)
    fit = with_jax if config.word2vec.trainer == "jax" else with_gensim
    result = repeated(fit, epochs * entries, seconds=0, warmup_rounds=0)
    score = next_track_quality(vectors, data.test(None, 0))
    return result | {"ndcg@100": score, "note": f"{epochs} epochs, NDCG@100 {score:.4f}"}


def next_track_quality(vectors: np.ndarray, queries: Queries) -> float:
    """NDCG@100 by cosine with the mean of the last ten tracks."""
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    lists = queries.histories
    means = np.stack([vectors[lists[number][-10:]].mean(0) for number in range(len(lists))])
    return float(
        ndcg(target_ranks(vector_scorer(means, vectors, device_mesh()), queries, 100), 100).mean()
    )


def cnn(split: str, store: str, mode: str, settings: Settings, seconds: float) -> Result:
    """`mode` is "train" or "predict", both from the store, or "step" on a batch kept in place."""
    config, mesh, content = sized_config(settings), device_mesh(), SpectrogramStore(Path(store))
    size, clips = config.cnn.batch_size, np.arange(len(content))
    task = encoder_task(config, content, Split.load(Path(split)), mesh)
    note = {"note": f"{size} clips, {config.train.precision}"}
    if mode == "train":
        return _training_rate(task, seconds) | note
    if mode == "step":
        return _stepping_rate(task, repeat(task.placed_batch(0)), seconds) | note
    model = content_encoder(config, "cnn")
    params, stopwatch = task.first_state()["params"], Stopwatch(seconds, lambda: None)
    for part in predictions(model, params, content, np.resize(clips, 10**7), size, mesh):
        stopwatch.count(len(part))
        if stopwatch.done:
            break
    return stopwatch.result() | note


def feeding(split: str, store: str, fit: str, settings: Settings, seconds: float) -> Result:
    """Placed batches of an accelerator's sizes, with no step to use them."""
    config = sized_config(settings, machine=Hardware(True, devices=1, native_bfloat16=False))
    data, mesh = Split.load(Path(split)), device_mesh()
    if fit == "cnn":
        task = encoder_task(config, SpectrogramStore(Path(store)), data, mesh)
    elif fit == "skip-gram":
        task = skip_gram_task(config, data.train, len(data.vocabulary), mesh)
    else:
        task = recommender_task(config, data, mesh, content=fit == "sasrec with content")
    with prefetched(task.placed_batch, _ENDLESS) as batches:
        work = task.batches.targets_per_step
        result = repeated(lambda: jax.block_until_ready(next(batches)), work, seconds, 2)
    sent = sum(one.nbytes for one in jax.tree.leaves(task.batches(0)))
    return result | {"note": f"{task.unit}/s; {task.batches.size} rows, {sent / 1e6:.1f} MB a step"}


def ranking(split: str, settings: Settings, k: int, queries: int, seconds: float) -> Result:
    data, config, mesh = Split.load(Path(split)), sized_config(settings), device_mesh()
    task, histories = sequence_task(config, data, mesh), data.test(queries, 0).histories
    scorer = state_scorer(config, task.first_state(), task.resident, len(data.vocabulary), mesh)
    return repeated(partial(scorer.top, histories, k), len(histories), seconds)


def recommend(split: str, size: dict[str, int], k: int, rerank: bool, seconds: float) -> Result:
    """Through the public API, from ids as text to described tracks, after a brief training."""
    from jplcont.cli.main import main
    from jplcont.recommend.recommender import Recommender

    data, folder = Split.load(Path(split)), Path(split) / "model"
    ids = [f"track{row}" for row in range(len(data.vocabulary))]
    if not folder.exists():
        lists, tracks = Path(split) / "playlists.txt", Path(split) / "tracks.csv"
        lists.write_text("".join(" ".join(one) + "\n" for one in _named(data.train, ids)))
        tracks.write_text(
            "track_id,artist\n" + "".join(f"{one},{n % 9973}\n" for n, one in enumerate(ids))
        )
        flags = [f"--playlists={lists}", f"--tracks={tracks}", f"--workdir={folder}"]
        flags += [f"--model.{name}={value}" for name, value in size.items()]
        with redirect_stdout(sys.stderr):
            main(["train", *flags, "--train.steps=400", "--rerank.queries=2048"])
    model = Recommender.load(folder, rerank=rerank)
    playlists = _named(data.train, ids)
    singles = [playlists[number] for number in np.random.default_rng(0).permutation(len(playlists))]
    latency = statistics.median(
        seconds_of(partial(model.recommend, one, k)) for one in singles[:30]
    )
    result = repeated(partial(model.recommend_batch, playlists, k), len(playlists), seconds)
    note = f"{ModelSize.of(model.config.model)}, {len(model.catalog)} tracks"
    return result | {"latency_ms": 1e3 * latency, "note": note}


def _named(playlists: Ragged, ids: list[str]) -> list[list[str]]:
    return [[ids[row] for row in playlist] for playlist in playlists.to_lists()]


if __name__ == "__main__":
    outcome = globals()[sys.argv[1]](**json.loads(sys.argv[2]))
    on_device = (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    peak = on_device / 1e9 if on_device else host_peak_gb()
    print(json.dumps(outcome | {"peak_gb": peak, "device": jax.devices()[0].device_kind}))
