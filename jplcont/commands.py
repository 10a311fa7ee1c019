"""What each command does. JAX is imported only by those that need it."""

import warnings
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from jplcont import cluster
from jplcont.config import Columns
from jplcont.data.demo_corpus import write_demo_corpus
from jplcont.data.readers import read_playlists
from jplcont.errors import InputError, UnknownTracksWarning
from jplcont.experiment.inputs import Inputs
from jplcont.experiment.settings import Settings, check_trained_with
from jplcont.flags import Request
from jplcont.presets import configured
from jplcont.workdir import MODEL, Summary, Workdir

if TYPE_CHECKING:
    from jplcont.recommend import Recommender

Result = dict[str, Any]

_DEMO_WORKDIR = "runs/demo"
_DEMO_SETTINGS = {"cnn.epochs": 12, "train.epochs": 40}


def carry_out(request: Request) -> Result:
    if request.command == "recommend":
        return _recommend(request)
    cluster.join(configured("default", request.overrides).cluster)
    with closing(Workdir(request.workdir or _DEMO_WORKDIR)) as workdir:
        if request.overrides.get("spectrograms.machines", 1) > 1:
            return _spectrogram_share(request, workdir)
        if workdir.exists:
            workdir.claim()  # a new one is created only once its inputs have passed their checks
        return {"demo": _demo, "evaluate": _evaluate}.get(request.command, _stages)(
            request, workdir
        )


def _stages(request: Request, workdir: Workdir) -> Result:
    command = request.command
    settings = Settings.of(command, request.preset, request.overrides, workdir.settings)
    inputs = Inputs(workdir, settings)
    if command in ("prepare", "spectrograms"):
        inputs.check_for(command)
        inputs.store()
        extracted = {"spectrograms": inputs.extract()} if command == "spectrograms" else {}
        return {"inputs": inputs.summary} | extracted

    from jplcont.experiment.stages import Experiment

    experiment = Experiment(workdir, inputs, command)
    if command not in ("run", "table"):
        fit = {
            "word2vec": experiment.word2vec,
            "cnn": experiment.cnn,
            "train": experiment.recommender,
        }
        return fit[command]().summary | {"fits": experiment.fits.summaries}
    if command == "run":
        experiment.recommender()
    scores = experiment.table() if command == "table" else experiment.scores()
    result = {"inputs": inputs.summary, "fits": experiment.fits.summaries} | scores
    workdir.write_json("table.json" if command == "table" else "results.json", result)
    return result


def _evaluate(request: Request, workdir: Workdir) -> Result:
    from jplcont.bundle import Bundle
    from jplcont.experiment.evaluation import evaluated

    check_trained_with(
        Bundle.load(workdir.model().folder).config, request.preset, request.overrides
    )
    settings = Settings.of(request.command, None, request.overrides, workdir.settings)
    for name, fingerprint in settings.fingerprints.items():
        if fingerprint != workdir.settings["fingerprints"].get(name):
            raise InputError(f"--{name} has changed since it was read; `run` reads it again")
    result = evaluated(workdir, MODEL, settings.config.eval.queries)
    workdir.write_json("results.json", result)
    return result


def _spectrogram_share(request: Request, workdir: Workdir) -> Result:
    """Several machines run this at once, so it neither locks nor changes the manifest."""
    if request.command != "spectrograms" or workdir.finished("inputs") is None:
        raise InputError("--spectrograms.machines is for `spectrograms`, after `prepare`")
    settings = Settings.of(request.command, None, request.overrides, workdir.settings)
    inputs = Inputs(workdir, settings)
    inputs.check_for(request.command)
    return {"spectrograms": inputs.extract_share()}


def _demo(request: Request, workdir: Workdir) -> Result:
    stored = workdir.settings.get("overrides", {}).get("playlists")
    generated = workdir.finished("corpus")
    if stored and not (generated and Path(stored).parent.name == generated.identity):
        raise InputError(f"{workdir.path} holds your own data; give the demo another --workdir")
    if own := request.overrides.keys() & {"playlists", "tracks", "audio", "features"}:
        raise InputError(f"the demo generates its data; use `run` with --{min(own)}")

    def generate(folder: Path) -> Summary:
        write_demo_corpus(folder)
        return {}

    workdir.claim()
    corpus = workdir.stage("corpus", "demo", generate).folder
    files = {"playlists": "playlists.txt", "tracks": "tracks.csv", "audio": "audio"}
    paths = {flag: str(corpus / name) for flag, name in files.items()}
    overrides = _DEMO_SETTINGS | paths | request.overrides
    result = _stages(replace(request, command="run", overrides=overrides), workdir)
    seed = read_playlists(paths["playlists"]).to_lists()[0][:5]
    return {"generated": True} | result | _continued(_loaded(workdir.path), [seed], request.k)


def _recommend(request: Request) -> Result:
    assert request.workdir
    model, given = _loaded(Path(request.workdir)), dict(request.overrides)
    seeds = [request.track_ids]
    if "playlists" in given and not request.track_ids:
        columns = {name: given.pop(f"columns.{name}", "") for name in vars(Columns())}
        seeds = read_playlists(given.pop("playlists"), columns).to_lists()
    check_trained_with(model.config, request.preset, given)
    return _continued(model, seeds, request.k)


def _loaded(workdir: Path) -> "Recommender":
    from jplcont.recommend import Recommender
    from jplcont.runtime import cache_compilations

    cache_compilations()
    return Recommender.load(workdir)


def _continued(model: "Recommender", seeds: Sequence[list[str]], k: int) -> Result:
    with warnings.catch_warnings(action="ignore", category=UnknownTracksWarning):  # shown below
        answers = model.recommend_batch(seeds, k)
    return {
        "continuations": [
            {
                "seed": seed,
                "unknown": list(answer.unknown),
                "popular": answer.popular,
                "recommendations": msgspec.to_builtins(list(answer)),
            }
            for seed, answer in zip(seeds, answers, strict=True)
        ]
    }
