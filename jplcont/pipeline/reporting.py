"""Gathers what a workdir has to show, and has the report written."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from jplcont.data.catalog import Catalog
from jplcont.data.content import Content
from jplcont.data.splits import Split, sample
from jplcont.pipeline.content_vectors import TESTED
from jplcont.pipeline.evaluation import scored_fit
from jplcont.pipeline.grid import init_label
from jplcont.pipeline.stages import Experiment
from jplcont.pipeline.track_vectors import VECTORS, load_vectors
from jplcont.recommend.bundle import ENCODER, Bundle, load_params, read_description
from jplcont.recommend.recommender import Recommender
from jplcont.report.contents import Contents, Curve, Example, Norms, TrackMap
from jplcont.system import cluster
from jplcont.system.files import load_array
from jplcont.system.manifest import MODEL, STAGES, SUFFIX, Summary
from jplcont.system.workdir import Stage

_MAPPED, _NORMS, _EXAMPLES, _SHOWN = 1500, 2000, 4, 5
_PAGE = Path("report") / "report.html"


def write(experiment: Experiment, run: Summary | None, table: Summary | None) -> str:
    """The page's path. It is written again only if something on it would change."""
    workdir, inputs = experiment.workdir, experiment.inputs
    if any(one.get("older_copies", {}).get("left_out") for one in (run, table) if one):
        # Scores of release 0.3 or earlier, which lack that count, have the leak.
        run, table = (one if one and "older_copies" in one else None for one in (run, table))
    protocols = (table.get("protocols") or {table["protocol"]: table}) if table else {}
    fits = {
        cell: workdir.finished(cell) for one in protocols.values() for cell in one.get("cells", [])
    }
    fits = ({MODEL: scored_fit(workdir)} if run else {}) | fits
    models = {slot: stage for slot, stage in fits.items() if stage}
    widths = [
        experiment.changed({"model.width": width}, "").word2vec(f"word2vec_{width}")
        for width in inputs.config.report.width_list
    ]

    def used(kind: str) -> dict[Path, Stage]:
        """Each stage of that kind, with a model that was made from it."""
        stages = ((workdir.upstream(model, kind), model) for model in reversed(models.values()))
        return dict(reversed({stage.folder: model for stage, model in stages if stage}.items()))

    def fill(content: Content | None, split: Split | None, _: Path) -> Summary:
        from jplcont.report import write_report

        with_content = set(() if content is None else content.ids)
        catalog = inputs.playlists.catalog.take(split.vocabulary) if split else None
        curves = (_curve(workdir.fits, *one) for one in models.items())
        contents = Contents(
            inputs=inputs.summary,
            generated=Path(inputs.config.playlists or "").match(f"{STAGES}/corpus{SUFFIX}/*"),
            run=run,
            table=protocols,
            curves=[curve for curve in curves if curve.steps],
            track_map=_main_map(used("word2vec"), models, with_content),
            width_maps=[
                _map("Word2Vec", load_vectors(one), catalog, with_content)
                for one in widths
                if catalog
            ],
            norms=list(_norms(used("encoder"))),
            examples=_examples(experiment) if run else [],
        )
        (workdir.path / _PAGE).parent.mkdir(exist_ok=True)
        write_report(contents, (workdir.path / _PAGE).parent)
        return {}

    cache_key = [run, protocols, [stage.identity for stage in (*models.values(), *widths)]]
    # All processes look for the page before the leading one writes it.
    missing = cluster.highest(not (workdir.path / _PAGE).exists())
    if missing or not workdir.finished("report", cache_key):
        # These may build stages, which takes every process.
        content = inputs.content if inputs.has_content else None
        split = experiment.split if widths else None
        workdir.build("report", cache_key, partial(fill, content, split))
    return str(workdir.path / _PAGE)


def _curve(fits: Path, slot: str, model: Stage) -> Curve:
    config, steps, scores = read_description(model.folder)[0], [], []
    path = fits / model.origin.get("fit", "") / "metrics.jsonl"
    if path.is_file():
        for line in map(json.loads, path.read_text().splitlines()):
            if "validation_ndcg@10" in line and line["step"] <= model.summary["steps"]:
                steps.append(line["step"])
                scores.append(line["validation_ndcg@10"])
    init = "this run" if slot == MODEL else init_label(config)
    return Curve(config.split.protocol, config.model.kind, init, steps, scores)


def _map(title: str, vectors: np.ndarray, catalog: Catalog, with_content: set[str]) -> TrackMap:
    rows = sample(len(vectors), 2 * _MAPPED, 0)
    rows = np.random.default_rng(0).permutation(rows[vectors[rows].any(1)])[:_MAPPED]
    some = catalog.take(rows)
    has_content = np.array([track_id in with_content for track_id in some.ids])
    title, artists = f"{title}, width {vectors.shape[1]}", some.frame["artist"].to_list()
    return TrackMap(title, len(vectors), vectors[rows], artists, has_content)


def _main_map(
    word2vec: dict[Path, Stage], models: dict[str, Stage], with_content: set[str]
) -> TrackMap | None:
    if word2vec:
        folder, model = next(iter(word2vec.items()))
        catalog = Bundle.load(model.folder).catalog
        return _map("Word2Vec", load_array(folder / VECTORS), catalog, with_content)
    if not models:
        return None
    bundle = Bundle.load(next(iter(models.values())).folder)
    return _map("The recommender's track vectors", bundle.table, bundle.catalog, with_content)


def _norms(encoders: dict[Path, Stage]) -> Iterator[Norms]:
    """Of the first encoder of each kind."""
    tested = {str(load_params(f / ENCODER)["front_end"]) + _loss(f): f for f in reversed(encoders)}
    for name, folder in sorted(tested.items()):
        if (folder / TESTED).exists():
            arrays = load_params(folder / TESTED)
            some = sample(len(arrays["true"]), _NORMS, 0)
            yield Norms(name, **{key: values[some] for key, values in arrays.items()})


def _loss(encoder: Path) -> str:
    return ", trained to rank" if ".ranking" in encoder.name else ""


def _examples(experiment: Experiment) -> list[Example]:
    """A few whole playlists: after a part of one, the model would recite the rest."""
    playlists, model = experiment.inputs.playlists, Recommender.load(experiment.workdir.path)
    lists = playlists.tracks.take(np.flatnonzero(playlists.tracks.lengths > 0))
    lists = lists.take(sample(len(lists), _EXAMPLES, experiment.config.seed))

    def labels(catalog: Catalog) -> list[str]:
        rows = catalog.frame.select("track_id", "artist", "title").iter_rows()
        return [
            " - ".join(filter(None, [artist, title])) if title else own
            for own, artist, title in rows
        ]

    examples = []
    for seed in map(playlists.catalog.take, lists.to_lists()):
        known = seed.take(np.flatnonzero(model.catalog.indices(seed.ids) >= 0)).ids
        answer = model.recommend(known, _SHOWN, explain=True)
        listed = model.catalog.take(model.catalog.indices([track.track_id for track in answer]))
        reasons = [track.reason.source if track.reason else "" for track in answer]
        examples.append(Example(labels(seed)[-_SHOWN:], labels(listed), reasons))
    return examples
