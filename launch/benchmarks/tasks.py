"""The training tasks that benchmarks time and compile, with generated artists and content."""

from typing import Any

import numpy as np
from jax.sharding import Mesh

from jplcont.config.presets import configured
from jplcont.config.settings import Config
from jplcont.data.content import Content
from jplcont.data.splits import Split
from jplcont.models.content.encoder import content_encoder
from jplcont.pipeline.sizing import sized
from jplcont.system.hardware import Hardware, hardware
from jplcont.train.content_task import content_task, play_contexts
from jplcont.train.sequence_task import sequence_task
from jplcont.train.task import Task
from jplcont.train.track_parts import TrackParts
from launch.benchmarks.synthetic import MPD_CLIPS, MPD_ENTRIES, MPD_TRACKS

Settings = dict[str, Any]
_MPD_ARTISTS, _MPD_ALBUMS = 295_860, 734_684


def sized_config(
    settings: Settings,
    entries: int = MPD_ENTRIES,
    machine: Hardware | None = None,
    preset: str = "default",
) -> Config:
    return sized(configured(preset, settings), entries, machine or hardware(), MPD_CLIPS)


def _vectors(count: int, width: int) -> np.ndarray:
    """A few thousand distinct ones in turn: drawing them all would take longer than a benchmark."""
    distinct = np.random.default_rng(0).normal(0, width**-0.5, (4096, width)).astype("f4")
    return np.resize(distinct, (count, width))


def recommender_task(config: Config, split: Split, mesh: Mesh, content: bool = False) -> Task:
    """As many of the tracks share an artist or an album, or have content, as in MPD."""
    rng, rows, parts = np.random.default_rng(0), len(split.vocabulary), {}
    artists, albums, clips = (
        rows * n // MPD_TRACKS for n in (_MPD_ARTISTS, _MPD_ALBUMS, MPD_CLIPS)
    )
    if config.table.groups:
        parts["groups"] = rng.integers([0, artists], [artists, artists + albums], (rows, 2), "i4")
    if content and config.table.content_dropout:
        places = rng.permutation(rows)
        parts["clips"] = np.where(places < clips, places, -1)
        parts["content"] = _vectors(clips, config.model.width)
    return sequence_task(config, split, mesh, None, TrackParts(**parts))


def encoder_task(
    config: Config, content: Content, split: Split, mesh: Mesh, front_end: str = "cnn"
) -> Task:
    """The clips are those of tracks picked at random."""
    tracks, clips = len(split.vocabulary), np.arange(len(content.frames))
    rows = np.random.default_rng(0).integers(tracks, size=len(clips))
    contexts = play_contexts(split.train, tracks, rows) if config.cnn.loss == "ranking" else None
    model, table = content_encoder(config, front_end), _vectors(tracks, config.model.width)
    return content_task(config, model, content, table, rows, clips, clips, mesh, contexts)
