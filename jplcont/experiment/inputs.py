"""The user's files, read and checked in memory. Nothing is written before `store`."""

import logging
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from jplcont.config import flattened
from jplcont.data.catalog import Catalog
from jplcont.data.checksum import checksum
from jplcont.data.content import Content, FeatureStore
from jplcont.data.extraction import SKIPPED_LIST, extract
from jplcont.data.features import Features, read_features
from jplcont.data.library import Library, completed, completed_digest
from jplcont.data.playlists import Playlists
from jplcont.data.readers import read_playlists, read_tracks
from jplcont.data.splits import SHORTEST_QUERY, content_sides
from jplcont.data.store import SpectrogramStore
from jplcont.data.stored import load_array, reporting_damage
from jplcont.data.vectors import read_vectors
from jplcont.errors import InputError
from jplcont.experiment.settings import Settings
from jplcont.workdir import Summary, Workdir

_log = logging.getLogger(__name__)
_PROTOCOLS_WITH_CONTENT = ("cut", "paper", "cold")


class Inputs:
    def __init__(self, workdir: Workdir, settings: Settings) -> None:
        self._workdir, self._settings, self.config = workdir, settings, settings.config
        if workdir.path.resolve().is_relative_to(Path(self.config.playlists or "").resolve()):
            raise InputError("--workdir is inside --playlists, and would be read as playlists")
        files = dict(settings.fingerprints)
        vectors = files.pop("table.vectors", None)
        self._read_recipe = [files, vars(self.config.columns)]
        self._library_recipe = [self._read_recipe, self.config.audio]
        self.recipe: list[Any] = self._read_recipe  # of the playlists and their catalogue
        self._audio_recipe: list[Any] = self._library_recipe

        self._features: Features | None = None
        if stored := workdir.finished("inputs", self._read_recipe):
            self._as_read = Playlists.load(stored.folder), stored.summary
        else:
            self._as_read = self._read()
        self.playlists, self.summary = self._as_read[0], dict(self._as_read[1])
        self._library: Library | None = None  # None if the stored spectrograms are to be trusted
        if self.config.audio:
            self._add_audio(Path(self.config.audio))
        # They are stored by place, and the audio folder moves no track unless it respells some.
        respelled = self.summary["digest"] != self._as_read[1]["digest"]
        self._vector_recipe = [self.recipe if respelled else self._read_recipe, vectors]
        self._vector_catalog = (self.playlists if respelled else self._as_read[0]).catalog
        self.vectors = self._given_vectors() if vectors else None
        self.vector_digest: str | None = None  # known once they are stored

    @property
    def has_content(self) -> bool:
        return bool(self.config.audio or self.config.features)

    def _read(self) -> tuple[Playlists, Summary]:
        config = self.config
        assert config.playlists
        details = read_tracks(config.tracks) if config.tracks else None
        self._features = read_features(config.features) if config.features else None
        playlists = read_playlists(config.playlists, vars(config.columns))
        lists, catalog = playlists.tracks, playlists.catalog
        if lists.lengths.max() <= SHORTEST_QUERY:
            raise InputError(
                f"{config.playlists}: no playlist is usable; at least one needs "
                f"{SHORTEST_QUERY + 1} tracks, two to learn from and two to hold out"
            )
        summary = {
            "playlists": len(lists),
            "entries": len(lists.values),
            "tracks": len(catalog),
            "skipped": playlists.skipped,
            "digest": playlists.digest(),
        }
        if details:
            _places(playlists.catalog, details.ids, config.tracks)
            catalog = catalog.merged(details)
        if self._features:
            ids = self._features.ids
            _places(playlists.catalog, ids, config.features)
            catalog, summary["with_features"] = catalog.merged(Catalog.from_ids(ids)), len(ids)
        return replace(playlists, catalog=catalog), summary

    def _given_vectors(self) -> tuple[np.ndarray, np.ndarray]:
        """Each vector's place in the catalogue or -1, and the vectors."""
        path, width = self.config.table.vectors, self.config.model.width
        assert path
        if stored := self._workdir.finished("vectors", self._vector_recipe):
            places = load_array(stored.folder / "places.npy")
            vectors = load_array(stored.folder / "vectors.npy")
        else:
            ids, vectors = read_vectors(path)
            places = _places(self._vector_catalog, ids, path)
        if width not in (None, vectors.shape[1]):
            raise InputError(
                f"{path}: the vectors have width {vectors.shape[1]}, but --model.width is {width}"
            )
        if self.config.table.init == "scratch":
            raise InputError("--table.vectors has no use with --table.init=scratch")
        self.summary["with_vectors"] = int((places >= 0).sum())
        return places, vectors

    def _add_audio(self, folder: Path) -> None:
        """Completes the catalogue from the folder, or from what is stored if that will do."""
        workdir = self._workdir
        stored = workdir.finished("library", self._library_recipe)
        recipe = self._library_recipe + ([stored.summary["files"]] if stored else [])
        decoded = workdir.finished("spectrograms", recipe)
        if self._settings.look_at_audio or not decoded:
            earlier, workers = workdir.finished("library"), self.config.spectrograms.workers
            self._library = Library.scan(
                folder, self.playlists, earlier.folder if earlier else None, workers
            )
            self.playlists, found = self._library.playlists, self._library.summary
        elif stored:
            found = stored.summary
            self.playlists = completed(self.playlists, stored.folder, found)
        else:  # a workdir need not have a library
            self.summary["with_audio"] = decoded.summary["clips"] + decoded.summary["unusable"]
            return
        self.summary["digest"] = completed_digest(self.summary["digest"], found)
        self.recipe = [*self._read_recipe, found["catalog"]]
        self._audio_recipe = [*self._library_recipe, found["files"]]
        self.summary |= found["counts"] | {"skipped": self.summary["skipped"] | found["skipped"]}
        if found.get("silent", {}).get("count"):
            self.summary["without_audio"] = found["silent"]

    def check_for(self, command: str) -> None:
        config, protocol = self.config, self.config.split.protocol
        if command == "spectrograms" and not config.audio:
            raise InputError("spectrograms needs --audio=FOLDER")
        needs = {
            "cnn": command == "cnn",
            f"--table.init={config.table.init}": config.table.swapped,
            f"--split.protocol={protocol}": protocol in _PROTOCOLS_WITH_CONTENT,
        }
        for what, needed in needs.items():
            if needed and not self.has_content:
                raise InputError(f"{what} needs --audio=FOLDER or --features=FILE")
        ids = list(self._library.files) if self._library else self._features and self._features.ids
        if ids and command not in ("prepare", "spectrograms"):
            self.sides(self.playlists.catalog.indices(ids))

    def sides(self, tracks: np.ndarray) -> np.ndarray:
        """The side of the CNN's split that each of these catalogue tracks is on."""
        split, frame = self.config.split, self.playlists.catalog.frame[tracks]
        column = "track_id" if split.group_by == "track" else split.group_by
        if not frame[column].count():
            raise InputError(f"--split.group_by={column}, but no track has one; see --tracks")
        groups = frame.select(pl.coalesce(column, "track_id")).to_series().to_list()
        return content_sides(groups, split, self.config.seed)

    def store(self) -> None:
        def fill_inputs(folder: Path) -> Summary:
            playlists, summary = self._as_read
            playlists.save(folder)
            if self._features:
                FeatureStore.write(folder, *self._features)
            return summary

        def fill_vectors(folder: Path) -> Summary:
            assert self.vectors
            np.save(folder / "places.npy", self.vectors[0])
            np.save(folder / "vectors.npy", self.vectors[1])
            return {"digest": checksum(*self.vectors)[:16]}

        self._workdir.claim()
        self._folder = self._workdir.stage("inputs", self._read_recipe, fill_inputs).folder
        self._features = None
        if self._library:
            earlier = self._workdir.finished("library", self._library_recipe)
            if earlier is None or earlier.summary != self._library.summary:
                self._workdir.build("library", self._library_recipe, self._library.save)
        if self.vectors:
            stored = self._workdir.stage("vectors", self._vector_recipe, fill_vectors)
            self.vector_digest = stored.summary["digest"]
            self.vectors = self._given_vectors()  # memory-mapped from now on
        self._workdir.remember(self._settings.lasting())
        self._workdir.write_json("config.json", flattened(self.config))

    def extract_share(self) -> Summary:
        """Store this machine's share of the spectrograms."""
        folder, options = self._workdir.spectrograms, vars(self.config.spectrograms)
        if self._library and not extract(self._library.files, folder, **options):
            return {"complete": False}
        store, listing = self._spectrograms, str(folder / SKIPPED_LIST)
        if not store.ids:
            raise InputError(f"{self.config.audio}: no audio file is usable; see {listing}")
        if store.skipped:
            _log.warning("%d audio files are unusable; see %s", len(store.skipped), listing)
        counts = {"clips": len(store), "unusable": len(store.skipped)}
        return {"complete": True, "list": listing} | counts

    def extract(self) -> Summary:
        workdir = self._workdir
        return workdir.build(
            "spectrograms", self._audio_recipe, lambda _: self.extract_share()
        ).summary

    @cached_property
    def _spectrograms(self) -> SpectrogramStore:
        return SpectrogramStore(self._workdir.spectrograms)

    @cached_property
    def content(self) -> Content:
        if self.config.features:
            with reporting_damage(self._folder):
                return FeatureStore(self._folder)
        self.extract()
        return self._spectrograms


def _places(catalog: Catalog, ids: list[str], path: str | None) -> np.ndarray:
    places = catalog.indices(ids)
    if not (places >= 0).any():
        raise InputError(
            f"{path}: no id matches a track of the playlists; its ids look like {ids[0]!r}, "
            f"and theirs like {catalog.ids[0]!r}"
        )
    return places
