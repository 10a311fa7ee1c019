"""Which settings a command takes from its flags, and which from earlier commands."""

import os
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from jplcont.config.presets import PRESETS, configured
from jplcont.config.settings import PLAIN, Config, flattened
from jplcont.data.audio.files import is_audio_name
from jplcont.errors import InputError, check_not_url
from jplcont.system.checksum import digest

_FILES = ("playlists", "test", "tracks", "features", "table.vectors")
PATHS = (*_FILES, "audio")
INPUTS = ("playlists", "test", "tracks", "audio", "features", "columns.")
_FOR_ONE_MACHINE = ("spectrograms.", "cluster.")
FOR_ONE_COMMAND = (
    "train.steps",
    "train.max_minutes",
    "train.profile",
    "eval.queries",
    "eval.protocols",
    "eval.seeds",
    "report.",
    *_FOR_ONE_MACHINE,
)
_READING = ("run", "table", "prepare", "word2vec", "cnn", "train")  # these look at the files again
TABLE_KINDS = ("sasrec", "bert4rec")  # the rows of the paper's Table 1
_MODEL_ALONE = {"rerank.enabled": False, "train.served": False, "table.content_dropout": 0.0}
_DEFAULTS = 2  # counts the times that the default model has changed


@dataclass(frozen=True)
class Settings:
    preset: str
    overrides: dict[str, Any]
    fingerprints: dict[str, str]  # of the input files, when they were last looked at
    look_at_audio: bool  # or else trust spectrograms that are already stored
    choices: dict[str, Any]  # what `Choices` has stored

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
            if not ("playlists" in given if name.startswith(INPUTS) else afresh)
        }
        for name, other in ("audio", "features"), ("features", "audio"):
            if name in given:
                overrides.pop(other, None)
        overrides |= given
        if "playlists" not in overrides:
            raise InputError(f"{command} needs --playlists=PATH, or a workdir that has playlists")
        if "audio" in overrides and "features" in overrides:
            raise InputError("give either --audio or --features, not both")
        protocols = f"{overrides.get('split.protocol')} {overrides.get('eval.protocols')}".lower()
        if given.keys() & {"split.time", "split.time_column"} and "time" not in protocols:
            raise InputError("--split.time and --split.time_column are for --split.protocol=time")

        rereads = command in _READING
        fingerprints = {}
        for name in overrides.keys() & PATHS:
            path = _absolute(overrides[name])
            if name in given and not path.exists():
                check_not_url(overrides[name])
                raise InputError(f"--{name}={overrides[name]}: no such file or folder")
            overrides[name] = str(path)
            if name in _FILES:
                current = name in given or (rereads and is_there(path))
                fingerprints[name] = _fingerprint(path) if current else saved["fingerprints"][name]
        may_look = "audio" in overrides and (rereads or command == "spectrograms")
        look = "audio" in given or (may_look and _holds_audio(Path(overrides["audio"])))
        preset = preset or ("default" if afresh else saved.get("preset", "default"))
        return cls(preset, overrides, fingerprints, look, deepcopy(saved.get("choices", {})))

    @property
    def config(self) -> Config:
        return configured(self.preset, self.overrides)

    def lasting(self) -> dict[str, Any]:
        """What later commands may continue from."""
        kept = {n: v for n, v in self.overrides.items() if not n.startswith(FOR_ONE_COMMAND)}
        return {
            "preset": self.preset,
            "overrides": kept,
            "fingerprints": self.fingerprints,
            "defaults": _DEFAULTS,
            "choices": self.choices,
        }

    def flags(self) -> list[str]:
        """Those that give these settings, whatever a workdir remembers by then."""
        flags = [f"--preset={self.preset}"]
        for name, value in self.overrides.items():
            if not name.startswith(_FOR_ONE_MACHINE):
                flags.append(f"--{name}={value}")
        return flags


def cell_config(preset: str, overrides: Mapping[str, Any], cell: Mapping[str, Any]) -> Config:
    """The cells of `table` are the published models unless the user's flags say otherwise."""
    return configured(preset, {**PLAIN, **overrides, **_MODEL_ALONE, **cell})


def check_trained_with(trained: Config, preset: str | None, given: Mapping[str, Any]) -> None:
    """Refuse to present a stored model under the flags of another."""
    actual = flattened(trained)
    for name, value in {**PRESETS[preset or "default"], **given}.items():
        if name in PATHS:
            value = str(_absolute(value))
        if name == "test" and actual[name]:  # no fit depends on what the file holds
            continue
        if actual[name] != value and not name.startswith(FOR_ONE_COMMAND):
            raise InputError(
                f"the model was trained with --{name}={actual[name]}, not {value}; "
                "`run` or `train` makes a new one"
            )


def _absolute(path: str) -> Path:
    return Path(path).expanduser().absolute()


def is_there(path: str | Path) -> bool:
    """An empty folder is what deleting its files, or unmounting their disk, leaves behind."""
    return Path(path).is_file() or any(one.is_file() for one in Path(path).rglob("*"))


def _holds_audio(folder: Path) -> bool:
    return any(any(map(is_audio_name, names)) for *_, names in os.walk(folder, followlinks=True))


def _fingerprint(path: Path) -> str:
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    states = ((str(file), file.stat()) for file in files if file.is_file())
    # The change time catches an edit that keeps the size and restores the modification time.
    return digest([(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in states])
