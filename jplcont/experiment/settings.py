"""Which settings a command takes from its flags, and which from earlier commands."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from jplcont.config import PLAIN, Config, flattened
from jplcont.data.stored import reporting_damage
from jplcont.errors import InputError
from jplcont.presets import PRESETS, configured
from jplcont.workdir import Workdir, digest

_FILES = ("playlists", "tracks", "features", "table.vectors")
_INPUTS = ("playlists", "tracks", "audio", "features", "columns.")
_FOR_ONE_COMMAND = (
    "train.steps",
    "train.max_minutes",
    "train.profile",
    "eval.queries",
    "eval.protocols",
    "eval.seeds",
    "report.",
    "spectrograms.",
    "cluster.",
)
_DEFAULTS = 2  # counts the times that the default model has changed
_RESIZED = ("model.", "train.", "cnn.batch_size")


@dataclass(frozen=True)
class Settings:
    preset: str
    overrides: dict[str, Any]
    fingerprints: dict[str, str]  # of the input files, when they were last looked at
    look_at_audio: bool  # or else trust spectrograms that are already stored

    @classmethod
    def of(
        cls, command: str, preset: str | None, given: Mapping[str, Any], saved: Mapping[str, Any]
    ) -> Self:
        """A single stage continues from the `saved` settings; `run` and `table` keep only inputs.

        New playlists start a new set of inputs, and a preset a new set of everything else.
        """
        afresh = command in ("run", "table") or preset is not None
        overrides = {
            name: value
            for name, value in saved.get("overrides", {}).items()
            if not ("playlists" in given if name.startswith(_INPUTS) else afresh)
        }
        for name, rival in ("audio", "features"), ("features", "audio"):
            if name in given:
                overrides.pop(rival, None)
        overrides |= given
        if "playlists" not in overrides:
            raise InputError(f"{command} needs --playlists=PATH, or a workdir that has playlists")
        if "audio" in overrides and "features" in overrides:
            raise InputError("give either --audio or --features, not both")

        rereads = command in ("run", "table", "prepare")
        fingerprints = {}
        for name in overrides.keys() & {*_FILES, "audio"}:
            path = _absolute(overrides[name])
            if name in given and not path.exists():
                raise InputError(f"--{name}={overrides[name]}: no such file or folder")
            overrides[name] = str(path)
            if name in _FILES:
                current = name in given or (rereads and path.exists())
                fingerprints[name] = _fingerprint(path) if current else saved["fingerprints"][name]
        audio_is_there = "audio" in overrides and Path(overrides["audio"]).exists()
        look = "audio" in given or (audio_is_there and (rereads or command == "spectrograms"))
        preset = preset or ("default" if afresh else saved.get("preset", "default"))
        return cls(preset, overrides, fingerprints, look)

    @property
    def config(self) -> Config:
        return configured(self.preset, self.overrides)

    def lasting(self) -> dict[str, Any]:
        """What later commands may continue from."""
        kept = {n: v for n, v in self.overrides.items() if not n.startswith(_FOR_ONE_COMMAND)}
        return {
            "preset": self.preset,
            "overrides": kept,
            "fingerprints": self.fingerprints,
            "defaults": _DEFAULTS,
        }


def saved_settings(workdir: Workdir) -> dict[str, Any]:
    """Fits begun under the first defaults have those written out, so that they can be continued."""
    saved, last = workdir.settings, workdir.path / "config.json"
    if "defaults" in saved or not ((workdir.path / "fits").is_dir() and last.is_file()):
        return saved
    with reporting_damage(last):
        sizes = json.loads(last.read_bytes())
    kept = {
        name: value
        for name, value in sizes.items()
        if name.startswith(_RESIZED) and value is not None and not name.startswith(_FOR_ONE_COMMAND)
        if name
        not in ("model.heads", "model.hidden", "train.validate_every")  # these follow others
    }
    return saved | {"overrides": PLAIN | kept | saved["overrides"]}


def check_trained_with(trained: Config, preset: str | None, given: Mapping[str, Any]) -> None:
    """Refuse to present a stored model under the flags of another."""
    actual = flattened(trained)
    for name, value in {**PRESETS[preset or "default"], **given}.items():
        if name in (*_FILES, "audio"):
            value = str(_absolute(value))
        if actual[name] != value and not name.startswith(_FOR_ONE_COMMAND):
            raise InputError(
                f"the model was trained with --{name}={actual[name]}, not {value}; "
                "`run` or `train` makes a new one"
            )


def _absolute(path: str) -> Path:
    return Path(path).expanduser().absolute()


def _fingerprint(path: Path) -> str:
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    states = ((str(file), file.stat()) for file in files if file.is_file())
    # The change time catches an edit that keeps the size and restores the modification time.
    return digest([(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in states])
