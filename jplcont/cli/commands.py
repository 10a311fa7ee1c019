"""What each command does. JAX is imported only by those that need it."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from jplcont.cli.failures import outcome_of
from jplcont.cli.flags import Request
from jplcont.config.presets import configured
from jplcont.data.formats import read_playlists
from jplcont.errors import InputError
from jplcont.pipeline.inputs import Inputs
from jplcont.pipeline.older_settings import saved_settings
from jplcont.pipeline.remembered import Settings, check_trained_with
from jplcont.pipeline.results import RESULTS, TABLE, stored_scores
from jplcont.pipeline.run import run_stages
from jplcont.system import cluster
from jplcont.system.forks import check_not_forked
from jplcont.system.given import delete_unused_given
from jplcont.system.job import joining
from jplcont.system.manifest import MODEL, STAGES, Summary
from jplcont.system.workdir import Workdir

Result = dict[str, Any]

_WITH_A_MODEL = ("recommend", "similar", "add", "challenge")
_DEMO_WORKDIR = "runs/demo"
_DEMO_SETTINGS = {"cnn.epochs": 12, "train.epochs": 30}


def carry_out(request: Request) -> Result | None:
    """None in a process that leaves the result to another."""
    check_not_forked()
    if request.command in _WITH_A_MODEL:
        from jplcont.cli import model_commands

        return getattr(model_commands, request.command)(request)
    if request.command == "compare":
        from jplcont.pipeline.comparison import compare

        return compare([*filter(None, [request.workdir]), *request.words])
    with joining(configured("default", request.overrides).cluster, outcome_of):
        result = _in_workdir(request)
        return result if cluster.leading() else None


def _in_workdir(request: Request) -> Result:
    with closing(Workdir(request.workdir or _DEMO_WORKDIR)) as workdir:
        if request.overrides.get("spectrograms.machines", 1) > 1:
            return _spectrogram_share(request, workdir)
        if workdir.exists:
            workdir.claim()  # a new one is created only once its inputs have passed their checks
        own = {
            "demo": _demo,
            "evaluate": _evaluate,
            "report": _report,
            "export": _export,
            "prune": _prune,
        }
        return own.get(request.command, _stages)(request, workdir)


def _settings(request: Request, workdir: Workdir) -> Settings:
    return Settings.of(request.command, request.preset, request.overrides, saved_settings(workdir))


def _stages(request: Request, workdir: Workdir) -> Result:
    return run_stages(request.command, workdir, _settings(request, workdir))


def _check_model(request: Request, workdir: Workdir) -> Settings:
    """The workdir's settings, once it is clear that the flags describe its model."""
    from jplcont.recommend.bundle import read_description

    check_trained_with(
        read_description(workdir.model().folder)[0], request.preset, request.overrides
    )
    settings = _settings(replace(request, preset=None), workdir)
    for name, fingerprint in settings.fingerprints.items():
        if fingerprint != workdir.settings["fingerprints"].get(name):
            raise InputError(f"--{name} has changed since it was read; `run` reads it again")
    return settings


def _evaluate(request: Request, workdir: Workdir) -> Result:
    from jplcont.pipeline.evaluation import evaluated

    settings = _check_model(request, workdir)
    if request.options.lists or request.options.out:
        from jplcont.cli.outside_evaluation import evaluate_lists

        return evaluate_lists(request, workdir, settings.config.eval.queries)
    result = evaluated(workdir, settings.config.eval.queries)
    workdir.write_json(RESULTS, result)
    return result


def _report(request: Request, workdir: Workdir) -> Result:
    from jplcont.pipeline import reporting
    from jplcont.pipeline.evaluation import evaluated
    from jplcont.pipeline.stages import experiment_for

    only_table = (workdir.path / TABLE).is_file() and not workdir.finished(MODEL)
    settings = _settings(request, workdir) if only_table else _check_model(request, workdir)
    inputs, limit = Inputs(workdir, settings), settings.config.eval.queries
    run = stored_scores(workdir, RESULTS)
    table = stored_scores(workdir, TABLE, inputs.summary["digest"])
    if not (only_table and table) and (limit or not run):
        run = evaluated(workdir, limit)
    return {"report": reporting.write(experiment_for(workdir, inputs, "report"), run, table)}


def _export(request: Request, workdir: Workdir) -> Result:
    from jplcont.cli.overwriting import check_out
    from jplcont.pipeline.export import export, vector_files
    from jplcont.pipeline.stages import experiment_for
    from jplcont.recommend.bundle import EXPORTED

    if cluster.joined():  # each process would write the same files
        raise InputError("export runs in one process; leave out --cluster.*")
    inputs = Inputs(workdir, _check_model(request, workdir))
    out = Path(request.options.out or workdir.path / "export").expanduser()
    check_out([out / name for name in (EXPORTED, *vector_files(inputs.has_content))], request)
    return export(experiment_for(workdir, inputs, "export"), out)


def _prune(request: Request, workdir: Workdir) -> Result:
    if not workdir.exists:
        raise InputError(f"{workdir.path} is not a jplcont workdir; `run` makes one")

    def size() -> int:
        folders = workdir.path / STAGES, workdir.fits
        return sum(path.lstat().st_size for one in folders for path in one.rglob("*"))

    before = size()
    workdir.thin(spares=False)
    delete_unused_given(workdir.path, workdir.manifest)
    return {"freed_bytes": before - size()}


def _spectrogram_share(request: Request, workdir: Workdir) -> Result:
    """Several machines run this at once, so it neither locks nor changes the manifest."""
    if request.command != "spectrograms" or workdir.finished("inputs") is None:
        raise InputError("--spectrograms.machines is for `spectrograms`, after `prepare`")
    inputs = Inputs(workdir, _settings(replace(request, preset=None), workdir))
    inputs.check_for(request.command)
    return {"spectrograms": inputs.extract_share()}


def _demo(request: Request, workdir: Workdir) -> Result:
    from jplcont.cli import model_commands
    from jplcont.data.demo_corpus import write_demo_corpus

    stored = workdir.settings.get("overrides", {}).get("playlists")
    generated = workdir.finished("corpus")
    if stored and not (generated and Path(stored).parent.name == generated.folder.name):
        raise InputError(f"{workdir.path} holds your own data; give the demo another --workdir")
    if own := request.overrides.keys() & {"playlists", "test", "tracks", "audio", "features"}:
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
    asked = replace(request, words=seed, workdir=str(workdir.path), preset=None, overrides={})
    return {"generated": True} | result | model_commands.recommend(asked)
