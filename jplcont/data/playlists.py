"""Playlists as catalogue indices, and how they are stored."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from jplcont.data.catalog import Catalog
from jplcont.data.ragged import Ragged
from jplcont.system.checksum import checksum
from jplcont.system.files import reporting_damage
from jplcont.system.versions import check_version

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Playlists:
    tracks: Ragged  # indices into the catalogue
    catalog: Catalog
    names: list[str | None]  # one title a playlist
    skipped: dict[str, int] = field(default_factory=dict)  # reason -> count
    folders: dict[int, str] = field(default_factory=dict)  # that M3U files lie in, by playlist
    times: np.ndarray | None = None  # of each entry in seconds, if they were asked for; not stored
    keys: list[str | None] | None = None  # the ids in their files; empty if release 0.4 stored them

    def __len__(self) -> int:
        return len(self.tracks)

    def ids(self) -> list[str]:
        """The files' own, if those tell all the playlists apart, and otherwise their numbers."""
        own = set(self.keys or []) - {None}
        return list(
            map(str, self.keys if self.keys and len(own) == len(self) else range(len(self)))
        )

    def to_lists(self) -> list[list[str]]:
        return self.catalog.id_lists(self.tracks)

    def digest(self) -> str:
        """Of the content, so that a file saved again, or a corrected title, retrains nothing."""
        ids = "\0".join(self.catalog.ids).encode()
        return checksum(self.tracks.values, self.tracks.offsets, ids)[:16]

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.tracks.save(folder / "tracks")
        self.catalog.save(folder / "catalog.parquet")
        summary = {"version": FORMAT_VERSION, "skipped": self.skipped, "names": self.names}
        summary["folders"] = list(self.folders.items())
        summary["keys"] = self.keys
        (folder / "playlists.json").write_text(json.dumps(summary))

    @classmethod
    def load(cls, folder: Path) -> Self:
        with reporting_damage(folder):
            summary = json.loads((folder / "playlists.json").read_text())
            check_version(summary["version"], FORMAT_VERSION, folder)
            tracks, catalog = Ragged.load(folder / "tracks"), folder / "catalog.parquet"
            folders = dict(summary.get("folders", []))
            return cls(
                tracks,
                Catalog.load(catalog),
                summary["names"],
                summary["skipped"],
                folders,
                keys=summary.get("keys", []),
            )
