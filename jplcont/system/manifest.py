"""The format of `workdir.json`, and how its earlier versions are read."""

import json
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import msgspec

from jplcont.errors import InputError
from jplcont.system.progress import newest_progress
from jplcont.system.versions import check_version

VERSION = 3
MANIFEST = "workdir.json"
STAGES, FITS = "stages", "fits"  # folders of the workdir
MODEL = "model"  # the slot of the model that answers
SCORED = "scored"  # the slot of the scored fit, where the model that answers is another
SERVED = "served"  # the slot of the served fit's checkpoints
SUFFIX = "-" + "[0-9a-f]" * 16  # a pattern: what follows the slot in a folder's name

Summary = dict[str, Any]


class Origin(TypedDict):
    """How a fit or a split came about."""

    sources: list[Any]  # what is upstream, such as the identities of the stages it was made from
    command: NotRequired[list[str]]  # that makes it, with its flags
    fit: NotRequired[str]  # the folder of its checkpoints


class Entry(TypedDict):
    recipe: str  # a digest of the cache key
    folder: str
    summary: Summary
    sizes: NotRequired[dict[str, int]]  # of the files at the top of the folder
    content: NotRequired[str]  # a digest of those files
    origin: NotRequired[Origin]  # a stage that has one is set aside when it is replaced


class Manifest(TypedDict):
    version: int
    settings: dict[str, Any]
    stages: dict[str, Entry]  # by slot
    set_aside: list[Entry]  # the most recent last
    fits: dict[str, Origin]  # by folder, the most recently used last


def empty_manifest() -> Manifest:
    return Manifest(version=VERSION, settings={}, stages={}, set_aside=[], fits={})


def slot_of(folder: str) -> str:
    return folder.rpartition("-")[0]


def identity_of(entry: Entry) -> str:
    """The same for the same content. Before version 3 a stage had only its folder's random name."""
    if "content" in entry:
        return f"{slot_of(entry['folder'])}-{entry['content']}"
    return entry["folder"]


def read_manifest(workdir: Path) -> Manifest:
    try:
        stored = json.loads((workdir / MANIFEST).read_bytes())
        version = stored["version"]
        check_version(version, VERSION, workdir)
        added: Summary = {"set_aside": [], "fits": {}} if version < 3 else {}
        manifest = msgspec.convert(stored | added, Manifest)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
        raise InputError(
            f"{workdir / MANIFEST} is damaged ({error}); restore it or choose another "
            "--workdir. A model in its `stages` folder still loads from there"
        ) from None
    if version < 3:
        _add_origins(manifest, workdir)
    manifest["version"] = VERSION
    return manifest


def _add_origins(manifest: Manifest, workdir: Path) -> None:
    """Versions 1 and 2 list no fits, so those are found on the disk and matched by their steps."""
    folders = sorted((workdir / FITS).glob(f"*{SUFFIX}"), key=lambda path: path.stat().st_mtime)
    in_use = list(map(identity_of, manifest["stages"].values()))  # any of them may be upstream
    manifest["fits"] = {one.name: Origin(sources=in_use, fit=one.name) for one in folders}
    for slot, entry in manifest["stages"].items():
        summary = entry["summary"]
        if "out_of_time" not in summary and not slot.endswith(".split"):
            continue
        upstream = [summary.get(key) for key in ("split", "word2vec", "encoder", SCORED)]
        entry["origin"] = Origin(sources=upstream)
        fit_slot = SERVED if SCORED in summary else MODEL if slot == SCORED else slot
        for folder in folders:
            step = newest_progress(folder).step
            if slot_of(folder.name) == fit_slot and step == summary.get("steps"):
                entry["origin"]["fit"] = folder.name
