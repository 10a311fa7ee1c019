"""Refuses, before it starts, a job that cannot fit in memory.

The need is a lower bound: a fit's state and the largest array of a step, which must exist at once
however XLA fuses or recomputes. A job that passes can still run out of memory.
"""

from typing import NamedTuple

from jplcont.config.settings import Config
from jplcont.data.batches import SKIP_GRAM_ROW
from jplcont.errors import InputError
from jplcont.models.content.cnn import CHANNELS, Cnn
from jplcont.models.sequence import model_class
from jplcont.train.losses import EXACT_CHUNK

_FLOAT = 4
_WITH_ADAM = 3  # the weights and two moments


class _Part(NamedTuple):
    size: float  # bytes on one device
    advice: str


def check_memory(
    config: Config, tracks: int, devices: int, limit: int | None, kinds: list[str]
) -> None:
    """`tracks` is the table's rows, and `limit` the bytes of one of the `devices`, if known.

    These `kinds` of fit run one after another, so each is checked alone.
    """
    fits = {}
    if "word2vec" in kinds and config.word2vec.trainer == "jax" and not config.table.vectors:
        fits["Word2Vec"] = _word2vec(config, tracks, devices)
    if "cnn" in kinds:
        fits["the CNN"] = _cnn(config, devices)
    if "train" in kinds:
        fits["the recommender"] = _recommender(config, tracks, devices)
    for name, parts in fits.items():
        need = sum(part.size for part in parts)
        if limit is not None and need > limit:
            where = f" on each of the {devices} devices" if devices > 1 else ""
            raise InputError(
                f"training {name} on {tracks:,} tracks needs at least {need / 1e9:,.1f} GB of "
                f"memory{where}, but there is {limit / 1e9:,.1f} GB; {max(parts).advice}"
            )


def _operand_bytes(config: Config) -> int:
    return 2 if config.train.precision == "bfloat16" else _FLOAT


def _word2vec(config: Config, tracks: int, devices: int) -> list[_Part]:
    row = 2 * config.model.width / devices  # a track has a vector as centre and one as context
    looked_up = config.word2vec.batch_size * SKIP_GRAM_ROW
    return [
        _Part(tracks * row * _FLOAT, "lower --model.width"),
        _Part(looked_up * row * _operand_bytes(config), "lower --word2vec.batch_size"),
    ]


def _cnn(config: Config, devices: int) -> list[_Part]:
    # The first convolution has a product for every two frames of even the shortest clip.
    hidden = config.cnn.hidden
    values = hidden if config.features else Cnn().least_frames() // 2 * CHANNELS[0]
    batch = config.cnn.batch_size / devices * values * _operand_bytes(config)
    weights = hidden * (hidden + config.model.width) * _FLOAT * _WITH_ADAM
    return [_Part(batch, "lower --cnn.batch_size"), _Part(weights, "lower --model.width")]


def _recommender(config: Config, tracks: int, devices: int) -> list[_Part]:
    model, train = config.model, config.train
    table = tracks * model.width * _FLOAT / devices
    block = model.width * (4 * model.width + 2 * model.hidden)
    state = [
        _Part(table, "lower --model.width"),
        _Part(model.blocks * block * _FLOAT * _WITH_ADAM, "lower --model.width or --model.blocks"),
    ]
    if train.loss == "exact" and not config.table.frozen:  # a gradient, and Adam's two moments
        state.append(_Part(3 * table, "use --train.loss=sampled, or lower --model.width"))

    slots = train.batch_size * model.length / devices * _operand_bytes(config)
    targets = slots * (model.mask_share if model_class(model).objective == "masked" else 1)
    asking = slots if model.blocks > 1 else targets
    step = [
        _Part(slots * model.width, "lower --train.batch_size or --model.length"),
        _Part(asking * model.heads * model.length, "lower --model.length or --train.batch_size"),
        _Part(targets * train.negatives, "lower --train.negatives or --train.batch_size")
        if train.loss == "sampled"
        else _Part(targets * min(tracks, EXACT_CHUNK), "lower --train.batch_size"),
    ]
    return [*state, max(step)]
