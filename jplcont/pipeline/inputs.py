"""The user's files, read and checked in memory. Nothing is written before `store`."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from jplcont.config.settings import WITH_CONTENT, flattened
from jplcont.data.audio.extraction import SKIPPED_LIST, extract
from jplcont.data.audio.library import Library, completed, completed_digest
from jplcont.data.audio.store import SpectrogramStore
from jplcont.data.content import Content, FeatureStore
from jplcont.data.formats import read_playlists, read_times
from jplcont.data.formats.vectors.reading import read_vectors
from jplcont.data.playlists import Playlists
from jplcont.data.protocols import holdout_after
from jplcont.data.splits import content_partitions
from jplcont.errors import InputError
from jplcont.pipeline.choices import Choices
from jplcont.pipeline.own_test import own_test
from jplcont.pipeline.reading import places_in, read_inputs, say_if_changed
from jplcont.pipeline.remembered import Settings, is_there
from jplcont.pipeline.time_cut import TimeCut, time_cut
from jplcont.system.checksum import checksum
from jplcont.system.files import load_array, reporting_damage
from jplcont.system.manifest import Summary
from jplcont.system.workdir import Workdir

_log = logging.getLogger(__name__)


class Inputs:
    def __init__(self, workdir: Workdir, settings: Settings) -> None:
        self._workdir, self.settings, self.config = workdir, settings, settings.config
        for name, path in ("playlists", self.config.playlists), ("test", self.config.test):
            if path and workdir.path.resolve().is_relative_to(Path(path).resolve()):
                raise InputError(f"--workdir is inside --{name}, and would be read as playlists")
        self._as_read = read_inputs(workdir, settings)
        vectors = settings.fingerprints.get("table.vectors")
        self._read_key = [self._as_read.files, vars(self.config.columns)]
        self._library_key = [self._read_key, self.config.audio]
        self.cache_key: list[Any] = self._read_key  # of the playlists and their catalogue
        self._audio_key: list[Any] = self._library_key

        self.playlists, self.summary = self._as_read.playlists, dict(self._as_read.summary)
        self.choices = Choices(settings.choices, self.summary["digest"])
        self._library: Library | None = None  # None if the stored spectrograms are to be trusted
        if self.config.audio:
            self._add_audio(Path(self.config.audio))
        # They are stored by place, and the audio folder moves no track unless it respells some.
        respelled = self.summary["digest"] != self._as_read.summary["digest"]
        self._vector_key = [self.cache_key if respelled else self._read_key, vectors]
        self._vector_catalog = (self.playlists if respelled else self._as_read.playlists).catalog
        self.vectors = self._given_vectors() if vectors else None
        self.vector_digest: str | None = None  # known once they are stored
        self._test_key = [settings.fingerprints.get("test"), vars(self.config.columns)]
        self._times_key = [
            settings.fingerprints["playlists"],
            self._read_key,
            self.config.split.time_column,
        ]

    @property
    def has_content(self) -> bool:
        return bool(self.config.audio or self.config.features)

    @cached_property
    def _test(self) -> Playlists:
        assert self.config.test
        if (stored := self._workdir.finished("test")) and stored.summary["read"] == self._test_key:
            return Playlists.load(stored.folder)
        if not is_there(self.config.test):
            raise _gone("test", self.config.test)
        say_if_changed("test", self._workdir, self.settings)
        return read_playlists(self.config.test, vars(self.config.columns))

    @cached_property
    def _times(self) -> np.ndarray:
        """Of each entry, in seconds. Only the time protocol needs them, so only it reads them."""
        path, config = self.config.playlists, self.config
        assert path
        if stored := self._workdir.finished("times", self._times_key):
            return load_array(stored.folder / "times.npy")
        if not is_there(path):
            raise InputError(f"--playlists={path} is gone, and its times are needed; bring it back")
        return read_times(path, vars(config.columns), config.split.time_column)

    @cached_property
    def time_cut(self) -> TimeCut:
        return time_cut(self._times, self.config.split.time)

    def _given_vectors(self) -> tuple[np.ndarray, np.ndarray]:
        """Each vector's place in the catalogue or -1, and the vectors."""
        path, width = self.config.table.vectors, self.config.model.width
        assert path
        if stored := self._workdir.finished("vectors", self._vector_key):
            places = load_array(stored.folder / "places.npy")
            vectors = load_array(stored.folder / "vectors.npy")
        else:
            if not is_there(path):
                raise _gone("table.vectors", path)
            ids, vectors = read_vectors(path)
            places = places_in(self._vector_catalog, ids, path)
            say_if_changed("table.vectors", self._workdir, self.settings)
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
        stored = workdir.finished("library", self._library_key)
        cache_key = self._library_key + ([stored.summary["files"]] if stored else [])
        decoded = workdir.finished("spectrograms", cache_key)
        if not (self.settings.look_at_audio or decoded) and workdir.finished("spectrograms"):
            raise _gone("audio", folder)
        if self.settings.look_at_audio or not decoded:
            earlier, workers = workdir.finished("library"), self.config.spectrograms.workers
            self._library = Library.scan(
                folder, self.playlists, earlier.folder if earlier else None, workers
            )
            self.playlists, found = self._library.playlists, self._library.summary
            if stored and stored.summary["files"] != found["files"]:
                _log.info("--audio=%s has changed, and was read again.", folder)
        elif stored:
            found = stored.summary
            self.playlists = completed(self.playlists, stored.folder, found)
        else:  # a workdir need not have a library
            self.summary["with_audio"] = decoded.summary["clips"] + decoded.summary["unusable"]
            return
        self.summary["digest"] = completed_digest(self.summary["digest"], found)
        self.cache_key = [*self._read_key, found["catalog"]]
        self._audio_key = [*self._library_key, found["files"]]
        self.summary |= found["counts"] | {"skipped": self.summary["skipped"] | found["skipped"]}
        if found.get("silent", {}).get("count"):
            self.summary["without_audio"] = found["silent"]

    def check_for(self, command: str) -> None:
        config = self.config
        if command != "table":  # which has protocols of its own
            self.check_protocols([config.split.protocol or "leave_one_out"])
        if command == "spectrograms" and not config.audio:
            raise InputError("spectrograms needs --audio=FOLDER")
        needs = {
            "cnn": command == "cnn",
            f"--table.init={config.table.init}": config.table.swapped,
        }
        for what, needed in needs.items():
            if needed and not self.has_content:
                raise InputError(f"{what} needs --audio=FOLDER or --features=FILE")
        features = self._as_read.features
        ids = list(self._library.files) if self._library else features and features.ids
        if ids and command not in ("prepare", "spectrograms"):
            self.partitions(self.playlists.catalog.indices(ids))

    def check_protocols(self, protocols: Sequence[str]) -> None:
        config = self.config
        for protocol in protocols:
            if protocol in WITH_CONTENT and not self.has_content:
                raise InputError(
                    f"--split.protocol={protocol} needs --audio=FOLDER or --features=FILE"
                )
            if config.test and protocol not in ("leave_one_out", "challenge"):
                raise InputError(
                    f"--split.protocol={protocol} makes its own test, and does not go with --test; "
                    "give --playlists again to start without it"
                )
        if "time" in protocols:
            holdout_after(self.playlists.tracks, self.time_cut.later)
        if config.test:
            if Path(config.test).resolve().is_relative_to(Path(config.playlists or "").resolve()):
                raise InputError("--test is a part of --playlists, and would be trained on")
            own_test(self._test, self.playlists, config)

    def partitions(self, tracks: np.ndarray) -> np.ndarray:
        """The partition of the CNN's split that each of these catalogue tracks is in."""
        split, frame = self.config.split, self.playlists.catalog.frame[tracks]
        column = "track_id" if split.group_by == "track" else split.group_by
        if not frame[column].count():
            raise InputError(f"--split.group_by={column}, but no track has one; see --tracks")
        groups = frame.select(pl.coalesce(column, "track_id")).to_series().to_list()
        return content_partitions(groups, split, self.config.seed)

    def store(self) -> None:
        def fill_inputs(folder: Path) -> Summary:
            self._as_read.playlists.save(folder)
            if self._as_read.features:
                FeatureStore.write(folder, *self._as_read.features)
            return self._as_read.summary

        def fill_vectors(folder: Path) -> Summary:
            assert self.vectors
            np.save(folder / "places.npy", self.vectors[0])
            np.save(folder / "vectors.npy", self.vectors[1])
            return {"digest": checksum(*self.vectors)[:16]}

        # No fit depends on these, so a model's own settings may not have their latest values.
        keep_copies = bool(self.config.split.keep_copies)
        test: Summary = {
            "read": self._test_key,
            "path": self.config.test,
            "keep_copies": keep_copies,
        }

        def fill_test(folder: Path) -> Summary:
            self._test.save(folder)
            return test | {"skipped": self._test.skipped}

        def fill_times(folder: Path) -> Summary:
            np.save(folder / "times.npy", self._times)
            return {}

        self._workdir.claim()
        self._folder = self._workdir.stage("inputs", self._read_key, fill_inputs).folder
        self._as_read = replace(self._as_read, features=None)
        if self._library:
            earlier = self._workdir.finished("library", self._library_key)
            if earlier is None or earlier.summary != self._library.summary:
                self._workdir.build("library", self._library_key, self._library.save)
        if self.vectors:
            stored = self._workdir.stage("vectors", self._vector_key, fill_vectors)
            self.vector_digest = stored.summary["digest"]
            self.vectors = self._given_vectors()  # memory-mapped from now on
        if self.config.test:
            self._workdir.stage("test", test, fill_test)
        if "_times" in vars(self):  # they were read
            self._workdir.stage("times", self._times_key, fill_times)
        self._workdir.remember(
            self.settings.lasting() | {"first_fingerprints": self._as_read.files}
        )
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
            "spectrograms", self._audio_key, lambda _: self.extract_share()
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


def _gone(name: str, path: str | Path) -> InputError:
    return InputError(
        f"--{name}={path} is gone, and is needed because another input has changed; bring it "
        f"back, or go without it by giving `run` --playlists and the other inputs"
    )
