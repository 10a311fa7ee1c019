"""The settings that are left to the data and the hardware. docs/commands.md lists them."""

from jplcont.config.settings import CNN_RATE, Config, filled
from jplcont.data.batches import SKIP_GRAM_ROW
from jplcont.errors import InputError
from jplcont.models.sequence import model_class
from jplcont.system.hardware import Hardware

_LEAST_EPOCH = 100  # steps: a batch does not grow so large that an epoch has fewer


def sized(config: Config, entries: int, hardware: Hardware, clips: int = 0) -> Config:
    """Fill in every setting left automatic.

    The playlists have `entries` tracks in all, and `clips` distinct tracks have content.
    """
    small, large = entries < 200_000, entries > 20_000_000
    roomy = hardware.accelerated and entries > 1_000_000
    ample, published = entries > 1_000_000, config.model.block == "reference"
    wide = roomy or (ample and not published)
    config = filled(config, model_class(config.model).defaults)
    config = filled(config, {"model.width": 400 if large else 128 if wide else 64})
    width = config.model.width

    def batch(
        rows: int, epoch_rows: int, given_rows: int | None, given_rate: float | None = None
    ) -> tuple[int, float]:
        """A batch that grows with the devices, and the factor by which Adam's rate follows it."""
        growth = max(min(hardware.devices, epoch_rows // (rows * _LEAST_EPOCH)), 1)
        if given_rows or given_rate:  # one must not change without the other
            growth = 1
        return -(-rows * growth // hardware.devices) * hardware.devices, growth**0.5

    # A table that is frozen, or that starts from the CNN's rows, is the paper's and stays plain.
    swapped = config.table.swapped
    composed = not (swapped or config.table.frozen or config.train.loss == "exact")
    full_rows = roomy or large or (published and not small)
    scale = (16 if large else 4) if roomy else 1
    mixed = hardware.accelerated or hardware.native_bfloat16
    train, cnn, epoch_rows = config.train, config.cnn, entries // config.model.length
    rows = (64 if full_rows else 32) * scale
    train_rows, train_gain = batch(rows, epoch_rows, train.batch_size, train.learning_rate)
    rows = 256 if roomy or (config.features and not small) else 32
    cnn_rows, cnn_gain = batch(rows, clips, cnn.batch_size, cnn.learning_rate)
    # Row-wise Adagrad moves a row by as much for each lookup in any batch, so its rates stay.
    rows = 16 if small else 128 * scale
    word2vec_rows, _ = batch(rows, entries // SKIP_GRAM_ROW, config.word2vec.batch_size)
    config = filled(
        config,
        {
            "split.protocol": "leave_one_out",
            "split.keep_copies": False,
            "word2vec.epochs": 5 if large else 10,
            "word2vec.learning_rate": 0.025 if config.word2vec.trainer == "gensim" else 0.05,
            "word2vec.batch_size": word2vec_rows,
            "cnn.loss": "mse" if swapped else "ranking",
            "cnn.hidden": 512 if config.features else 2048,
            "cnn.batch_size": cnn_rows,
            "cnn.learning_rate": CNN_RATE * cnn_gain,
            "model.blocks": 2 if roomy or large or published else 1,
            "model.heads": 1,
            "model.hidden": width,
            "model.dropout": 0.1 if large or (ample and published) else 0.35 if ample else 0.4,
            "table.init": "word2vec" if config.table.vectors or config.table.frozen else "scratch",
            "table.groups": composed,
            "table.inputs": composed,
            "table.content_dropout": 0.1 if composed else 0.0,
            "train.batch_size": train_rows,
            "train.negatives": 3000 if large or roomy else 1024,
            "train.learning_rate": (1e-3 if width > 128 else 3e-3) * train_gain,
            "train.table_learning_rate": 0.5 / width**0.5,
            "train.precision": "bfloat16" if mixed else "float32",
            "rerank.queries": 4096 if large and not hardware.accelerated else 65_536,
        },
    )
    epoch = entries // (config.train.batch_size * config.model.length)
    config = filled(config, {"train.validate_every": min(max(epoch, 100), 2000)})
    _check(config)
    return config


def _check(config: Config) -> None:
    if config.model.width % config.model.heads:
        raise InputError(
            f"--model.width={config.model.width} is not a multiple of "
            f"--model.heads={config.model.heads}"
        )
    for part in "groups", "inputs", "content_dropout":
        if getattr(config.table, part) and (config.table.frozen or config.train.loss == "exact"):
            raise InputError(
                f"--table.{part} goes with neither --table.frozen nor --train.loss=exact"
            )
