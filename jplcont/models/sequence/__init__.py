"""The sequence models, by the names that `--model.kind` takes."""

from jplcont.config.settings import ModelConfig
from jplcont.errors import InputError
from jplcont.models.sequence.base import SequenceModel
from jplcont.models.sequence.bert4rec import BERT4Rec
from jplcont.models.sequence.sasrec import SASRec

MODELS: dict[str, type[SequenceModel]] = {
    "sasrec": SASRec,
    "bert4rec": BERT4Rec,
}


def model_class(config: ModelConfig) -> type[SequenceModel]:
    if config.kind not in MODELS:
        raise InputError(f"--model.kind={config.kind} is none of {', '.join(MODELS)}")
    return MODELS[config.kind]


def sequence_model(config: ModelConfig, precision: str = "float32") -> SequenceModel:
    return model_class(config)(config, precision)
