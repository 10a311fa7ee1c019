"""What an audio folder adds to a catalogue: each track's file, its tags, and further tracks."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from jplcont.data.audio.extraction import file_state
from jplcont.data.audio.files import (
    ids_for_unmatched,
    is_unicode,
    match_audio,
    mismatch,
    plain_path,
)
from jplcont.data.audio.spellings import told_apart, unified
from jplcont.data.audio.tags import Tags, read_tags
from jplcont.data.catalog import Catalog, save_frame
from jplcont.data.playlists import Playlists
from jplcont.data.ragged import Ragged
from jplcont.errors import InputError
from jplcont.system.checksum import checksum_of_stream
from jplcont.system.files import reporting_damage

_CATALOG, _TAGS, _LISTS = "catalog.parquet", "tags.parquet", "tracks"
_RESPELLED = "respelled"  # in the summary, if tracks were merged or told apart
_TAG_COLUMNS = dict.fromkeys(["state", *Tags._fields], pl.String)


@dataclass(frozen=True, eq=False)
class Library:
    playlists: Playlists  # their catalogue ends with the tracks that only a file names
    files: dict[str, Path]  # by track id
    tags: pl.DataFrame  # by the state of their file, so that an unchanged file is read once
    summary: dict[str, Any]

    @classmethod
    def scan(
        cls,
        folder: Path,
        as_read: Playlists,
        earlier: Path | None = None,
        workers: int | None = None,
    ) -> Self:
        """`earlier` is where a previous scan was saved."""
        playlists, match = as_read, match_audio(folder, as_read.catalog)
        for respelled in told_apart, unified:
            if (changed := respelled(playlists, folder, match.files)) is not playlists:
                playlists, match = changed, match_audio(folder, changed.catalog)
        given = playlists.catalog
        if not match.files:
            raise InputError(f"{folder}: no audio file matches a track: {mismatch(match, given)}")
        added = ids_for_unmatched(folder, match, given)
        files = match.files | added
        paths = [path if is_unicode(path) else None for path in map(plain_path, files.values())]
        # Tag editors offer to keep a file's modification time.
        states = [file_state(path, any_change=True) for path in files.values()]
        schema = dict.fromkeys(["track_id", "file", "state"], pl.String)
        located = pl.DataFrame([list(files), paths, states], schema, orient="col")

        tracks = pl.concat([given.frame, Catalog.from_ids(list(added)).frame])
        tracks = tracks.join(located, "track_id", how="left", maintain_order="left")
        lacking = pl.any_horizontal(pl.col(Tags._fields).is_null()) & pl.col("state").is_not_null()
        wanted = tracks.filter(lacking).unique("state", keep="first", maintain_order=True)
        tags = _tags(wanted, files, earlier, workers)
        tracks = tracks.join(tags, "state", how="left", suffix="_tag", maintain_order="left")
        gained = (pl.col(n).is_null() & pl.col(f"{n}_tag").is_not_null() for n in Tags._fields)
        frame = tracks.with_columns(
            *(pl.coalesce(name, f"{name}_tag") for name in Tags._fields),
            audio_path=pl.coalesce("file", "audio_path"),
        )
        catalog = Catalog.from_frame(frame)

        skipped = {
            "audio files whose name cannot be an id": len(match.unmatched) - len(added),
            "audio of tracks that several files fit": len(match.ambiguous),
            "audio paths that lead to no file": len(match.missing),
        }
        counts = {
            "with_audio": len(files),
            "only_audio": len(added),
            "with_tags": tracks.select(pl.any_horizontal(*gained).sum()).item(),
        }
        played = np.bincount(playlists.tracks.values, minlength=len(catalog)) > 0
        silent = tracks.filter(pl.col("state").is_null(), played)["track_id"]
        summary = {
            "silent": {"count": len(silent), "such_as": silent[:3].to_list()},
            "counts": counts,
            "skipped": {reason: count for reason, count in skipped.items() if count},
            "files": _digest(located),
            "catalog": _digest(catalog.frame),
        }
        if playlists is not as_read:
            counts["tracks"] = int(played.sum())
            summary[_RESPELLED] = playlists.digest()
        return cls(replace(playlists, catalog=catalog), files, tags, summary)

    def save(self, folder: Path) -> dict[str, Any]:
        self.playlists.catalog.save(folder / _CATALOG)
        if _RESPELLED in self.summary:
            self.playlists.tracks.save(folder / _LISTS)
        save_frame(self.tags, folder / _TAGS)
        return self.summary


def completed(as_read: Playlists, folder: Path, summary: dict[str, Any]) -> Playlists:
    """What the scan that was saved in `folder` made of these playlists."""
    tracks = Ragged.load(folder / _LISTS) if _RESPELLED in summary else as_read.tracks
    return replace(as_read, tracks=tracks, catalog=Catalog.load(folder / _CATALOG))


def completed_digest(as_read: str, summary: dict[str, Any]) -> str:
    return as_read + summary.get(_RESPELLED, "")


def _tags(
    wanted: pl.DataFrame, files: dict[str, Path], earlier: Path | None, workers: int | None
) -> pl.DataFrame:
    known = pl.DataFrame(schema=_TAG_COLUMNS)
    if earlier:
        with reporting_damage(earlier):
            known = pl.read_parquet(earlier / _TAGS, glob=False).join(wanted, "state", how="semi")
    unread = wanted.join(known, "state", how="anti", maintain_order="left")
    tags = read_tags([files[track_id] for track_id in unread["track_id"]], workers)
    rows = [(state, *one) for state, one in zip(unread["state"], tags, strict=True)]
    return pl.concat([known, pl.DataFrame(rows, _TAG_COLUMNS, orient="row")])


def _digest(frame: pl.DataFrame) -> str:
    return checksum_of_stream(rows.write_csv().encode() for rows in frame.iter_slices())[:16]
