"""What a fit depends on."""

from dataclasses import dataclass
from typing import Any

from jplcont.config.settings import PLAIN, Config, flattened

# The settings that matter to each kind of fit, which is named after its command.
_SETTINGS = {
    "word2vec": ("word2vec.",),
    "cnn": ("cnn.", "eval.validation_queries"),
    "train": ("model.", "table.", "train.", "eval.validation_queries"),
    "served": (),  # its scored fit's identity covers them
}
PRECISION = "train.precision"
_SHARED = ("seed", "model.width", PRECISION)
_NO_EFFECT = ("train.max_minutes", "train.served", "train.profile", "table.vectors")
_IN_THE_SLOT = ("cnn.dilated", "cnn.encoder")  # each encoder has a slot of its own
# These decide only where a fit stops, so its checkpoints stay good when they change.
_STOPS = (".epochs", ".steps", ".patience")


def fit_settings(kind: str, config: Config, *, stops: bool = False) -> dict[str, Any]:
    """Those that decide every step of this kind of fit, or else those that decide its `stops`."""
    return {
        name: value
        for name, value in flattened(config).items()
        if name.startswith(_SETTINGS[kind] + _SHARED)
        if name not in _NO_EFFECT + _IN_THE_SLOT and name.endswith(_STOPS) == stops
        if (name, value) not in PLAIN.items()  # so the fits of format version 1 stay current
    }


@dataclass(frozen=True)
class Plan:
    kind: str
    name: str  # for the user
    slot: str
    config: Config
    upstream: list[Any]  # identities of what it learns from
    labels: Any = None  # what else its output depends on; a change here needs no training
    fit_slot: str = ""  # where its checkpoints are, if not under `slot`

    def checkpoint_key(self, precision: str) -> list[Any]:
        """What decides every step."""
        return [fit_settings(self.kind, self.config) | {PRECISION: precision}, self.upstream]

    def cache_key(self, precision: str) -> list[Any]:
        stops = fit_settings(self.kind, self.config, stops=True)
        return [self.checkpoint_key(precision), stops, self.labels]
