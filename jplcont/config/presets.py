"""Named sets of settings."""

from collections.abc import Mapping
from typing import Any

from jplcont.config.settings import PUBLISHED, Config, overridden

_PAPERS = PUBLISHED | {
    "model.blocks": 2,
    "model.dropout": 0.1,
    "train.negatives": 3000,
    "train.learning_rate": 1e-3,
}
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    # The paper's sizes: meant for an accelerator.
    "paper": _PAPERS
    | {
        "word2vec.trainer": "gensim",
        "cnn.crop_frames": 1292,
        "model.width": 400,
        "table.init": "word2vec",
    },
    # Klenitskiy and Vasilev's, for Amazon Beauty, where 16 rows hold about 128 playlists.
    "reference": _PAPERS
    | {
        "model.width": 64,
        "train.loss": "exact",
        "train.batch_size": 16,
        "eval.validation_queries": 10_000,
    },
}
# The reference runs stopped each of their models by its own rule.
_BY_KIND: dict[tuple[str, str], dict[str, Any]] = {
    ("reference", "sasrec"): {"train.epochs": 100, "train.patience": 10},
    ("reference", "bert4rec"): {
        "train.epochs": 200,
        "train.patience": 20,
        "train.table_learning_rate": 0.02,
    },
}


def configured(preset: str, overrides: Mapping[str, Any]) -> Config:
    by_kind = _BY_KIND.get((preset, overrides.get("model.kind", Config.model.kind)), {})
    return overridden(Config(), {**PRESETS[preset], **by_kind, **overrides})
