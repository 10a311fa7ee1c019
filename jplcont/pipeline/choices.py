"""What was chosen for a fit without being asked for, which holds for as long as it is continued."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from jplcont.config.settings import CNN_RATE, Config, filled, flattened
from jplcont.pipeline.plan import PRECISION, fit_settings
from jplcont.system.checksum import digest

# The settings that follow the hardware, by the kind of fit. The others follow from these.
SIZES = {
    "train": (
        "model.width",
        "model.blocks",
        "train.batch_size",
        "train.negatives",
        "rerank.queries",
    ),
    "cnn": ("model.width", "cnn.batch_size"),
    "word2vec": ("model.width", "word2vec.batch_size"),
}
_RATES = {"train": "train.learning_rate", "cnn": "cnn.learning_rate"}  # these follow the batch


@dataclass(frozen=True)
class Choices:
    stored: dict[str, Any]  # a part of the workdir's settings, which is changed in place
    playlists: str  # their digest

    def _key(self, kind: str, config: Config) -> str:
        config = filled(config, {"cnn.learning_rate": CNN_RATE})  # as in the keys of release 0.5
        settings = fit_settings(kind, config) | {PRECISION: None}
        shared = config.model.block, bool(config.features), bool(config.table.vectors)
        return digest([self.playlists, settings, shared])

    def is_same_fit(self, one: Config, other: Config) -> bool:
        return self._key("train", one) == self._key("train", other)

    def sizes(self, asked: Config, width: int | None = None) -> dict[str, Any]:
        """Those of the fits begun with these settings, and with any given vectors of `width`."""
        found: dict[str, Any] = {}
        for kind in SIZES:
            sizes = self.stored.get("sizes", {}).get(self._key(kind, asked), {})
            if width in (None, sizes.get("model.width")):  # at another width it is a new fit
                found = sizes | found
        return found

    def remember_sizes(self, kinds: Iterable[str], asked: Config, sized: Config) -> None:
        values, given = flattened(sized), flattened(asked)
        for kind in kinds:
            names = SIZES[kind]
            if kind in _RATES and given[_RATES[kind]] is None:
                names += (_RATES[kind],)
            sizes = self.stored.setdefault("sizes", {}).setdefault(self._key(kind, asked), {})
            sizes |= {name: values[name] for name in names}

    def remember_older_split(self, kinds: Iterable[str], sized: Config) -> None:
        """These fits were begun by a release whose splits kept older copies of playlists."""
        keys = {*self.stored.get("older_split", []), *(self._key(kind, sized) for kind in kinds)}
        self.stored["older_split"] = sorted(keys)

    def forget_older_split(self) -> None:
        self.stored.pop("older_split", None)

    def has_older_split(self, kinds: Iterable[str], sized: Config) -> bool:
        """Whether these `kinds` of fit all have the settings that they had in that release."""
        older = self.stored.get("older_split")
        return older is not None and all(self._key(kind, sized) in older for kind in kinds)
