"""The paper's Table 1: each recommender from each starting table, by protocol and seed."""

import logging
from typing import Any, get_args

from jplcont.config.settings import Config, SplitConfig, overridden
from jplcont.errors import InputError
from jplcont.eval.scores import Outcomes
from jplcont.pipeline.choices import SIZES
from jplcont.pipeline.evaluation import Evaluation
from jplcont.pipeline.inputs import Inputs
from jplcont.pipeline.remembered import TABLE_KINDS, Settings, cell_config
from jplcont.pipeline.stages import Experiment, begin, sized_for
from jplcont.system.manifest import Summary
from jplcont.system.workdir import Workdir

_log = logging.getLogger(__name__)
_PROTOCOLS = get_args(SplitConfig.__annotations__["protocol"])
_PLAIN_INITS = ("scratch", "word2vec")
_FIRST_ROW = "sasrec, scratch"


def _protocols(inputs: Inputs) -> list[str]:
    config = inputs.config
    usual = "cut" if inputs.has_content and not config.test else "leave_one_out"
    asked = config.eval.protocols or config.split.protocol or usual
    names = [name.strip().lower() for name in asked.split(",")]
    for name in names:
        if name not in _PROTOCOLS:
            raise InputError(f"--eval.protocols: {name!r} is none of {', '.join(_PROTOCOLS)}")
    inputs.check_protocols(names)
    return list(dict.fromkeys(names))


def init_label(config: Config) -> str:
    init = config.table.init
    content = "features" if config.features else init
    return init if init in _PLAIN_INITS else f"word2vec + {content}"


def _content_inits(config: Config) -> tuple[str, ...]:
    if not (config.audio or config.features):
        _log.warning("Without --audio or --features, the table has no rows for content.")
    return ("cnn", "dilated_cnn") if config.audio else ("cnn",) if config.features else ()


def table(workdir: Workdir, inputs: Inputs, settings: Settings) -> tuple[Experiment, Summary]:
    """The first protocol's scores, and those of each under "protocols"."""
    protocols, inits = _protocols(inputs), _content_inits(inputs.config)
    seeds = inputs.config.eval.seeds

    def config_of(changes: dict[str, Any]) -> Config:
        cell = {"split.protocol": protocols[0]} | changes
        return sized_for(inputs, cell_config(settings.preset, settings.overrides, cell), SIZES)

    configs = [
        config_of({"model.kind": kind, "table.init": init})
        for kind in TABLE_KINDS
        for init in (*_PLAIN_INITS, *inits)
    ]
    cells = {f"{cell.model.kind}, {init_label(cell)}": cell for cell in configs}
    swapped = configs[len(_PLAIN_INITS) :][: len(inits)]
    config, repeats = config_of({}), len(protocols) * seeds
    counts = {"word2vec": repeats, "cnn": repeats * len(inits), "train": repeats * len(cells)}
    first = Experiment(workdir, inputs, config, begin(workdir, inputs, "table", config, **counts))

    experiments: dict[str, list[Experiment]] = {protocol: [] for protocol in protocols}
    for protocol in protocols:
        for seed in range(config.seed, config.seed + seeds):
            label = f"{protocol}: " if len(protocols) > 1 else ""
            if seeds > 1:
                label += f"seed {seed}: "
            experiment = first.changed({"split.protocol": protocol, "seed": seed}, label)
            experiments[protocol].append(experiment)
            experiment.word2vec()
            for cell in swapped:  # first, so that the cells share equally what is left
                experiment.cnn(_within(experiment, cell))
    scores = {protocol: _scores(each, cells, swapped) for protocol, each in experiments.items()}
    return first, {"fits": first.fits.summaries} | scores[protocols[0]] | {"protocols": scores}


def _within(experiment: Experiment, cell: Config) -> Config:
    config = experiment.config
    return overridden(cell, {"split.protocol": config.split.protocol, "seed": config.seed})


def _scores(
    experiments: list[Experiment], cells: dict[str, Config], swapped: list[Config]
) -> Summary:
    first, config = experiments[0], experiments[0].config
    evaluation = Evaluation(first.workdir, first.split_stage, config, config.eval.queries)
    outcomes: Outcomes = {name: [] for name in cells}
    slots = []
    for experiment in experiments:
        for name, cell in cells.items():
            slot = experiment.slot(f"{cell.model.kind}.{cell.table.init}")
            model = experiment.scored(_within(experiment, cell), name, slot, cell=True)
            outcomes[name] += evaluation.of_model(slot, model)[cell.model.kind]
            slots.append(slot)
    encoder = first.cnn(_within(first, swapped[0])) if swapped else None
    baselines = evaluation.of_baselines(config.split.protocol, first.word2vec(), encoder)
    # Under `cold` the first row misses every cold target, so there is nothing to learn from it.
    compared_with = list(baselines) if config.split.protocol == "cold" else [_FIRST_ROW]
    seeds = [experiment.config.seed for experiment in experiments]
    return evaluation.scores(outcomes | baselines, compared_with) | {
        "seeds": seeds,
        "cells": slots,
    }
