"""Tracks that joined a model after its training. docs/architecture.md has the format.

Each addition is a file of its own, so it is atomic and needs no lock. It keeps the content as well
as the vectors, so the tracks survive a retraining.
"""

import json
import logging
import time
import uuid
from collections.abc import Callable, Container, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from jplcont.data.audio.files import is_audio_name
from jplcont.data.catalog import Catalog
from jplcont.data.content import arranged
from jplcont.errors import InputError
from jplcont.recommend.bundle import Bundle
from jplcont.system.checksum import checksum
from jplcont.system.files import replacing, reporting_damage
from jplcont.system.versions import check_version

if TYPE_CHECKING:
    from jplcont.recommend.encoder import ContentBatch, Encoder

FOLDER = "added_tracks"
VERSION = 1
Addition = tuple[Catalog, np.ndarray]  # and the encoder's vector for each track
_log = logging.getLogger(__name__)


def save_addition(
    folder: Path, addition: Addition, content: "ContentBatch", encoder: "Encoder"
) -> None:
    details = json.dumps(addition[0].frame.to_dict(as_series=False)).encode()
    arrays: dict[str, Any] = {
        "version": VERSION,
        "encoder": encoder.identity,
        "details": np.frombuffer(details, "u1"),
        "vectors": addition[1],
        "inputs": content.inputs,
        "frames": content.frames,
        "columns": np.array(encoder.columns, str),
    }
    folder.mkdir(exist_ok=True)
    with replacing(folder / f"{time.time_ns():020d}-{uuid.uuid4().hex[:8]}.npz") as file:
        np.savez(file, **arrays)


def stored_additions(
    folder: Path, encoder_of: Callable[[], "Encoder"], trained: Catalog
) -> list[Addition]:
    """The oldest first."""
    found = []
    for path in sorted(folder.glob("*.npz")):
        with reporting_damage(path), np.load(path) as stored:
            if damaged := stored.zip.testzip():  # not every array is read below
                raise ValueError(f"{damaged} does not match its checksum")
            check_version(stored["version"], VERSION, path)
            try:
                found.append(_addition(stored, encoder_of(), trained))
            except InputError as error:
                _log.warning("The tracks in %s are left out: %s", path, error)
    return found


def stored_sounds(folder: Path, names: Container[str] | None = None) -> dict[str, str]:
    """A checksum of each added track's content, from all the folder's files or from these."""
    sounds = {}
    for path in sorted(folder.glob("*.npz")):
        if names is None or path.name in names:
            with reporting_damage(path), np.load(path) as stored:
                tracks = zip(_details(stored).ids, stored["inputs"], stored["frames"], strict=True)
                for track_id, inputs, frames in tracks:
                    sounds[track_id] = checksum(inputs[:frames] if inputs.ndim > 1 else inputs)
    return sounds


def _details(stored: Mapping[str, np.ndarray]) -> Catalog:
    return Catalog.from_frame(pl.DataFrame(json.loads(stored["details"].tobytes())))


def _addition(stored: Mapping[str, np.ndarray], encoder: "Encoder", trained: Catalog) -> Addition:
    from jplcont.recommend.encoder import ContentBatch

    catalog = _details(stored)
    same_encoder = encoder.identity == stored["encoder"]
    # Up to release 0.3, features of any size were taken as they came.
    if same_encoder and not (encoder.takes_features and encoder.far_out(stored["inputs"]).any()):
        return catalog, stored["vectors"]
    inputs = arranged(stored["inputs"], list(stored.get("columns", [])), encoder.columns)
    if inputs.shape[1:] != encoder.input_shape:
        raise InputError("this model's encoder takes another kind of content")
    kept = np.flatnonzero(~_in_library(catalog.frame, trained))
    return catalog.take(kept), encoder.vectors(ContentBatch(inputs[kept], stored["frames"][kept]))


def _in_library(added: pl.DataFrame, trained: Catalog) -> np.ndarray:
    """Whether each was named after its file, and training has since found that file elsewhere."""
    name, stem = (pl.col("audio_path").str.extract(f"([^/]*){end}$") for end in ("", r"\.[^/.]*"))
    song = pl.concat_str(name, "title", "artist", separator="\0")
    if not is_audio_name(trained.frame["track_id"][0]):
        return np.zeros(len(added), bool)
    own_id = pl.col("audio_path").str.ends_with(pl.col("track_id")) | (pl.col("track_id") == stem)
    found = own_id & song.is_in(trained.frame.select(song).to_series().implode())
    return added.select(found.fill_null(False)).to_series().to_numpy()


def extended(bundle: Bundle, additions: list[Addition]) -> Bundle:
    """With rows for the added tracks that it lacks. The last addition of an id counts."""
    if not additions or bundle.cold_start is None or bundle.offsets is None:
        return bundle
    frame = pl.concat([catalog.frame for catalog, _ in additions])
    ids = frame["track_id"]
    new = ids.is_last_distinct().to_numpy() & (bundle.catalog.indices(ids.to_list()) < 0)
    content = np.concatenate([vectors for _, vectors in additions])[new]
    catalog = Catalog(pl.concat([bundle.catalog.frame, frame.filter(new)], rechunk=True))
    rows, offsets = replace(bundle, catalog=catalog).cold_rows(len(bundle.table), content)
    return replace(bundle, catalog=catalog, added=rows, offsets=np.append(bundle.offsets, offsets))
