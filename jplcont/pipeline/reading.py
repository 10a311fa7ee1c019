"""Reading the playlists, tracks and features, unless the workdir holds what they say."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jplcont.config.settings import Config
from jplcont.data.catalog import Catalog
from jplcont.data.content import FeatureStore
from jplcont.data.formats import read_playlists, read_tracks
from jplcont.data.formats.features import Features, read_features
from jplcont.data.playlists import Playlists
from jplcont.data.splits import SHORTEST_QUERY
from jplcont.errors import InputError
from jplcont.pipeline.remembered import Settings, is_there
from jplcont.system.files import reporting_damage
from jplcont.system.manifest import Summary
from jplcont.system.workdir import Stage, Workdir

_log = logging.getLogger(__name__)
_READ = ("playlists", "tracks", "features")


@dataclass(frozen=True, eq=False)
class Reading:
    playlists: Playlists
    summary: Summary
    files: dict[str, str]  # their fingerprints when this content was first read from them
    features: Features | None = None  # if they are not stored yet


def read_inputs(workdir: Workdir, settings: Settings) -> Reading:
    """Files that were copied or saved again, but say the same, leave every stage current."""
    config, saved = settings.config, workdir.settings
    columns, now = vars(config.columns), _of_read(settings.fingerprints)
    last_seen = _of_read(saved.get("fingerprints", {}))
    first_seen = saved.get("first_fingerprints", last_seen)  # with the content that is stored
    files = first_seen if now == last_seen else now
    if stored := workdir.finished("inputs", [files, columns]):
        return Reading(Playlists.load(stored.folder), stored.summary, files)

    paths = {name: path for name, path in saved.get("overrides", {}).items() if name in _READ}
    unmoved = {name for name, path in paths.items() if getattr(config, name) == path}
    gone = {name for name in unmoved if not is_there(paths[name])}
    reading = _read(config, files, workdir.finished("inputs"), gone)
    stored = workdir.finished("inputs", [first_seen, columns])
    if stored and unmoved == now.keys() == last_seen.keys() and _is_stored(reading, stored):
        return replace(reading, files=first_seen, features=None)
    for name in files:
        say_if_changed(name, workdir, settings)
    return reading


def say_if_changed(name: str, workdir: Workdir, settings: Settings) -> None:
    saved, path = workdir.settings, settings.overrides[name]
    same_path = saved.get("overrides", {}).get(name) == path
    if same_path and saved["fingerprints"][name] != settings.fingerprints[name]:
        _log.info("--%s=%s has changed, and was read again.", name, path)


def _of_read(fingerprints: dict[str, str]) -> dict[str, str]:
    return {name: one for name, one in fingerprints.items() if name in _READ}


def _read(config: Config, files: dict[str, str], stored: Stage | None, gone: set[str]) -> Reading:
    """What was `stored` stands in for the files that are `gone`."""
    assert config.playlists
    details = features = playlists = None
    if stored and gone:
        earlier = Playlists.load(stored.folder)
        if "playlists" in gone:
            played = earlier.catalog.take(np.arange(stored.summary["tracks"]))
            playlists = replace(earlier, catalog=played)
        if "tracks" in gone:
            details = earlier.catalog
        if "features" in gone:
            features = _stored_features(stored)
    if config.tracks and details is None:
        details = read_tracks(config.tracks)
    if config.features and features is None:
        features = read_features(config.features)
    if playlists is None:
        playlists = read_playlists(config.playlists, vars(config.columns))

    lists, catalog = playlists.tracks, playlists.catalog
    if lists.lengths.max() <= SHORTEST_QUERY:
        raise InputError(
            f"{config.playlists}: no playlist is usable; at least one needs "
            f"{SHORTEST_QUERY + 1} tracks, two to learn from and two to hold out"
        )
    summary: dict[str, Any] = {
        "playlists": len(lists),
        "entries": len(lists.values),
        "tracks": len(catalog),
        "skipped": playlists.skipped,
        "digest": playlists.digest(),
    }
    if details:
        places_in(playlists.catalog, details.ids, config.tracks)
        catalog = catalog.merged(details)
    if features:
        places_in(playlists.catalog, features.ids, config.features)
        catalog = catalog.merged(Catalog.from_ids(features.ids))
        summary["with_features"] = len(features.ids)
    return Reading(replace(playlists, catalog=catalog), summary, files, features)


def _stored_features(stored: Stage) -> Features:
    with reporting_damage(stored.folder):
        store = FeatureStore(stored.folder)
    return Features(store.ids, store.features, store.columns)


def _is_stored(reading: Reading, stored: Stage) -> bool:
    new, old = reading.playlists, Playlists.load(stored.folder)
    if (reading.summary, new.names, new.folders) != (stored.summary, old.names, old.folders):
        return False
    if old.keys and new.keys != old.keys:  # up to release 0.4 none were stored
        return False
    if reading.features:
        (ids, vectors, columns), earlier = reading.features, _stored_features(stored)
        same_names = (ids, columns) == (earlier.ids, earlier.columns)
        if not (same_names and np.array_equal(vectors, earlier.vectors)):
            return False
    return new.catalog.frame.equals(old.catalog.frame)


def places_in(catalog: Catalog, ids: list[str], path: str | None) -> np.ndarray:
    places = catalog.indices(ids)
    if not (places >= 0).any():
        raise InputError(
            f"{path}: no id matches a track of the playlists; its ids look like {ids[0]!r}, "
            f"and theirs like {catalog.ids[0]!r}"
        )
    return places
