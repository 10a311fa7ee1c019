"""Continuing playlists with a trained model."""

import inspect
import json
import math
import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, takewhile
from numbers import Real
from os import PathLike
from pathlib import Path
from traceback import walk_stack
from typing import TYPE_CHECKING, Any, Self

import jax
import numpy as np
import polars as pl

from jplcont.data.audio.files import plain_path
from jplcont.data.catalog import DETAILS, Catalog
from jplcont.data.ragged import Ragged
from jplcont.errors import InputError, UnknownTracksWarning, check_not_url
from jplcont.recommend import additions
from jplcont.recommend.answers import Answerer, Options, Recommendation, Recommendations
from jplcont.recommend.bundle import DESCRIPTION, ENCODER, EXPORTED, TITLES, Bundle
from jplcont.recommend.lookup import TrackFinder
from jplcont.retrieval.sources.sequence_model import SEQUENCE
from jplcont.system.files import reporting_damage
from jplcont.system.forks import check_not_forked
from jplcont.system.mesh import device_mesh
from jplcont.system.workdir import Workdir

if TYPE_CHECKING:
    from jplcont.recommend.encoder import Encoder, TrackContent

_PART, _THREADS = 256, 3
Name = str | Recommendation  # an id, a Spotify link, "artist - title" or an audio path
Names = Iterable[Name]


def model_folders(path: str | Path) -> tuple[Path, Path]:
    """The workdir or exported model that `path` stands for, and the folder of its bundle."""
    check_not_url(path)
    home = Path(path).expanduser().absolute()
    if (home / EXPORTED / DESCRIPTION).is_file() and not Workdir(home).exists:
        home /= EXPORTED
    return home, home if (home / DESCRIPTION).is_file() else Workdir(home).model().folder


class Recommender:
    def __init__(self, bundle: Bundle, folder: Path, added: Path) -> None:
        self._bundle, self.config, self._folder, self._added = bundle, bundle.config, folder, added
        self.results: dict[str, Any] = {}  # after `jplcont.fit`, what `run --json` prints
        self._mesh = device_mesh(jax.local_devices()[:1])  # threads may not share several devices
        # Read now, since a retraining may delete the folder, but parsed only when they are needed.
        titles = (folder / TITLES).read_bytes() if (folder / TITLES).exists() else b"[]"
        self._titles = partial(json.loads, titles)
        self._encoder_file = (folder / ENCODER).read_bytes() if (folder / ENCODER).exists() else b""
        self._additions = additions.stored_additions(added, lambda: self._encoder, bundle.catalog)
        self._renew()

    @classmethod
    def load(cls, workdir: str | Path, *, rerank: bool = True) -> Self:
        """From a workdir, an export or its model. Without `rerank`, the sequence model answers."""
        check_not_forked()
        home, folder = model_folders(workdir)
        with reporting_damage(folder):
            bundle = Bundle.load(folder)
        bundle = bundle if rerank else replace(bundle, source=SEQUENCE)
        return cls(bundle, folder, home / additions.FOLDER)

    def _renew(self) -> None:
        bundle = additions.extended(self._bundle, self._additions)
        self._answerer = Answerer(bundle, self._titles, self._mesh)

    @cached_property
    def _encoder(self) -> "Encoder":
        from jplcont.recommend.encoder import Encoder

        if not self._encoder_file:
            raise InputError(
                "this model has no content encoder; `run` with --audio or --features gives it one"
            )
        return Encoder(self._encoder_file, self._folder / ENCODER, self.config, self._mesh)

    @property
    def catalog(self) -> Catalog:
        return self._answerer.bundle.catalog

    def added_sounds(self) -> dict[str, str]:
        """A checksum of the content of each track that was added after training."""
        sounds = additions.stored_sounds(self._added)
        return {one: sounds[one] for one in self.catalog.ids[len(self._bundle.catalog) :]}

    @property
    def finder(self) -> TrackFinder:
        check_not_forked()
        return self._answerer.finder

    @property
    def feature_columns(self) -> list[str]:
        """The order of a feature vector, if the model was trained on a table of features."""
        return self._encoder.columns

    def vectors(self) -> np.ndarray:
        """The final vector of each track of the `catalog`."""
        table, *added = self._answerer.bundle.tables
        return np.concatenate([table, *added]) if added else table

    def recommend(
        self,
        playlist: Names = (),
        k: int = 10,
        *,
        title: str | None = None,
        allow: Names | None = None,
        block: Names = (),
        per_artist: int | None = None,
        explain: bool = False,
        distinct: bool = True,
    ) -> Recommendations:
        """The `k` best tracks to follow these, and never one of them."""
        rules: Any = {"per_artist": per_artist, "explain": explain, "distinct": distinct}
        return self.recommend_batch(
            [playlist], k, titles=[title], allow=allow, block=block, **rules
        )[0]

    def recommend_batch(
        self,
        playlists: Iterable[Names],
        k: int = 10,
        *,
        titles: Sequence[str | None] | None = None,
        allow: Names | None = None,
        block: Names = (),
        per_artist: int | None = None,
        explain: bool = False,
        distinct: bool = True,
    ) -> list[Recommendations]:
        """What `recommend` gives for each playlist, but faster."""
        check_not_forked()
        limit = None if per_artist is None else _whole("per_artist", per_artist)
        k, allowed = _whole("k", k), self._allowed(allow, block, distinct)
        options = Options(k, allowed, limit, explain, distinct)
        seeds, answerer = [_as_list(playlist) for playlist in playlists], self._answerer
        titles = [None] * len(seeds) if titles is None else list(map(_text, titles))
        if len(titles) != len(seeds):
            raise InputError(f"there are {len(titles)} titles for {len(seeds)} playlists")
        rows = answerer.finder.indices(list(chain.from_iterable(seeds)))
        found = Ragged.from_lengths(rows, list(map(len, seeds)))
        known = found.keep(found.values >= 0)

        def part(start: int) -> list[Recommendations]:
            numbers = np.arange(start, min(start + _PART, len(seeds)))
            return answerer.answers(known.take(numbers), titles[start : start + _PART], options)

        starts = range(0, len(seeds), _PART)
        # Scoring, sorting and describing overlap on threads.
        if len(starts) > 1:
            with ThreadPoolExecutor(_THREADS) as pool:
                answers = [*part(0), *chain.from_iterable(pool.map(part, starts[1:]))]
        else:
            answers = list(chain.from_iterable(map(part, starts)))
        for number in np.flatnonzero(known.lengths < found.lengths).tolist():
            answers[number].unknown = [seeds[number][i] for i in np.flatnonzero(found[number] < 0)]
        _warn(list(chain.from_iterable(one.unknown for one in answers)), "seed")
        return answers

    def _allowed(self, allow: Names | None, block: Names, distinct: bool) -> np.ndarray | None:
        block = _as_list(block)
        if allow is None and not block:
            return None
        allowed = np.full(len(self.catalog), allow is None)
        if allow is not None:
            allowed[self._rows(_as_list(allow), "allowed")] = True
        blocked = self._rows(block, "blocked")
        allowed[self._answerer.with_twins(blocked) if distinct else blocked] = False
        return allowed

    def _rows(self, names: list[str], kind: str) -> np.ndarray:
        rows = self.finder.indices(names)
        _warn([names[place] for place in np.flatnonzero(rows < 0)], kind)
        return rows[rows >= 0]

    def similar(self, track: Name, k: int = 10, *, distinct: bool = True) -> Recommendations:
        """The `k` other tracks whose vectors have the highest cosine with this one's."""
        [track] = _as_list([track])
        [row] = self.finder.indices([track]).tolist()
        if row < 0:
            near = " or ".join(map(repr, self.finder.near(str(track))))
            hint = f"; did you mean {near}?" if near else ""
            raise InputError(f"the model does not know {track!r}{hint}")
        return self._answerer.nearest(row, Options(_whole("k", k), distinct=distinct))

    def embed(self, sources: Iterable["TrackContent"]) -> np.ndarray:
        """The content vector of each audio file, or of each feature vector: [sources, width]."""
        check_not_forked()
        if isinstance(sources, str | PathLike):
            raise InputError(f"embed takes a list of files, not one path such as {sources!r}")
        content, problems = self._encoder.read(list(sources))
        if problems:
            raise InputError(f"source {min(problems)}: {problems[min(problems)]}")
        return self._encoder.vectors(content)

    def add_tracks(
        self,
        tracks: Mapping[str, "TrackContent"],
        details: Mapping[str, Mapping[str, str | None]] | None = None,
        *,
        skip_unusable: bool = False,
    ) -> dict[str, str]:
        """Add tracks from their audio files or feature vectors, and save them with the model.

        `details` gives an id its "title", "artist" or "album"; a file's tags fill in the rest. If
        one track cannot be added, none is, unless `skip_unusable`: then the result says why.
        """
        check_not_forked()
        if not all(isinstance(track_id, str) and track_id.strip() for track_id in tracks):
            raise InputError("every track needs an id, as text")
        trained = np.array(list(tracks), object)[self._bundle.catalog.indices(list(tracks)) >= 0]
        skipped = dict.fromkeys(trained, "the model was trained with it")
        ids = [one for one in tracks if one not in skipped]
        content, problems = self._encoder.read([tracks[one] for one in ids])
        skipped |= {ids[number]: problem for number, problem in problems.items()}
        if skipped and not skip_unusable:
            track_id, problem = next(iter(skipped.items()))
            raise InputError(f"{track_id!r} cannot be added: {problem}")
        if usable := {one: tracks[one] for one in ids if one not in skipped}:
            addition = _catalog_of(usable, details or {}), self._encoder.vectors(content)
            additions.save_addition(self._added, addition, content, self._encoder)
            self._additions.append(addition)
            self._renew()
        return skipped


def _catalog_of(
    tracks: Mapping[str, "TrackContent"], details: Mapping[str, Mapping[str, str | None]]
) -> Catalog:
    from jplcont.data.audio.tags import file_tags

    rows = []
    for track_id, content in tracks.items():
        own = {}
        if isinstance(content, str | PathLike):
            own = file_tags(Path(content))._asdict() | {"audio_path": plain_path(Path(content))}
        given = details.get(track_id, {})
        rows.append([track_id, *(_text(given.get(name)) or own.get(name) for name in DETAILS)])
    schema = dict.fromkeys(["track_id", *DETAILS], pl.String)
    return Catalog(pl.DataFrame(rows, schema, orient="row"))


def _whole(name: str, value: int) -> int:
    if not isinstance(value, int | np.integer) or value < 1:
        raise InputError(f"{name} must be a whole number from 1, not {value!r}")
    return int(value)


def _warn(unknown: list[str], kind: str) -> None:
    if unknown := list(dict.fromkeys(unknown)):
        names = ", ".join(map(repr, unknown[:5])) + (", ..." if len(unknown) > 5 else "")
        message = f"left out {len(unknown):,} {kind} track(s) that the model does not know: "
        stack = walk_stack(inspect.currentframe())
        own = takewhile(lambda one: one[0].f_globals is globals(), stack)
        warnings.warn(message + names, UnknownTracksWarning, stacklevel=len(list(own)) + 1)


def _as_list(names: Names) -> list[str]:
    if isinstance(names, str | bytes):
        raise InputError(f"tracks come as a list of ids, not as one string such as {names!r}")
    if isinstance(names, Recommendation):
        raise InputError(f"tracks come as a list, not as one track such as {names.track_id!r}")
    if hasattr(names, "columns"):
        raise InputError("tracks come as a list, not as a data frame; give its column of ids")
    return [name if isinstance(name, str) else _name_of(name) for name in names]


def _name_of(track: Any) -> Any:
    if isinstance(track, Recommendation):
        return track.track_id
    if isinstance(track, Mapping) and "track_id" in track:
        return track["track_id"]
    if not isinstance(track, Hashable):
        raise InputError(f"a {type(track).__name__} does not name a track")
    return track


def _text(cell: object) -> str | None:
    """A data frame holds a title such as 1989 as a number, and an empty one as NaN or NA."""
    if isinstance(cell, Real) and not math.isnan(cell):
        return str(cell).removesuffix(".0")
    return cell if isinstance(cell, str) else None
