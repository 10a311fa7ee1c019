"""What each command does. JAX is imported only by those that need it."""

import warnings
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from jplcont import cluster
from jplcont.data.demo_corpus import write_demo_corpus
from jplcont.data.readers import read_playlists
from jplcont.errors import InputError
from jplcont.experiment.inputs import Inputs
from jplcont.experiment.settings import Settings
from jplcont.flags import Request
from jplcont.presets import configured
from jplcont.workdir import MODEL, Summary, Workdir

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
    if command == "table":
        result = experiment.table()
        workdir.write_json("table.json", result)
        return result
    if command == "run":
        experiment.recommender()
        result = {"inputs": inputs.summary, "fits": experiment.fits} | experiment.scores()
        workdir.write_json("results.json", result)
        return result
    fit = {"word2vec": experiment.word2vec, "cnn": experiment.cnn, "train": experiment.recommender}
    return fit[command]().summary | {"fits": experiment.fits}


def _evaluate(request: Request, workdir: Workdir) -> Result:
    from jplcont.experiment.evaluation import check_settings, evaluated

    check_settings(workdir, request.preset, request.overrides)
    result = evaluated(workdir, MODEL, request.overrides.get("eval.queries"))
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
    if workdir.finished("inputs") and not workdir.finished("corpus"):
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
    return {"generated": True} | result | _continued(workdir.path, [seed], request.k)


def _recommend(request: Request) -> Result:
    if other := [name for name in request.overrides if not name.startswith(("playlists", "col"))]:
        raise InputError(f"--{other[0]} does not apply to recommend, which uses the trained model")
    config, seeds = configured("default", request.overrides), [request.track_ids]
    if config.playlists:
        if request.track_ids:
            raise InputError("give recommend either track ids or --playlists, not both")
        seeds = read_playlists(config.playlists, vars(config.columns)).to_lists()
    assert request.workdir
    return _continued(Path(request.workdir), seeds, request.k)


def _continued(workdir: Path, seeds: Sequence[list[str]], k: int) -> Result:
    from jplcont.recommend import Recommender, UnknownTracksWarning
    from jplcont.runtime import cache_compilations

    cache_compilations()
    with warnings.catch_warnings(action="ignore", category=UnknownTracksWarning):  # shown below
        answers = Recommender.load(workdir).recommend_batch(seeds, k)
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
