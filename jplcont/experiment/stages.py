"""What each stage depends on, so that it reruns when any of that changes and at no other time."""

import logging
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from jplcont.config import Config, flattened, overridden
from jplcont.data.checksum import checksum
from jplcont.data.ragged import Ragged
from jplcont.data.splits import Side, Split, rows_of, split_playlists
from jplcont.experiment.budget import Budget
from jplcont.experiment.content_vectors import PREDICTED, Clips, learn_content
from jplcont.experiment.evaluation import evaluated
from jplcont.experiment.fits import Fits, Plan
from jplcont.experiment.fitting import Fitting
from jplcont.experiment.inputs import Inputs
from jplcont.experiment.recommender import Predicted, learn_recommender, with_test_rows
from jplcont.experiment.track_vectors import VECTORS, copy_vectors, learn_vectors
from jplcont.models.cnn import FrontEnd
from jplcont.presets import sized
from jplcont.runtime import cache_compilations, hardware
from jplcont.workdir import MODEL, Stage, Summary, Workdir

_log = logging.getLogger(__name__)

_KINDS = ("sasrec", "bert4rec")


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
        counts = {"word2vec": int(bool(pretrained)), "cnn": cnns, "train": recommenders}
        self.fits = Fits(workdir, command, Budget(config.train.max_minutes, **counts))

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

        recipe = [read, pool is not None and checksum(pool)]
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

        def learn(fitting: Fitting) -> Summary:
            if given:
                return copy_vectors(fitting, *given, split.vocabulary)
            playlists = split.train
            if self._config.split.protocol == "paper":
                whole, rows = self._inputs.playlists.tracks, self._rows.copy()
                rows[rows < 0] = np.arange(len(split.vocabulary), len(rows))
                playlists = Ragged(rows[whole.values], whole.offsets)
            return learn_vectors(fitting, playlists, len(split.vocabulary))

        name = "your vectors" if given else "word2vec"
        sources = [self._split_stage.identity, self._inputs.vector_digest]
        plan = Plan("word2vec", name, self._slot("word2vec"), self._config, sources)
        return self.fits.stage(plan, learn)

    def cnn(self, config: Config | None = None) -> Stage:
        config, clips, word2vec = config or self._config, self._clips, self.word2vec()
        dilated = config.table.init == "dilated_cnn"
        dilated |= config.cnn.dilated and config.table.init != "cnn"
        front_end: FrontEnd = "features" if config.features else "dilated_cnn" if dilated else "cnn"
        vectors = np.load(word2vec.folder / VECTORS, mmap_mode="r")
        rows = self._rows[clips.tracks]
        learn = partial(learn_content, front_end=front_end, clips=clips, rows=rows, vectors=vectors)
        sources = [word2vec.identity, clips.content.fingerprint, checksum(clips.sides)]
        slot, labels = self._slot(front_end), checksum(clips.tracks, clips.artists)
        return self.fits.stage(Plan("cnn", front_end, slot, config, sources, labels), learn)

    def recommender(self, cell: str | None = None) -> Stage:
        """The model that answers, or that of one cell of the table."""
        config, split = self._cells[cell] if cell else self._config, self._split_stage.identity
        swaps = config.table.init in ("cnn", "dilated_cnn")
        sources: list[str] = [split]
        labels: list[Any] = [self._inputs.recipe]
        pretrained = predicted = None
        if swaps or (self._inputs.has_content and not cell):
            cnn, clips = self.cnn(config), self._clips
            guesses = np.load(cnn.folder / PREDICTED, mmap_mode="r")
            tested = clips.sides == Side.TEST
            predicted = Predicted(guesses, clips.tracks, self._rows[clips.tracks], tested)
            (sources if swaps else labels).append(cnn.identity)
        if config.table.init != "scratch":
            word2vec = self.word2vec()
            vectors = np.load(word2vec.folder / VECTORS, mmap_mode="r")
            pretrained = with_test_rows(vectors, predicted if swaps else None)
            sources.append(word2vec.identity)

        def learn(fitting: Fitting) -> Summary:
            catalog = self._inputs.playlists.catalog
            summary = learn_recommender(fitting, self._split, catalog, pretrained, predicted)
            return summary | {"split_slot": self._slot("split"), "split": split}

        name = cell or config.model.kind
        plan = Plan("train", name, self._model_slot(cell), config, sources, labels)
        return self.fits.stage(plan, learn)

    def _model_slot(self, cell: str | None) -> str:
        if cell is None:
            return MODEL
        return self._slot(f"{self._cells[cell].model.kind}.{self._cells[cell].table.init}")

    def scores(self, cell: str | None = None) -> Summary:
        return evaluated(self._workdir, self._model_slot(cell), self._config.eval.queries)

    def table(self) -> Summary:
        self.word2vec()
        for config in self._cells.values():  # first, so that the cells share equally what is left
            if config.table.init in ("cnn", "dilated_cnn"):
                self.cnn(config)
        systems = {}
        for cell in self._cells:
            self.recommender(cell)
            scores = dict(self.scores(cell))
            systems[cell] = scores.pop("metrics")
        baselines = {name: of for name, of in scores["systems"].items() if name not in _KINDS}
        return scores | {"systems": systems | baselines}
