"""Every setting, as frozen dataclasses. Each field is also a flag: `--section.field`."""

from collections.abc import Iterator, Mapping
from dataclasses import Field, dataclass, field, fields, is_dataclass, replace
from typing import Any, Literal, TypeVar

from jplcont.errors import InputError

Section = TypeVar("Section")

# Stands for "sized to the data and the hardware" until `pipeline/sizing.py` fills it in.
AUTO: Any = None
CNN_RATE = 3e-4  # on one device
WITH_CONTENT = ("cut", "paper", "cold")  # the protocols that test on tracks with content


def setting(default: Any, text: str, low: float | None = None, high: float | None = None) -> Any:
    """A field with its help text and its inclusive bounds."""
    return field(default=default, metadata={"help": text, "low": low, "high": high})


@dataclass(frozen=True)
class Columns:
    playlist: str | None = setting(None, "Column that tells playlists apart, if not obvious.")
    track: str | None = setting(None, "Column of track ids, if not obvious.")
    order: str | None = setting(None, "Column of positions or timestamps, if not obvious.")


@dataclass(frozen=True)
class SpectrogramConfig:
    workers: int = setting(AUTO, "Decoding processes; by default one a core.", 1)
    machines: int = setting(1, "Machines that share the `spectrograms` command.", 1)
    machine: int = setting(0, "Which of those machines this is, from 0.", 0)


@dataclass(frozen=True)
class SplitConfig:
    protocol: Literal["leave_one_out", "cut", "paper", "cold", "challenge", "time"] = setting(
        AUTO,
        "leave_one_out: the last track tests, the one before validates. cut (the default of "
        "`table`): the same, on playlists cut to end on a CNN-test track. paper: cut, but "
        "Word2Vec sees whole playlists, targets included. cold: the CNN-test tracks are in no "
        "training at all. challenge: whole playlists test, in the RecSys 2018 seed groups. "
        "time: plays before --split.time train, and each playlist's last play after it tests.",
    )
    time: str | None = setting(
        None, "time: the date or timestamp of the cut; by default a tenth of the plays follow it."
    )
    time_column: str | None = setting(None, "time: the column of times, if not obvious.")
    group_by: Literal["track", "artist", "album"] = setting(
        "track", "Keep these together in one partition of the CNN's train/validation/test split."
    )
    keep_copies: bool = setting(
        AUTO,
        "Also score on playlists that begin a longer one, as the papers do. That leaks.",
    )
    cnn_test: float = setting(0.135, "Share of tracks with audio that test the CNN.", 0.01, 0.5)
    cnn_validation: float = setting(0.1, "Share that validates the CNN.", 0.01, 0.4)


@dataclass(frozen=True)
class Word2VecConfig:
    trainer: Literal["jax", "gensim"] = setting("jax", "Which skip-gram implementation to use.")
    window: int = setting(5, "Farthest distance between a track and its context.", 1, 100)
    epochs: int = setting(AUTO, "Passes over the playlists.", 1)
    negatives: int = setting(5, "Weight of noise against each context track.", 1, 1000)
    shared_negatives: int = setting(8, "jax: noise tracks drawn for each packed row.", 1, 1024)
    ns_exponent: float = setting(0.75, "Noise is drawn by play count to this power.", -2, 2)
    learning_rate: float = setting(AUTO, "Adagrad's rate for jax, SGD's for gensim.", 1e-9)
    batch_size: int = setting(AUTO, "jax: packed rows in a step.", 1)


@dataclass(frozen=True)
class CnnConfig:
    encoder: str | None = setting(None, "The content encoder; by default cnn, or features.")
    dilated: bool = setting(False, "Dilate the last two convolutions (as dilated_cnn implies).")
    loss: Literal["ranking", "mse"] = setting(
        AUTO,
        "mse is the paper's, and that of --table.init=cnn; ranking adds a softmax over tracks.",
    )
    hidden: int = setting(AUTO, "Size of the two dense layers.", 1, 1 << 15)
    crop_frames: int = setting(431, "Train on random crops this long; 1292 is 30 s.", 1, 1292)
    batch_size: int = setting(AUTO, "Tracks in a step.", 1)
    epochs: int = setting(40, "Most passes over the training tracks.", 1)
    patience: int = setting(5, "Stop after this many validations without a gain.", 1)
    learning_rate: float = setting(AUTO, "Adam's rate.", 1e-9)
    dropout: float = setting(0.1, "Dropout before the dense layers.", 0, 0.95)


@dataclass(frozen=True)
class ModelConfig:
    kind: str = setting("sasrec", "The sequence model: sasrec, bert4rec, hstu or a registered one.")
    width: int = setting(AUTO, "Size of track vectors and of the transformer.", 2, 8192)
    block: Literal["pre_norm", "reference"] = setting(
        "pre_norm", "pre_norm attends by recency; reference is the published block of each kind."
    )
    blocks: int = setting(AUTO, "Transformer blocks.", 1, 64)
    heads: int = setting(AUTO, "Attention heads; 2 for BERT4Rec, and otherwise 1.", 1)
    hidden: int = setting(AUTO, "Feed-forward size; the width for SASRec, 256 for BERT4Rec.", 1)
    length: int = setting(50, "Tracks that the model sees at once.", 2, 4096)
    dropout: float = setting(AUTO, "Dropout rate; higher for small data.", 0, 0.95)
    mask_share: float = setting(0.2, "BERT4Rec: share of positions that are masked.", 0.01, 0.9)


@dataclass(frozen=True)
class TableConfig:
    init: Literal["scratch", "word2vec", "cnn", "dilated_cnn"] = setting(
        AUTO,
        "Where track vectors start: scratch, or word2vec if they are given or frozen. cnn and "
        "dilated_cnn are word2vec with the CNN's predictions for its test tracks.",
    )
    frozen: bool = setting(False, "Leave the track vectors as they start.")
    vectors: str | None = setting(None, "Your own vectors (word2vec text or binary, or npz).")
    norm: float = setting(0.5, "Length that pretrained vectors are scaled to.", 1e-6)
    groups: bool = setting(AUTO, "Add a learnt vector for its artist and album to each track's.")
    inputs: bool = setting(AUTO, "Add a second learnt vector to a track's where it is an input.")
    content_dropout: float = setting(
        AUTO, "Share of tracks known by content alone in a step; 0 leaves content out.", 0, 0.9
    )

    @property
    def swapped(self) -> bool:
        """Whether the CNN's predictions take the place of its test tracks' first rows."""
        return self.init in ("cnn", "dilated_cnn")


@dataclass(frozen=True)
class TrainConfig:
    loss: Literal["sampled", "exact"] = setting(
        "sampled", "Sampled softmax with row-sparse Adagrad, or exact softmax with dense Adam."
    )
    batch_size: int = setting(AUTO, "Packed rows of --model.length tracks in a step.", 1)
    negatives: int = setting(AUTO, "Negatives that a whole step shares.", 1, 1 << 17)
    popular_share: float = setting(0.5, "Share of negatives drawn by popularity.", 0, 1)
    mask_seen: bool = setting(True, "A playlist's earlier tracks are no negatives for it.")
    cooldown: float = setting(0.4, "Last share of training, in which the rates fall to 0.", 0, 0.9)
    learning_rate: float = setting(AUTO, "Adam's rate.", 1e-9)
    table_learning_rate: float = setting(AUTO, "Row-sparse Adagrad's rate.", 1e-9)
    damping: float = setting(4.0, "Adagrad acts as if each row had had this many targets.", 1e-6)
    epochs: int = setting(200, "Most passes over the playlists.", 1)
    patience: int = setting(5, "Stop after this many validations without a gain.", 1)
    validate_every: int = setting(AUTO, "Steps between validations; about an epoch.", 1)
    steps: int | None = setting(None, "Train the recommender for exactly this many steps.", 1)
    max_minutes: float | None = setting(None, "Time limit on all the fitting of a command.", 1e-3)
    precision: Literal["float32", "bfloat16"] = setting(
        AUTO, "Operands of training's matrix products; they are summed in float32."
    )
    served: bool = setting(True, "Answer with a model that also learnt the held-out tracks.")
    profile: bool = setting(False, "Save a profiler trace of ten steps of each fit.")


@dataclass(frozen=True)
class RerankConfig:
    enabled: bool = setting(True, "Rerank candidates from several sources with a small ranker.")
    queries: int = setting(
        AUTO, "Most validation playlists for the ranker; it draws 3 times as many positions.", 1
    )


@dataclass(frozen=True)
class EvalConfig:
    queries: int | None = setting(None, "Test on a sample of this many playlists, not all.", 1)
    validation_queries: int = setting(4096, "Playlists in the fixed validation sample.", 1)
    protocols: str | None = setting(None, "table: protocols to put side by side, with commas.")
    seeds: int = setting(1, "table: fits to average in each cell, from --seed upward.", 1, 100)


@dataclass(frozen=True)
class ReportConfig:
    enabled: bool = setting(True, "Have `run` and `table` write a report.")
    widths: str | None = setting(None, "Also map Word2Vec at these widths, as in 40,50,100,400.")

    @property
    def width_list(self) -> list[int]:
        parts = (self.widths or "").replace(",", " ").split()
        if not all(part.isdecimal() and 2 <= int(part) <= 8192 for part in parts):
            raise InputError(f"--report.widths={self.widths} must be numbers from 2 to 8192")
        return list(dict.fromkeys(map(int, parts)))


@dataclass(frozen=True)
class ClusterConfig:
    join: bool = setting(False, "Join the other processes of a Slurm job or TPU pod.")
    coordinator: str | None = setting(None, "HOST:PORT of process 0, to join by hand.")
    processes: int | None = setting(None, "With a coordinator: how many processes.", 1)
    process: int | None = setting(None, "With a coordinator: which this is, from 0.", 0)


@dataclass(frozen=True)
class Config:
    playlists: str | None = setting(None, "A playlist file, or a folder or zip of them.")
    test: str | None = setting(None, "Your own test playlists, in any form that --playlists takes.")
    tracks: str | None = setting(None, "A table of track_id with title, artist, album or path.")
    audio: str | None = setting(None, "A folder of audio files.")
    features: str | None = setting(None, "Content vectors (npz or table), in place of audio.")
    seed: int = setting(0, "Seed of every random choice.", 0, 2**31 - 1)
    columns: Columns = Columns()
    spectrograms: SpectrogramConfig = SpectrogramConfig()
    split: SplitConfig = SplitConfig()
    word2vec: Word2VecConfig = Word2VecConfig()
    cnn: CnnConfig = CnnConfig()
    model: ModelConfig = ModelConfig()
    table: TableConfig = TableConfig()
    train: TrainConfig = TrainConfig()
    rerank: RerankConfig = RerankConfig()
    eval: EvalConfig = EvalConfig()
    report: ReportConfig = ReportConfig()
    cluster: ClusterConfig = ClusterConfig()


# What the settings that format version 1 lacks amount to there: the published models, alone.
PLAIN: dict[str, Any] = {
    "cnn.loss": "mse",
    "cnn.hidden": 2048,
    "model.block": "reference",
    "table.groups": False,
    "table.inputs": False,
    "table.content_dropout": 0.0,
    "train.mask_seen": False,
    "train.cooldown": 0.0,
    "train.damping": 0.1,
    "train.served": False,
    "rerank.enabled": False,
}
# With their protocol too, which is that of every model stored without this setting.
PUBLISHED: dict[str, Any] = PLAIN | {"split.keep_copies": True}


def leaves(section: Any, prefix: str = "") -> Iterator[tuple[str, Field[Any], Any]]:
    """The dotted name, field and value of every setting."""
    for one in fields(section):
        value = getattr(section, one.name)
        if is_dataclass(value):
            yield from leaves(value, f"{prefix}{one.name}.")
        else:
            yield prefix + one.name, one, value


def flattened(section: Any) -> dict[str, Any]:
    return {name: value for name, _, value in leaves(section)}


def overridden(section: Section, values: Mapping[str, Any]) -> Section:
    """A copy with the settings of these dotted names replaced.

    >>> overridden(Config(), {"model.width": 8}).model.width
    8
    """
    result: Any = section
    for name, value in values.items():
        head, _, rest = name.partition(".")
        changed = overridden(getattr(result, head), {rest: value}) if rest else value
        result = replace(result, **{head: changed})
    return result


def filled(config: Config, values: Mapping[str, Any]) -> Config:
    """A copy in which these values stand for the settings that are still automatic."""
    current = flattened(config)
    return overridden(config, {name: values[name] for name in values if current[name] is None})
