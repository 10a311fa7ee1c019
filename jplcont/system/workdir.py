"""The folder that holds a project's stages. docs/architecture.md has the format.

A stage counts once the manifest names it, and the manifest is replaced atomically. So a command
can die at any moment, and what a stage replaces is let go only after its successor is whole.
"""

import json
import logging
import shutil
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from jplcont.errors import InputError
from jplcont.system import cluster
from jplcont.system.checksum import digest, file_checksums
from jplcont.system.files import flush_to_disk, write_atomically
from jplcont.system.manifest import (
    FITS,
    MANIFEST,
    MODEL,
    STAGES,
    SUFFIX,
    Entry,
    Manifest,
    Origin,
    Summary,
    empty_manifest,
    identity_of,
    read_manifest,
    slot_of,
)
from jplcont.system.progress import newest_progress
from jplcont.system.retention import thinned

_log = logging.getLogger(__name__)

LOCK = "workdir.lock"
OWN_NAMES = (
    *(STAGES, FITS, "spectrograms", "added_tracks"),
    *("report/report.html", "report/tables.md", "report/tables.csv", "report/tables.tex"),
    *("config.json", "results.json", "table.json"),
)


@dataclass(frozen=True)
class Stage:
    folder: Path
    entry: Entry

    @property
    def summary(self) -> Summary:
        return self.entry["summary"]

    @property
    def identity(self) -> str:
        """It follows from the content, so whatever was made from other content is stale."""
        return identity_of(self.entry)

    @property
    def origin(self) -> Origin:
        return self.entry.get("origin", Origin(sources=[]))


class Workdir:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).absolute()
        self.spectrograms, self.fits = self.path / "spectrograms", self.path / FITS
        self._lock = FileLock(self.path / LOCK)
        self.manifest = self._read()
        self._reported: set[Path] = set()

    @property
    def exists(self) -> bool:
        return (self.path / MANIFEST).is_file()

    @property
    def claimed(self) -> bool:
        return self._lock.is_locked

    @property
    def settings(self) -> dict[str, Any]:
        return self.manifest["settings"]

    def _read(self) -> Manifest:
        if self.exists:
            return read_manifest(self.path)
        if self.path.is_file():
            raise InputError(f"--workdir={self.path} is a file, not a folder")
        for name in OWN_NAMES:
            if (self.path / name).exists():
                raise InputError(
                    f"--workdir={self.path} is not a jplcont workdir, and its {name} would be "
                    "overwritten; choose another folder"
                )
        return empty_manifest()

    def claim(self) -> None:
        """Create the workdir if need be, and keep other commands from changing it."""
        cluster.barrier()
        if cluster.leading() and not self.claimed:
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire(blocking=False)
            except Timeout:
                raise InputError(f"{self.path} is in use by another command") from None
            if not self.exists:
                self.write_json(MANIFEST, self.manifest)
        cluster.barrier()
        self.manifest = self._read()

    def close(self) -> None:
        self._lock.release()

    def write_json(self, name: str, value: Any) -> None:
        if cluster.leading():
            write_atomically(self.path / name, json.dumps(value, indent=1) + "\n")

    def _update(self, **changes: Any) -> None:
        cluster.barrier()  # nobody is still reading the previous manifest
        self.write_json(MANIFEST, dict(self.manifest) | changes)
        cluster.barrier()
        self.manifest = self._read()

    def remember(self, settings: dict[str, Any]) -> None:
        self._update(settings=settings)

    def finished(self, slot: str, cache_key: Any = None) -> Stage | None:
        """The stage in `slot`, provided that it is whole and was made by `cache_key`, if given."""
        entry = self.manifest["stages"].get(slot)
        if entry is None or (cache_key is not None and entry["recipe"] != digest(cache_key)):
            return None
        return self._whole(entry)

    def _folder(self, entry: Entry) -> Path:
        return self.path / STAGES / Path(entry["folder"]).name

    def _whole(self, entry: Entry) -> Stage | None:
        folder = self._folder(entry)
        if not folder.is_dir():
            return None
        sizes = _file_sizes(folder)
        for name, size in entry.get("sizes", {}).items():
            if sizes.get(name, -1) < size:
                if folder not in self._reported:
                    _log.warning("%s is missing or cut short: its stage is lost", folder / name)
                self._reported.add(folder)
                return None
        return Stage(folder, entry)

    def entries(self) -> list[Entry]:
        """Those in use, and then those that were set aside, the latest first."""
        return [*self.manifest["stages"].values(), *reversed(self.manifest["set_aside"])]

    def upstream(self, stage: Stage, key: str) -> Stage | None:
        """The stage whose identity another's summary has under `key`, if it is still there."""
        for entry in self.entries():
            if identity_of(entry) == stage.summary.get(key) and (upstream := self._whole(entry)):
                return upstream
        return None

    def model(self, slot: str = MODEL) -> Stage:
        stage = self.finished(slot)
        if stage is None:
            entry = self.manifest["stages"].get(slot)
            held = "a damaged" if entry and self._folder(entry).is_dir() else "no trained"
            raise InputError(f"{self.path} holds {held} model; `run` or `train` makes one")
        return stage

    def find(
        self, slot: str, cache_keys: Sequence[Any], preferred: Sequence[Any] = ()
    ) -> Stage | None:
        """An undamaged stage that one of these `cache_keys` made, even one that was set aside.

        Among several, one with a `preferred` identity comes first, and then the latest.
        """
        digests = set(map(digest, cache_keys))
        for entry in sorted(self.entries(), key=lambda one: identity_of(one) not in preferred):
            matches = slot_of(entry["folder"]) == slot and entry["recipe"] in digests
            if not (matches and (stage := self._whole(entry))):
                continue
            if "content" not in entry or _content(stage.folder, entry["sizes"]) == entry["content"]:
                return stage
            _log.warning("%s is damaged, and is made again", stage.folder)
        return None

    def build(
        self,
        slot: str,
        cache_key: Any,
        fill: Callable[[Path], Summary],
        *,
        together: bool = False,
        origin: Origin | None = None,
    ) -> Stage:
        """Put what `fill` writes into `slot`.

        Only the leading process may write. The others call `fill` too if it is done `together`.
        Otherwise `fill` must not build a further stage.
        """
        folder = self.path / STAGES / f"{slot}-{uuid.uuid4().hex[:16]}"
        if cluster.leading():
            self._delete_unlisted([slot])
            folder.mkdir(parents=True)
        with nullcontext() if together else cluster.leader_only():
            summary = fill(folder) if together or cluster.leading() else {}
        entry = Entry(recipe=digest(cache_key), folder=folder.name, summary=summary)
        if origin is not None:
            entry["origin"] = origin
        if cluster.leading():
            flush_to_disk(folder)
            entry["sizes"] = _file_sizes(folder)
            entry["content"] = _content(folder, entry["sizes"])
        return self.use(Stage(folder, entry))

    def use(self, stage: Stage) -> Stage:
        """Put a stage in its slot. The one that was there is set aside if it has an origin."""
        slot = slot_of(stage.folder.name)
        earlier = self.manifest["stages"].get(slot)
        if earlier == stage.entry:
            return stage
        aside = [one for one in self.manifest["set_aside"] if one != stage.entry]
        if earlier and "origin" in earlier and self._folder(earlier).is_dir():
            aside.append(earlier)
        # A stage that has just been made again, after damage, needs no copy.
        made = stage.entry["recipe"], stage.identity
        aside = [one for one in aside if (one["recipe"], identity_of(one)) != made]
        self._update(stages=self.manifest["stages"] | {slot: stage.entry}, set_aside=aside)
        self._delete_unlisted([slot])
        used = self.finished(slot)
        assert used is not None
        return used

    def stage(
        self, slot: str, cache_key: Any, fill: Callable[[Path], Summary], *, together: bool = False
    ) -> Stage:
        stored = self.finished(slot, cache_key)
        return stored or self.build(slot, cache_key, fill, together=together)

    def use_fit(self, folder: str, origin: Origin) -> None:
        """Note that this is now the latest fit of its slot."""
        others = {name: one for name, one in self.manifest["fits"].items() if name != folder}
        self._update(fits=others | {folder: origin})

    def thin(self, *, spares: bool = True) -> None:
        """Delete the replaced fits beyond the bound, or without `spares` all unneeded ones."""
        before = after = self.manifest
        if cluster.leading():
            reached = {name: newest_progress(self.fits / name) for name in before["fits"]}
            after = thinned(before, reached, spares=spares)
            for path in self.fits.glob(f"*{SUFFIX}*"):  # a fit's name can go on, as in `.1`
                if path.name in before["fits"].keys() - after["fits"].keys():
                    shutil.rmtree(path)
        self._update(**after)
        self._delete_unlisted({slot_of(entry["folder"]) for entry in before["set_aside"]})

    def _delete_unlisted(self, slots: Iterable[str]) -> None:
        """Only in these slots, since a stage of another may be under way."""
        listed = {entry["folder"] for entry in self.entries()}
        if cluster.leading():
            for path in (self.path / STAGES).glob(f"*{SUFFIX}"):
                if slot_of(path.name) in slots and path.name not in listed:
                    shutil.rmtree(path)


def _file_sizes(folder: Path) -> dict[str, int]:
    return {path.name: path.stat().st_size for path in folder.glob("*") if path.is_file()}


def _content(folder: Path, names: Iterable[str]) -> str:
    return digest(file_checksums(folder, names))
