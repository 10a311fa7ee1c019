"""The commands that use a trained model."""

import os
import warnings
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from jplcont.cli.flags import Request
from jplcont.cli.overwriting import check_out
from jplcont.config.settings import Columns
from jplcont.data.audio.files import is_audio_name
from jplcont.data.catalog import Catalog
from jplcont.data.content import arranged
from jplcont.data.formats import read_playlists, read_tracks
from jplcont.data.formats.problems import blaming
from jplcont.data.formats.registry import is_playlist_suffix
from jplcont.data.playlists import Playlists
from jplcont.errors import InputError, UnknownTracksWarning
from jplcont.pipeline.remembered import check_trained_with
from jplcont.recommend.answers import Recommendations
from jplcont.recommend.new_files import beside_added, named_files
from jplcont.recommend.recommender import Recommender
from jplcont.system.hardware import cache_compilations
from jplcont.system.manifest import Summary

_NEAR_MATCHES_FOR = 5  # unknown tracks; each is a search of the catalogue
_CHALLENGE_PART = 5000  # playlists, whose answers take 250 MB


def _loaded(request: Request, *own: str) -> Recommender:
    """Any setting but the command's `own` has to be one that the model was trained with."""
    assert request.workdir
    cache_compilations()
    rerank = request.overrides.get("rerank.enabled", True)
    model = Recommender.load(request.workdir, rerank=rerank)
    if not rerank:
        own += ("rerank.enabled",)
    given = {name: value for name, value in request.overrides.items() if not name.startswith(own)}
    check_trained_with(model.config, request.preset, given)
    return model


def _read(model: Recommender, request: Request, path: str) -> tuple[Playlists, list[list[str]]]:
    """A file, and its tracks under the model's ids where their id, name or path leads to one."""
    columns = {name: request.overrides.get(f"columns.{name}", "") for name in vars(Columns())}
    playlists = read_playlists(Path(path).expanduser(), columns)
    rows = model.finder.entries_of(playlists, model.finder.indices_of(playlists.catalog)).tolist()
    known, own, lists = model.catalog.ids, playlists.catalog.ids, playlists.tracks
    pairs = zip(rows, lists.values.tolist(), strict=True)
    ids = [known[row] if row >= 0 else own[place] for row, place in pairs]
    return playlists, [ids[start:end] for start, end in pairwise(lists.offsets.tolist())]


def recommend(request: Request) -> Summary:
    words, path = request.words, None if request.words else request.overrides.get("playlists")
    model = _loaded(request, "columns.", "playlists") if path else _loaded(request, "columns.")
    if len(words) == 1 and model.finder.indices(words)[0] < 0 and _is_playlist_file(words[0]):
        path = words[0]
    if path is None:
        return _continued(model, [words], [request.options.title], request)
    playlists, seeds = _read(model, request, path)
    titles = [request.options.title or name for name in playlists.names]
    result = _continued(model, seeds, titles, request)
    return result | ({"skipped": playlists.skipped} if playlists.skipped else {})


def _is_playlist_file(word: str) -> bool:
    """Or the name of one, so that a mistyped name is not taken for an unknown track."""
    # Unlike Path.exists, this takes a name that is too long.
    there = os.path.exists(word) and not is_audio_name(word)  # noqa: PTH110
    return there or is_playlist_suffix(Path(word).suffix)


def _continued(
    model: Recommender, seeds: list[list[str]], titles: list[str | None], request: Request
) -> Summary:
    options = request.options
    listed: dict[str, Any] = {
        name: [track for one in _read(model, request, path)[1] for track in one]
        for name, path in (("allow", options.allow), ("block", options.block))
        if path
    }
    rules = {name: getattr(options, name) for name in ("per_artist", "explain", "distinct")}
    with warnings.catch_warnings(action="ignore", category=UnknownTracksWarning):  # shown below
        answers = model.recommend_batch(seeds, options.k, titles=titles, **listed, **rules)
    result: Summary = {
        "continuations": [
            {
                "seed": seed,
                "title": title,
                "unknown": list(answer.unknown),
                "popular": answer.popular,
                "recommendations": _listed(model, answer, request),
            }
            for seed, title, answer in zip(seeds, titles, answers, strict=True)
        ]
    }
    unknown = list(dict.fromkeys(name for answer in answers for name in answer.unknown))
    near = {name: one for name in unknown[:_NEAR_MATCHES_FOR] if (one := model.finder.near(name))}
    if near:
        result["near_matches"] = near
    if files := [name for name in unknown if _is_there(name)]:
        result["unknown_files"] = files
    if options.format == "m3u":
        lists = (one["recommendations"] for one in result["continuations"])
        entries = {track["audio_path"] or track["track_id"] for one in lists for track in one}
        if files := sorted(one for one in entries if is_audio_name(one) and not _is_there(one)):
            result["missing_files"] = files
    for name, tracks in listed.items():
        rows = model.catalog.indices(tracks)
        if missing := [track for track, row in zip(tracks, rows, strict=True) if row < 0]:
            result.setdefault("unknown_listed", {})[name] = missing
    return result


def _is_there(name: str) -> bool:
    return is_audio_name(name) and os.path.isfile(name)  # noqa: PTH113


def _listed(model: Recommender, answer: Recommendations, request: Request) -> list[Summary]:
    tracks = answer.to_dicts()
    if request.options.format == "m3u":
        rows = model.catalog.indices([track.track_id for track in answer])
        for track, path in zip(tracks, model.catalog.frame["audio_path"].gather(rows), strict=True):
            track["audio_path"] = path
    return tracks


def similar(request: Request) -> Summary:
    if not request.words:
        raise InputError('similar needs a track: its id, a Spotify link or "artist - title"')
    model, options = _loaded(request), request.options
    answers = [model.similar(word, options.k, distinct=options.distinct) for word in request.words]
    return {
        "similar": [
            {"track": word, "recommendations": _listed(model, answer, request)}
            for word, answer in zip(request.words, answers, strict=True)
        ]
    }


def add(request: Request) -> Summary:
    from jplcont.data.formats.features import read_features

    given, model = request.overrides, _loaded(request, "audio", "features", "tracks")
    details = read_tracks(given["tracks"]) if "tracks" in given else Catalog.from_ids([])
    tracks: dict[str, Any] = {}
    if "features" in given:
        (ids, vectors, columns), wanted = read_features(given["features"]), model.feature_columns
        with blaming(Path(given["features"])):
            tracks |= dict(zip(ids, arranged(vectors, columns, wanted), strict=True))
    if paths := [Path(one).expanduser() for one in (given.get("audio"), *request.words) if one]:
        files = named_files(paths, model.catalog, details)
        tracks |= beside_added(files, model.catalog, model.added_sounds(), details)
    if not tracks:
        raise InputError("add needs audio files, --audio=FOLDER or --features=FILE")
    rows = zip(tracks, details.indices(list(tracks)).tolist(), strict=True)
    known = {one: details.frame.row(row, named=True) for one, row in rows if row >= 0}
    skipped = model.add_tracks(tracks, known, skip_unusable=True)
    if len(skipped) == len(tracks):
        track_id, problem = next(iter(skipped.items()))
        raise InputError(f"no track was added; {track_id!r}, for one: {problem}")
    return {"added": [one for one in tracks if one not in skipped], "not_added": skipped}


def challenge(request: Request) -> Summary:
    from jplcont.data.formats.submission import ANSWER_TRACKS, read_challenge, write_submission

    options = request.options
    path = request.words[0] if request.words else request.overrides.get("playlists")
    if not path or len(request.words) > 1:
        raise InputError("challenge needs one challenge_set.json")
    model, (pids, playlists) = _loaded(request, "playlists"), read_challenge(path)
    seeds = playlists.to_lists()
    out = str(Path(options.out or Path(request.workdir or "") / "submission.csv.gz").expanduser())
    check_out([Path(out)], request)
    counts = {"unknown_seed_tracks": 0, "most_played": 0}

    def answers() -> Iterator[list[str]]:
        for start in range(0, len(seeds), _CHALLENGE_PART):
            span = slice(start, start + _CHALLENGE_PART)
            for answer in model.recommend_batch(
                seeds[span], ANSWER_TRACKS, titles=playlists.names[span], distinct=False
            ):
                counts["unknown_seed_tracks"] += len(answer.unknown)
                counts["most_played"] += answer.popular
                yield [track.track_id for track in answer]

    with warnings.catch_warnings(action="ignore", category=UnknownTracksWarning):  # counted
        write_submission(out, options.team, options.email, pids, seeds, answers())
    return {"submission": {"path": out, "playlists": len(pids)} | counts}
