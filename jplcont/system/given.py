"""The copies that a workdir keeps of data that was given from Python, named by their content."""

import json
import shutil
from pathlib import Path

from jplcont.system.checksum import checksum
from jplcont.system.files import replacing
from jplcont.system.manifest import STAGES, SUFFIX, Manifest

_FOLDERS = f"{STAGES}/given{SUFFIX}"


def store_given(workdir: Path, file_name: str, content: bytes) -> Path:
    path = workdir / STAGES / f"given-{checksum(content)[:16]}" / file_name
    if not (path.is_file() and path.read_bytes() == content):  # or it would look changed
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(content)
    return path


def is_given(path: object) -> bool:
    return isinstance(path, str) and Path(path).parent.match(_FOLDERS)


def given_in(workdir: Path, path: str) -> str:
    """Where a copy is now, since its workdir may have been moved."""
    moved = workdir.joinpath(*Path(path).parts[-3:])
    return str(moved) if moved.is_file() else path


def delete_unused_given(workdir: Path, manifest: Manifest) -> None:
    """A copy stays while the settings name it, or the flags that bring back a fit."""
    named = json.dumps(manifest)
    for folder in workdir.glob(_FOLDERS):
        if folder.name not in named:
            shutil.rmtree(folder)
