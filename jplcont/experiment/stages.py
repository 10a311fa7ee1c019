"""What each stage depends on, so that it reruns when any of that changes and at no other time."""

import hashlib
import logging
import math
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from jplcont.config import Config, flattened, overridden
from jplcont.data.ragged import Ragged
from jplcont.data.splits import Side, Split, rows_of, split_playlists
from jplcont.experiment.budget import Budget
from jplcont.experiment.content_vectors import PREDICTED, Clips, learn_content
from jplcont.experiment.evaluation import evaluated
from jplcont.experiment.fitting import Fitting
from jplcont.experiment.inputs import Inputs
from jplcont.experiment.recommender import Predicted, learn_recommender, with_test_rows
from jplcont.experiment.track_vectors import VECTORS, copy_vectors, learn_vectors
from jplcont.mesh import device_mesh
from jplcont.models.cnn import FrontEnd
from jplcont.presets import sized
from jplcont.runtime import cache_compilations, hardware
from jplcont.workdir import MODEL, Stage, Summary, Workdir

_log = logging.getLogger(__name__)

_KINDS = ("sasrec", "bert4rec")
# These decide only where a fit stops, so its checkpoints stay good when they change.
_STOPS = (".epochs", ".steps", ".patience")
_NO_EFFECT = ("train.max_minutes", "train.profile", "table.vectors", "cnn.dilated")


class Experiment:
    """Checks the settings, stores the inputs, and then builds each stage when it is asked for."""

    def __init__(self, workdir: Workdir, inputs: Inputs, command: str) -> None:
        self._workdir, self._inputs, self._command = workdir, inputs, command
        inputs.check_for(command)
        self._config = config = self._sized({})
        self._cells = self._table_cells() if command == "table" else {}

        recommenders = len(self._cells) or int(command in ("run", "train"))
        cnns = int(inputs.has_content and command != "word2vec")
        cnns += bool(self._cells and config.audio)
        pretrained = cnns or self._cells or command == "word2vec" or config.table.init != "scratch"
        self._budget = Budget(
            config.train.max_minutes, word2vec=bool(pretrained), cnn=cnns, recommender=recommenders
        )
        self._fitted: dict[str, Stage] = {}
        self.fits: dict[str, Summary] = {}

        inputs.store()
        workdir.write_json("config.json", flattened(config))
        cache_compilations()

    def _sized(self, changes: dict[str, Any]) -> Config:
        inputs = self._inputs
        if inputs.vectors:
            changes = changes | {"model.width": inputs.vectors[1].shape[1]}
        if self._command == "table" and inputs.has_content and not inputs.config.split.protocol:
            changes = changes | {"split.protocol": "cut"}
        return sized(overridden(inputs.config, changes), inputs.summary["entries"], hardware())

    def _table_cells(self) -> dict[str, Config]:
        config = self._config
        inits = {"scratch": "scratch", "word2vec": "word2vec"}
        if config.audio:
            inits |= {"cnn": "word2vec + cnn", "dilated_cnn": "word2vec + dilated_cnn"}
        elif config.features:
            inits |= {"cnn": "word2vec + features"}
        else:
            _log.warning("Without --audio or --features, the table has no rows for content.")
        return {
            f"{kind}, {label}": self._sized({"model.kind": kind, "table.init": init})
            for kind in _KINDS
            for init, label in inits.items()
        }

    @cached_property
    def _clips(self) -> Clips:
        content, catalog = self._inputs.content, self._inputs.playlists.catalog
        tracks = catalog.indices(content.ids)
        artists = catalog.frame["artist"].gather(tracks).rank("dense").fill_null(0).to_numpy()
        return Clips(content, tracks, self._inputs.sides(tracks), artists.astype(np.int32) - 1)

    @cached_property
    def _split_stage(self) -> Stage:
        playlists, read = self._inputs.playlists, self._inputs.summary["digest"]
        pool = None
        if self._config.split.protocol != "leave_one_out":
            pool = self._clips.tracks[self._clips.sides == Side.TEST]

        def fill(folder: Path) -> Summary:
            split_playlists(playlists.tracks, len(playlists.catalog), pool).save(folder)
            return {"playlists": read}

        recipe = [read, pool is not None and _checksum(pool)]
        return self._workdir.stage(self._slot("split"), recipe, fill)

    @cached_property
    def _split(self) -> Split:
        return Split.load(self._split_stage.folder)

    @cached_property
    def _rows(self) -> np.ndarray:
        return rows_of(self._split.vocabulary, len(self._inputs.playlists.catalog))

    def _slot(self, name: str) -> str:
        """Each protocol has its own stages, so `table` and `run` can share a workdir."""
        return f"{self._config.split.protocol}.{name}"

    def word2vec(self) -> Stage:
        split, given = self._split, self._inputs.vectors
        if given:
            stored = self._workdir.finished("vectors")
            learn = partial(
                copy_vectors, places=given[0], given=given[1], vocabulary=split.vocabulary
            )
            return self._fit("word2vec", "word2vec", (), [stored and stored.identity], learn)

        def skip_gram(fitting: Fitting) -> Summary:
            playlists = split.train
            if self._config.split.protocol == "paper":
                whole, rows = self._inputs.playlists.tracks, self._rows.copy()
                rows[rows < 0] = np.arange(len(split.vocabulary), len(rows))
                playlists = Ragged(rows[whole.values], whole.offsets)
            return learn_vectors(fitting, playlists, len(split.vocabulary))

        return self._fit("word2vec", "word2vec", ("word2vec.",), [], skip_gram)

    def cnn(self, config: Config | None = None) -> Stage:
        config, clips, word2vec = config or self._config, self._clips, self.word2vec()
        dilated = config.table.init == "dilated_cnn"
        dilated |= config.cnn.dilated and config.table.init != "cnn"
        front_end: FrontEnd = "features" if config.features else "dilated_cnn" if dilated else "cnn"
        vectors = np.load(word2vec.folder / VECTORS, mmap_mode="r")
        rows = self._rows[clips.tracks]
        learn = partial(learn_content, front_end=front_end, clips=clips, rows=rows, vectors=vectors)
        sources = [word2vec.identity, clips.content.fingerprint, _checksum(clips.sides)]
        sections = ("cnn.", "train.precision", "eval.validation_queries")
        return self._fit(
            "cnn", front_end, sections, sources, learn, labels=_checksum(clips.artists)
        )

    def recommender(self, cell: str | None = None) -> Stage:
        config = self._cells[cell] if cell else self._config
        swaps = config.table.init in ("cnn", "dilated_cnn")
        sources: list[str] = []
        pretrained = predicted = cnn = None
        if swaps or (self._inputs.has_content and not cell):
            cnn, clips = self.cnn(config), self._clips
            vectors = np.load(cnn.folder / PREDICTED, mmap_mode="r")
            tested = clips.sides == Side.TEST
            predicted = Predicted(vectors, clips.tracks, self._rows[clips.tracks], tested)
            sources += [cnn.identity] * swaps
        if config.table.init != "scratch":
            word2vec = self.word2vec()
            vectors = np.load(word2vec.folder / VECTORS, mmap_mode="r")
            swapped = swaps and predicted and with_test_rows(vectors, predicted)
            pretrained = swapped or vectors.__getitem__
            sources.append(word2vec.identity)

        def learn(fitting: Fitting) -> Summary:
            catalog = self._inputs.playlists.catalog
            summary = learn_recommender(fitting, self._split, catalog, pretrained, predicted)
            return summary | {
                "split_slot": self._slot("split"),
                "split": self._split_stage.identity,
            }

        slot = self._slot(f"{config.model.kind}.{config.table.init}") if cell else MODEL
        sections = ("model.", "table.", "train.", "eval.validation_queries")
        labels = [self._inputs.recipe, cnn and cnn.identity]
        name = cell or config.model.kind
        return self._fit("recommender", name, sections, sources, learn, labels, config, slot)

    def scores(self, slot: str = MODEL) -> Summary:
        return evaluated(self._workdir, slot, self._config.eval.queries)

    def table(self) -> Summary:
        for config in self._cells.values():  # first, so that the cells share equally what is left
            if config.table.init in ("cnn", "dilated_cnn"):
                self.cnn(config)
        self.word2vec()
        systems = {}
        for cell, config in self._cells.items():
            self.recommender(cell)
            scores = dict(self.scores(self._slot(f"{config.model.kind}.{config.table.init}")))
            systems[cell] = scores.pop("metrics")
        baselines = {name: of for name, of in scores["systems"].items() if name not in _KINDS}
        return (
            {"inputs": self._inputs.summary, "fits": self.fits}
            | scores
            | {"systems": systems | baselines}
        )

    def _fit(
        self,
        kind: str,
        name: str,
        sections: tuple[str, ...],
        sources: list[Any],
        learn: Callable[[Fitting], Summary],
        labels: Any = None,
        config: Config | None = None,
        slot: str | None = None,
    ) -> Stage:
        """A fit depends on `sections` of the settings and on `sources`.

        Its output also depends on `labels`; when only they change, the checkpoints are reused.
        """
        config, slot = config or self._config, slot or self._slot(name)
        if slot in self._fitted:
            return self._fitted[slot]
        settings = {
            setting: value
            for setting, value in flattened(config).items()
            if setting.startswith((*sections, "seed", "model.width")) and setting not in _NO_EFFECT
        }
        stops = {
            setting: settings.pop(setting) for setting in list(settings) if setting.endswith(_STOPS)
        }
        course = [settings, self._split_stage.identity, sources]
        recipe, minutes = [course, stops, labels], config.train.max_minutes

        def fill(out: Path) -> Summary:
            checkpoints, seconds = (
                self._workdir.fit_folder(slot, course),
                self._budget.allowance(kind),
            )
            summary = learn(Fitting(config, device_mesh(), out, checkpoints, seconds))
            return summary | {"max_minutes": minutes}

        # A single stage takes the earlier ones as they are, and its time limit is its own.
        asked = self._command in ("run", "table", kind.replace("recommender", "train"))
        stage = self._workdir.finished(slot, recipe)
        if stage and asked and stage.summary["out_of_time"]:
            stage = stage if stage.summary["max_minutes"] >= (minutes or math.inf) else None
        counted = asked or stage is None
        if stage is None:
            stage = self._workdir.build(slot, recipe, fill, together=True)
            self._workdir.delete_other_fits(slot, course)
        self._budget.spend(kind, stage.summary["seconds"] * counted)
        self._fitted[slot], self.fits[name] = stage, stage.summary
        return stage


def _checksum(array: np.ndarray) -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()
