"""The split stage: what each protocol holds out, and what that depends on."""

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from jplcont.config.settings import Config
from jplcont.data.copies import copies_summary, copies_under, without
from jplcont.data.protocols import Holdout, holdout_after, split_challenge, split_cold
from jplcont.data.ragged import Ragged
from jplcont.data.splits import Split, split_off_validation, split_playlists
from jplcont.pipeline.inputs import Inputs
from jplcont.system.checksum import checksum
from jplcont.system.manifest import Origin, Summary
from jplcont.system.workdir import Stage, Workdir

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Splitter:
    inputs: Inputs
    config: Config
    pool: np.ndarray | None  # the tracks that test the content encoder, if the protocol uses them

    @cached_property
    def known_playlists(self) -> Ragged:
        """All that any fit may learn from, the served one included."""
        playlists = self.inputs.playlists.tracks
        if self.config.split.protocol == "time":
            return playlists.keep(~self.inputs.time_cut.later)
        return playlists

    @cached_property
    def _copies(self) -> np.ndarray:
        return copies_under(self.config, self.known_playlists)

    @property
    def copies(self) -> Summary:
        return copies_summary(self.config, self._copies)

    @property
    def scored_playlists(self) -> Ragged:
        playlists = self.known_playlists
        return playlists if self.config.split.keep_copies else without(playlists, self._copies)

    def stage(self, workdir: Workdir) -> Stage:
        read, slot = self.inputs.summary["digest"], f"{self.config.split.protocol}.split"

        def fill(folder: Path) -> Summary:
            split, holdout = self._parts()
            split.save(folder)
            if holdout:
                holdout.save(folder)
            (folder / "playlists.digest").write_text(read)  # so its identity follows theirs
            summary = {"playlists": read, "older_copies": self.copies}
            if self.config.split.protocol == "time":
                summary["time"] = self.inputs.time_cut.summary
            return summary

        cache_key = [read, self._own_key()]
        if self.copies["left_out"]:
            if workdir.finished(slot, cache_key):
                _log.warning(
                    "The earlier split kept %d older copies of playlists, which leak their "
                    "targets, so training starts on a new one. --split.keep_copies brings back "
                    "that split and its fits.",
                    self.copies["left_out"],
                )
            cache_key.append("without older copies")
        if stored := workdir.find(slot, [cache_key]):
            return workdir.use(stored)
        return workdir.build(slot, cache_key, fill, origin=Origin(sources=[]))

    @cached_property
    def _ordered_pool(self) -> np.ndarray | None:
        if self.pool is not None and self.config.split.protocol == "cold":
            return self.inputs.playlists.catalog.sorted_by_id(self.pool)
        return self.pool

    def _own_key(self) -> Any:
        """The test file is no part of it, so another one trains nothing again."""
        protocol, seed = self.config.split.protocol, self.inputs.config.seed
        if self.config.test:
            return ["own test", seed]
        if protocol == "time":
            return [checksum(self.inputs.time_cut.later), self.inputs.time_cut.summary, seed]
        if protocol == "challenge":
            return seed
        return self._ordered_pool is not None and checksum(self._ordered_pool)

    def _parts(self) -> tuple[Split, Holdout | None]:
        protocol, seed = self.config.split.protocol, self.inputs.config.seed
        lists = self.scored_playlists, len(self.inputs.playlists.catalog)
        pool = self._ordered_pool
        if self.config.test:
            return split_off_validation(*lists, seed), None
        if protocol == "time":
            holdout = holdout_after(self.inputs.playlists.tracks, self.inputs.time_cut.later)
            return split_off_validation(*lists, seed), holdout
        if protocol == "challenge":
            return split_challenge(*lists, seed)
        if protocol == "cold" and pool is not None:
            return split_cold(*lists, pool)
        return split_playlists(*lists, pool), None
