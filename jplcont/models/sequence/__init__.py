"""The sequence models, by the names that `--model.kind` takes."""

import re
from importlib.metadata import entry_points

from jplcont.config.settings import Config, ModelConfig, flattened
from jplcont.errors import InputError
from jplcont.models.sequence.base import SequenceModel
from jplcont.models.sequence.bert4rec import BERT4Rec
from jplcont.models.sequence.hstu import HSTU
from jplcont.models.sequence.sasrec import SASRec

MODELS: dict[str, type[SequenceModel]] = {
    "sasrec": SASRec,
    "bert4rec": BERT4Rec,
    "hstu": HSTU,
}
BUILT_IN = frozenset(MODELS)
_ENTRY_POINTS = "jplcont.models"
_OTHER_SYSTEMS = ("reranked", "popularity", "playlist-kNN")  # scores are listed by these names


def register_model(name: str, model: type[SequenceModel]) -> None:
    """Make `model` the sequence model of `--model.kind=name`, in this process."""
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_+-]*", name)):
        raise InputError(f"a model's name has letters, digits, _, + and - only, unlike {name!r}")
    if name in BUILT_IN or name in _OTHER_SYSTEMS:
        raise InputError(f"jplcont has a system named {name!r}; choose another name")
    if not (isinstance(model, type) and issubclass(model, SequenceModel)):
        raise InputError(f"the model {name!r} must be a subclass of jplcont.SequenceModel")
    if getattr(model, "objective", None) not in ("next", "masked"):
        raise InputError(f'the model {name!r} must set its objective to "next" or "masked"')
    if unknown := model.defaults.keys() - flattened(Config()).keys():
        raise InputError(
            f"defaults go by their flags' names, as model.heads, unlike {min(unknown)!r}"
        )
    MODELS[name] = model


def model_class(config: ModelConfig) -> type[SequenceModel]:
    """A name may come from a stored file, so it is only ever looked up and never imported."""
    if config.kind not in MODELS:
        installed = entry_points(group=_ENTRY_POINTS)
        if config.kind not in installed.names:
            raise InputError(
                f"unknown sequence model {config.kind!r}; the known ones are "
                f"{', '.join(sorted({*MODELS, *installed.names}))}. For a model of your own, call "
                "jplcont.register_model first, or install the package that has it"
            )
        entry = installed[config.kind]
        try:
            register_model(config.kind, entry.load())
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"the entry point {entry.name} = {entry.value} fails: {error}"
            ) from error
    return MODELS[config.kind]


def sequence_model(config: ModelConfig, precision: str = "float32") -> SequenceModel:
    return model_class(config)(config, precision)
