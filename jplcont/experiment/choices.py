"""What was chosen for a fit without being asked for, which holds for as long as it is continued."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from jplcont.config import Config, flattened
from jplcont.data.checksum import digest
from jplcont.experiment.plan import PRECISION, fit_settings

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


@dataclass(frozen=True)
class Choices:
    stored: dict[str, Any]  # a part of the workdir's settings, which is changed in place
    playlists: str  # their digest

    def _key(self, kinds: Iterable[str], config: Config) -> str:
        settings = [fit_settings(kind, config) | {PRECISION: None} for kind in kinds]
        shared = config.model.block, bool(config.features), bool(config.table.vectors)
        return digest([self.playlists, settings, shared])

    def sizes(self, asked: Config) -> dict[str, Any]:
        """Those of the fits that were begun with these settings."""
        found: dict[str, Any] = {}
        for kind in SIZES:
            found = self.stored.get("sizes", {}).get(self._key([kind], asked), {}) | found
        return found

    def remember_sizes(self, kinds: Iterable[str], asked: Config, sized: Config) -> None:
        values = flattened(sized)
        for kind in kinds:
            sizes = {name: values[name] for name in SIZES[kind]}
            self.stored.setdefault("sizes", {})[self._key([kind], asked)] = sizes

    def remember_older_split(self, sized: Config) -> None:
        """This fit was begun by a release whose splits kept older copies of playlists."""
        self.stored["older_split"] = self._key(SIZES, sized)

    def forget_older_split(self) -> None:
        self.stored.pop("older_split", None)

    def has_older_split(self, sized: Config) -> bool:
        return self.stored.get("older_split") == self._key(SIZES, sized)
