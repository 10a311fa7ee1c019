"""RecTools' transformers: training throughput, ranking speed, and time to a given quality."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from pytorch_lightning import Trainer, seed_everything
from pytorch_lightning.callbacks import LambdaCallback
from rectools.models import BERT4RecModel, SASRecModel
from rectools.models.nn.item_net import IdEmbeddingsItemNet
from rectools.models.nn.transformers.ligr import LiGRLayers

from launch.benchmarks.model_size import ModelSize
from launch.benchmarks.peers import harness
from launch.benchmarks.peers.harness import CORES, CUDA, Tensors, now
from launch.benchmarks.peers.playlists import Playlists
from launch.benchmarks.peers.rectools_data import dataset_of, windows, with_whole_catalogue
from launch.benchmarks.peers.rectools_ranking import DirectRanker
from launch.benchmarks.peers.sequence_batches import MASKED_SHARE
from launch.benchmarks.peers.transformer import BLOCKS, DROPOUT, HEADS
from launch.benchmarks.stopwatch import Result, repeated, seconds_of

# RecTools gathers [batch_size, length, negatives, width], so at width 400 it cannot afford
# thousands: 512 is the most that fits in 24 GB.
_NEGATIVES = {"train": 512, "recommend": 1, "rank": 1, "quality": 64}
_TOP = 100
_LATENCY_PLAYLISTS = 30
_SCREENING_PLAYLISTS = 512


@dataclass(frozen=True)
class Settings:
    task: Literal["train", "recommend", "rank", "quality"]
    playlists: str
    tracks: int
    width: int
    kind: Literal["sasrec", "bert4rec"] = "sasrec"  # train only
    negatives: int | None = None  # by default, the task's own
    blocks: int = BLOCKS
    heads: int | None = None  # by default, the kind's own
    hidden: int | None = None  # feed-forward size; recommend and rank need it and `heads`
    length: int = 50
    batch_size: int = 128
    learning_rate: float = 1e-3
    seconds: float = 10
    histories: str = ""  # this and the rest: quality only
    targets: str = ""
    ndcg: float = 0.0264


def _model(settings: Settings, kind: str = "sasrec", **overrides: Any) -> Any:
    seed_everything(0, verbose=False)
    model_type = SASRecModel
    if kind == "bert4rec":
        model_type = partial(BERT4RecModel, mask_prob=MASKED_SHARE)
    common = {
        "n_blocks": settings.blocks,
        "n_heads": settings.heads or HEADS[kind],
        "n_factors": settings.width,
        "dropout_rate": DROPOUT,
        "session_max_len": settings.length,
        "loss": "sampled_softmax",
        "n_negatives": settings.negatives,
        "batch_size": settings.batch_size,
        "lr": settings.learning_rate,
        "item_net_block_types": (IdEmbeddingsItemNet,),
        "dataloader_num_workers": CORES // 2 if CUDA else 0,
    }
    return model_type(**common | overrides)


def _fit(model: Any, playlists: Playlists, max_steps: int = -1, **hooks: Callable) -> None:
    # RecTools documents assigning `_trainer`. It deep-copies the trainer, which plain functions
    # survive with their state, unlike a callback object.
    model._trainer = Trainer(
        max_epochs=-1,
        max_steps=max_steps,
        devices=1,
        callbacks=[LambdaCallback(**hooks)],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    model.fit(dataset_of(playlists))


def _catalogue(model: Any) -> int:
    return len(model.data_preparator.get_known_item_ids())


def _size(model: SASRecModel) -> ModelSize:
    """Read from the layers that were built, since RecTools ignores options that a block lacks."""
    blocks = model.torch_model.transformer_layers.transformer_blocks
    attention, widen = blocks[0].multi_head_attn, blocks[0].feed_forward.ff_linear_1
    return ModelSize(
        blocks=len(blocks),
        width=attention.embed_dim,
        heads=attention.num_heads,
        hidden=widen.out_features,
        length=model.session_max_len,
    )


def train(settings: Settings, playlists: Playlists) -> Result:
    model = _model(settings, settings.kind)
    stopwatches = []

    def start(*_: Any) -> None:
        stopwatches.append(harness.stopwatch(settings.seconds))

    def count(trainer: Trainer, module: Any, outputs: Any, batch: Tensors, index: int) -> None:
        stopwatches[0].count(int(batch["y"].count_nonzero()))
        trainer.should_stop = stopwatches[0].done

    length = settings.length + (settings.kind == "sasrec")
    complete = with_whole_catalogue(playlists, settings.tracks, length)
    _fit(model, complete, on_train_start=start, on_train_batch_end=count)
    return stopwatches[0].result() | {
        "note": f"{settings.batch_size} rows, {settings.negatives} negatives per position, "
        f"{_catalogue(model)} tracks"
    }


def recommend(settings: Settings, playlists: Playlists) -> Result:
    model = _model(settings)
    _fit(model, with_whole_catalogue(playlists, settings.tracks, settings.length), max_steps=1)
    size, wanted = _size(model), ModelSize.of(settings)
    if size != wanted:  # its SASRec's feed-forward size is always the width
        raise ValueError(f"RecTools built a model of {size}, and not of {wanted}")

    def through_model(queries: Playlists) -> Callable[[], object]:
        users, dataset = np.arange(len(queries)), dataset_of(queries)
        return lambda: model.recommend(users, dataset, _TOP, filter_viewed=True, add_rank_col=False)

    def through_ranker(implicit: bool) -> Callable[[Playlists], Callable[[], object]]:
        ranker = DirectRanker(model, settings.tracks, implicit)
        return lambda queries: partial(ranker.top, queries, _TOP)

    order = np.random.default_rng(0).permutation(len(playlists))
    singles = [playlists.take(one) for one in order[:_LATENCY_PLAYLISTS, None]]
    sample = playlists.take(order[:_SCREENING_PLAYLISTS])

    # A route prepares its input outside the clock, and returns the call to time.
    by_hand = settings.task == "rank"
    routes = [through_ranker(False), through_ranker(True)] if by_hand else [through_model]
    fastest = min(routes, key=lambda route: seconds_of(route(sample)))
    result = repeated(fastest(playlists), len(playlists), settings.seconds)
    latency = min(statistics.median(seconds_of(of(one)) for one in singles) for of in routes)
    return result | {"latency_ms": 1e3 * latency, "note": f"{size}, {_catalogue(model)} tracks"}


def quality(settings: Settings, playlists: Playlists) -> Result:
    """Fits eSASRec. The clock covers its data preparation and stops during evaluation."""
    histories, targets = Playlists.load(settings.histories), np.load(settings.targets)
    model = _model(settings, transformer_layers_type=LiGRLayers)
    curve: list[Result] = []
    origin = now()

    def check_time(trainer: Trainer, *_: Any) -> None:
        trainer.should_stop = now() - origin >= settings.seconds

    def evaluate(trainer: Trainer, module: Any) -> None:
        nonlocal origin
        seconds = now() - origin
        ndcg = DirectRanker(model, settings.tracks, not CUDA).ndcg(histories, targets, k=10)
        module.train()
        curve.append({"epoch": len(curve) + 1, "seconds": seconds, "ndcg": ndcg})
        trainer.should_stop |= ndcg >= settings.ndcg
        origin = now() - seconds

    pieces = windows(playlists, settings.length)
    _fit(model, pieces, on_train_batch_end=check_time, on_train_epoch_end=evaluate)
    return {
        "seconds": curve[-1]["seconds"],
        "ndcg": curve[-1]["ndcg"],
        "reached": curve[-1]["ndcg"] >= settings.ndcg,
        "curve": curve,
        "note": f"NDCG@10 {curve[-1]['ndcg']:.4f} after {len(curve)} epochs of eSASRec",
    }


def measure(settings: Settings) -> Result:
    task = {"train": train, "recommend": recommend, "rank": recommend, "quality": quality}[
        settings.task
    ]
    settings = replace(settings, negatives=settings.negatives or _NEGATIVES[settings.task])
    return task(settings, Playlists.load(settings.playlists))


if __name__ == "__main__":
    harness.main(Settings, measure)
