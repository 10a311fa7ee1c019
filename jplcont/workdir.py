"""The folder that holds a project's stages. docs/architecture.md has the format.

A stage counts once the manifest names it, and the manifest is replaced atomically. So a command
can die at any moment, and what a stage replaces is deleted only after its successor is whole.
"""

import hashlib
import json
import logging
import shutil
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import msgspec
from filelock import FileLock, Timeout

from jplcont import cluster
from jplcont.data.store import write_atomically
from jplcont.data.stored import flush_to_disk
from jplcont.errors import InputError

_log = logging.getLogger(__name__)

VERSION = 2
MODEL = "model"  # the slot of the model that answers
_MANIFEST = "workdir.json"
_OWN_NAMES = (
    *("stages", "fits", "spectrograms", "added_tracks", "report/report.html"),
    *("config.json", "results.json", "table.json"),
)

Summary = dict[str, Any]


class _Entry(TypedDict):
    recipe: str
    folder: str
    summary: Summary
    sizes: NotRequired[dict[str, int]]  # of the files at the top of the folder


class _Manifest(TypedDict):
    settings: dict[str, Any]
    stages: dict[str, _Entry]


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Stage:
    folder: Path
    summary: Summary

    @property
    def identity(self) -> str:
        """New each time the stage is built, so whatever was made from the old one is stale."""
        return self.folder.name


class Workdir:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).absolute()
        self.spectrograms = self.path / "spectrograms"
        self._lock = FileLock(self.path / "workdir.lock")
        self._manifest = self._read()
        self._reported: set[Path] = set()

    @property
    def exists(self) -> bool:
        return (self.path / _MANIFEST).is_file()

    @property
    def settings(self) -> dict[str, Any]:
        return self._manifest["settings"]

    def _read(self) -> dict[str, Any]:
        if not self.exists:
            if self.path.is_file():
                raise InputError(f"--workdir={self.path} is a file, not a folder")
            for name in _OWN_NAMES:
                if (self.path / name).exists():
                    raise InputError(
                        f"--workdir={self.path} is not a jplcont workdir, and its {name} would be "
                        "overwritten; choose another folder"
                    )
            return {"version": VERSION, "settings": {}, "stages": {}}
        try:
            manifest = json.loads((self.path / _MANIFEST).read_bytes())
            newer = manifest["version"] > VERSION
            if not newer:
                msgspec.convert(manifest, _Manifest)
        except (ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
            raise InputError(
                f"{self.path / _MANIFEST} is damaged ({error}); restore it or choose another "
                "--workdir. A model in its `stages` folder still loads from there"
            ) from None
        if newer:
            raise InputError(f"{self.path} was written by a newer jplcont; upgrade to open it")
        return manifest

    def claim(self) -> None:
        """Create the workdir if need be, and keep other commands from changing it."""
        cluster.barrier()
        if cluster.leading() and not self._lock.is_locked:
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire(blocking=False)
            except Timeout:
                raise InputError(f"{self.path} is in use by another command") from None
            if not self.exists:
                self.write_json(_MANIFEST, self._manifest)
        cluster.barrier()
        self._manifest = self._read()

    def close(self) -> None:
        self._lock.release()

    def write_json(self, name: str, value: Any) -> None:
        if cluster.leading():
            write_atomically(self.path / name, json.dumps(value, indent=1) + "\n")

    def _update(self, **changes: Any) -> None:
        cluster.barrier()  # nobody is still reading the previous manifest
        self.write_json(_MANIFEST, self._manifest | changes | {"version": VERSION})
        cluster.barrier()
        self._manifest = self._read()

    def remember(self, settings: dict[str, Any]) -> None:
        self._update(settings=settings)

    def finished(self, slot: str, recipe: Any = None) -> Stage | None:
        """The stage in `slot`, provided that it is whole and was made by `recipe`, if given."""
        entry, folder = self._manifest["stages"].get(slot), self._folder(slot)
        if folder is None or (recipe is not None and entry["recipe"] != digest(recipe)):
            return None
        sizes = _file_sizes(folder)
        for name, size in entry.get("sizes", {}).items():
            if sizes.get(name, -1) < size:
                if folder not in self._reported:
                    _log.warning("%s is missing or cut short: its stage is lost", folder / name)
                self._reported.add(folder)
                return None
        return Stage(folder, entry["summary"])

    def _folder(self, slot: str) -> Path | None:
        entry = self._manifest["stages"].get(slot)
        folder = self.path / "stages" / Path(entry["folder"]).name if entry else None
        return folder if folder and folder.is_dir() else None

    def source(self, stage: Stage, key: str) -> Stage | None:
        """The stage whose identity another's summary has under `key`, if it is still there."""
        identity = stage.summary.get(key) or ""
        source = self.finished(identity.rpartition("-")[0])
        return source if source and source.identity == identity else None

    def model(self, slot: str = MODEL) -> Stage:
        stage = self.finished(slot)
        if stage is None:
            held = "a damaged model" if self._folder(slot) else "no trained model"
            raise InputError(f"{self.path} holds {held}; `run` or `train` makes one")
        return stage

    def build(
        self, slot: str, recipe: Any, fill: Callable[[Path], Summary], *, together: bool = False
    ) -> Stage:
        """Put what `fill` writes into `slot`.

        Only the leading process may write. The others call `fill` too if it is done `together`.
        """
        folder = self.path / "stages" / f"{slot}-{uuid.uuid4().hex[:16]}"
        if cluster.leading():
            _delete_others(folder.parent, slot, self._folder(slot))
            folder.mkdir(parents=True)
        summary = fill(folder) if together or cluster.leading() else {}
        entry = {"recipe": digest(recipe), "folder": folder.name, "summary": summary}
        if cluster.leading():
            flush_to_disk(folder)
            entry["sizes"] = _file_sizes(folder)
        self._update(stages=self._manifest["stages"] | {slot: entry})
        _delete_others(folder.parent, slot, folder)
        stage = self.finished(slot)
        assert stage is not None
        return stage

    def stage(
        self, slot: str, recipe: Any, fill: Callable[[Path], Summary], *, together: bool = False
    ) -> Stage:
        return self.finished(slot, recipe) or self.build(slot, recipe, fill, together=together)

    def fit_folder(self, slot: str, recipe: Any) -> Path:
        """Where a fit keeps its checkpoints and logs. The same recipe finds them again."""
        return self.path / "fits" / f"{slot}-{digest(recipe)}"

    def delete_other_fits(self, slot: str, recipe: Any) -> None:
        _delete_others(self.path / "fits", slot, self.fit_folder(slot, recipe))


def _file_sizes(folder: Path) -> dict[str, int]:
    return {path.name: path.stat().st_size for path in folder.glob("*") if path.is_file()}


def _delete_others(parent: Path, slot: str, kept: Path | None) -> None:
    if cluster.leading():
        for path in parent.glob(f"{slot}-{'[0-9a-f]' * 16}"):
            if path != kept:
                shutil.rmtree(path)
