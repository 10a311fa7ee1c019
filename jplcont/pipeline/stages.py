"""What each stage depends on, so that it reruns when any of that changes and at no other time."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from jplcont.config.settings import WITH_CONTENT, Config, filled, flattened, overridden
from jplcont.data.groups import group_numbers, shared_groups
from jplcont.data.ragged import Ragged
from jplcont.data.splits import Partition, Split, rows_of
from jplcont.errors import InputError
from jplcont.models.content import encoder_name
from jplcont.models.sequence import BUILT_IN
from jplcont.models.sequence.registered import check_reach, code_digest
from jplcont.pipeline.budget import Budget
from jplcont.pipeline.cold_start import Predicted, with_test_rows
from jplcont.pipeline.content_vectors import Clips, learn_content
from jplcont.pipeline.fit_cache import Fits
from jplcont.pipeline.fitting import Fitting
from jplcont.pipeline.inputs import Inputs
from jplcont.pipeline.memory import check_memory
from jplcont.pipeline.model_training import TrainingInputs, learn_scored, learn_served
from jplcont.pipeline.plan import Plan
from jplcont.pipeline.sizing import sized
from jplcont.pipeline.splitting import Splitter
from jplcont.pipeline.track_vectors import copy_vectors, learn_vectors, load_vectors
from jplcont.recommend.bundle import ENCODER, FIRST_FEATURES, Bundle
from jplcont.retrieval.candidates import feature_names
from jplcont.retrieval.sources import SOURCES
from jplcont.system.checksum import checksum
from jplcont.system.hardware import cache_compilations, hardware, memory_limit, warn_of_unused_gpu
from jplcont.system.manifest import MODEL, SCORED, SERVED, Summary
from jplcont.system.workdir import Stage, Workdir

_ENCODER_LAYOUT = 2  # a stage with older files is written again from its checkpoint


def sized_for(inputs: Inputs, asked: Config, kinds: Iterable[str]) -> Config:
    """With the sizes of the fits that it continues, and otherwise with those of this hardware.

    They are remembered for these `kinds` of fit.
    """
    config, entries = asked, inputs.summary["entries"]
    width = inputs.vectors[1].shape[1] if inputs.vectors else None
    if width:
        config = overridden(config, {"model.width": width})
    clips = inputs.summary.get("with_audio") or inputs.summary.get("with_features", 0)
    config = sized(filled(config, inputs.choices.sizes(asked, width)), entries, hardware(), clips)
    inputs.choices.remember_sizes(kinds, asked, config)
    return config


def begin(workdir: Workdir, inputs: Inputs, command: str, config: Config, **fits: int) -> Fits:
    """Once every check has passed: store the inputs, and share the time among these `fits`."""
    inputs.check_for(command)
    if inputs.has_content:
        encoder_name(config)
    if (widths := config.report.width_list) and command in ("run", "table", "report"):
        if inputs.vectors:
            raise InputError("--report.widths fits Word2Vec, and does not go with --table.vectors")
        fits["word2vec"] += len(widths)
    warn_of_unused_gpu()
    if command not in ("report", "export"):
        kinds = [kind for kind, count in fits.items() if count]
        check_memory(config, inputs.summary["tracks"], hardware().devices, memory_limit(), kinds)
    inputs.store()
    workdir.write_json("config.json", flattened(config))
    cache_compilations()
    return Fits(workdir, command, inputs.settings, Budget(config.train.max_minutes, **fits))


def experiment_for(workdir: Workdir, inputs: Inputs, command: str) -> "Experiment":
    train = command in ("run", "train")
    cnn = inputs.has_content and command not in ("word2vec", "report")
    asked = inputs.config
    pretrained = sized_for(inputs, asked, ()).table.init != "scratch"
    word2vec = cnn or command in ("word2vec", "export") or (train and pretrained)
    counts = {"word2vec": word2vec, "cnn": cnn, "train": train}
    kinds = [kind for kind, needed in counts.items() if needed]
    config = sized_for(inputs, asked, kinds)
    if command == "run":
        inputs.choices.forget_older_split()
    elif asked.split.keep_copies is None and inputs.choices.has_older_split(kinds, config):
        config = overridden(config, {"split.keep_copies": True})
    counts[SERVED] = train and config.train.served
    return Experiment(workdir, inputs, config, begin(workdir, inputs, command, config, **counts))


@dataclass(frozen=True, eq=False)
class Experiment:
    """Builds each stage when it is asked for. The split always follows the user's own seed."""

    workdir: Workdir
    inputs: Inputs
    config: Config
    fits: Fits
    label: str = ""  # tells its fits from those of other experiments of the same command

    def changed(self, values: dict[str, Any], label: str) -> "Experiment":
        return replace(self, config=overridden(self.config, values), label=label)

    @cached_property
    def _clips(self) -> Clips:
        content, catalog = self.inputs.content, self.inputs.playlists.catalog
        tracks = catalog.indices(content.ids)
        artists = catalog.frame["artist"].gather(tracks).rank("dense").fill_null(0).to_numpy()
        return Clips(content, tracks, self.inputs.partitions(tracks), artists.astype(np.int32) - 1)

    @cached_property
    def splitter(self) -> Splitter:
        pool = None
        if self.config.split.protocol in WITH_CONTENT:
            pool = self._clips.tracks[self._clips.partitions == Partition.TEST]
        return Splitter(self.inputs, self.config, pool)

    @cached_property
    def split_stage(self) -> Stage:
        return self.splitter.stage(self.workdir)

    @cached_property
    def split(self) -> Split:
        return Split.load(self.split_stage.folder)

    @cached_property
    def _rows(self) -> np.ndarray:
        return rows_of(self.split.vocabulary, len(self.inputs.playlists.catalog))

    @cached_property
    def _shared_groups(self) -> np.ndarray:
        numbers = group_numbers(self.inputs.playlists.catalog.take(self.split.vocabulary))
        numbers[self.split.counts() == 0] = -1
        return shared_groups(numbers)

    def slot(self, name: str) -> str:
        """Each protocol and further seed has its own stages, so they can share a workdir."""
        repeat = self.config.seed - self.inputs.config.seed
        return f"{self.config.split.protocol}.{name}" + (f".{repeat}" if repeat else "")

    def word2vec(self, name: str = "word2vec") -> Stage:
        split, given = self.split, self.inputs.vectors

        def learn(fitting: Fitting) -> Summary:
            if given:
                return copy_vectors(fitting, *given, split.vocabulary)
            playlists = split.train
            if self.config.split.protocol == "paper":
                whole, rows = self.splitter.scored_playlists, self._rows.copy()
                rows[rows < 0] = np.arange(len(split.vocabulary), len(rows))
                playlists = Ragged(rows[whole.values], whole.offsets)
            return learn_vectors(fitting, playlists, len(split.vocabulary))

        shown = self.label + ("your vectors" if given else name)
        upstream = [self.split_stage.identity, self.inputs.vector_digest]
        plan = Plan("word2vec", shown, self.slot(name), self.config, upstream)
        return self.fits.stage(plan, learn)

    def cnn(self, config: Config | None = None) -> Stage:
        config, clips, word2vec = config or self.config, self._clips, self.word2vec()
        front_end = encoder_name(config)
        learn = partial(
            learn_content,
            front_end=front_end,
            clips=clips,
            rows=self._rows[clips.tracks],
            vectors=load_vectors(word2vec),
            playlists=self.split.train,
        )
        upstream = [word2vec.identity, clips.content.fingerprint, checksum(clips.partitions)]
        slot = self.slot(f"{front_end}.ranking" if config.cnn.loss == "ranking" else front_end)
        labels = [checksum(clips.tracks, clips.artists), _ENCODER_LAYOUT]
        plan = Plan("cnn", self.label + front_end, slot, config, upstream, labels)
        return self.fits.stage(plan, learn)

    def _training_inputs(self, encoder: Stage | None) -> TrainingInputs:
        playlists = replace(self.inputs.playlists, tracks=self.splitter.known_playlists)
        if encoder is None:
            return TrainingInputs(playlists)
        predicted = Predicted.load(encoder.folder)
        return TrainingInputs(playlists, predicted, encoder.folder / ENCODER)

    def scored(self, config: Config, name: str, slot: str, *, cell: bool = False) -> Stage:
        """A fit that never sees a held-out position. A table's cell uses content only to start."""
        split, swaps = self.split_stage.identity, config.table.swapped
        uses_content = self.inputs.has_content and not cell
        encoder = self.cnn(config) if swaps or uses_content else None
        word2vec = self.word2vec() if encoder or config.table.init != "scratch" else None
        training, pretrained = self._training_inputs(encoder), None

        upstream: list[str] = [split]
        labels: list[Any] = [self.inputs.cache_key]
        if encoder and not swaps:
            labels.append(encoder.identity)
        if config.rerank.enabled:
            labels.append(vars(config.rerank))
            if feature_names(SOURCES) != FIRST_FEATURES:  # the keys of stored rankers name none
                labels.append(feature_names(SOURCES))
        if encoder and (swaps or config.table.content_dropout):
            upstream.append(encoder.identity)
        if word2vec and config.table.init != "scratch":
            predicted = training.predicted if swaps else None
            pretrained = with_test_rows(load_vectors(word2vec), predicted)
            upstream.append(word2vec.identity)
        groups = self._shared_groups if config.table.groups else None
        if groups is not None and groups.size:
            upstream.append(checksum(groups))
        if config.model.kind not in BUILT_IN:
            upstream.append(code_digest(config.model))
            check_reach(config.model)

        def learn(fitting: Fitting) -> Summary:
            summary = learn_scored(fitting, self.split, training, pretrained, groups)
            used = {
                "word2vec": word2vec and word2vec.identity,
                "encoder": encoder and encoder.identity,
            }
            return summary | used | {"split": split}

        fit_slot = "" if cell else MODEL
        plan = Plan("train", self.label + name, slot, config, upstream, labels, fit_slot)
        return self.fits.stage(plan, learn)

    def recommender(self) -> Stage:
        """Builds the model that answers, and gives its scored fit."""
        config = self.config
        scored = self.scored(config, config.model.kind, SCORED if config.train.served else MODEL)

        def learn(fitting: Fitting) -> Summary:
            training = self._training_inputs(self.workdir.upstream(scored, "encoder"))
            bundle, steps = Bundle.load(scored.folder), scored.summary["best_step"]
            return learn_served(fitting, bundle, steps, training) | {"scored": scored.identity}

        if config.train.served:
            name = f"{config.model.kind} on all positions"
            plan = Plan(SERVED, name, MODEL, config, [scored.identity], fit_slot=SERVED)
            self.fits.stage(plan, learn)
        return scored
