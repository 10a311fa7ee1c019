"""From the inputs up to one command's stage. JAX is imported only for those that need it."""

import json
from typing import Any

from jplcont.pipeline.inputs import Inputs
from jplcont.pipeline.remembered import Settings
from jplcont.system.files import reporting_damage
from jplcont.system.manifest import MODEL, Summary
from jplcont.system.workdir import Workdir

RESULTS, TABLE = "results.json", "table.json"


def run_stages(command: str, workdir: Workdir, settings: Settings) -> Summary:
    inputs = Inputs(workdir, settings)
    if command in ("prepare", "spectrograms"):
        inputs.check_for(command)
        inputs.store()
        extracted = {"spectrograms": inputs.extract()} if command == "spectrograms" else {}
        return {"inputs": inputs.summary} | extracted

    from jplcont.pipeline import grid, reporting
    from jplcont.pipeline.evaluation import evaluated
    from jplcont.pipeline.stages import experiment_for

    table: Summary | None
    if command == "table":
        experiment, scores = grid.table(workdir, inputs, settings)
        run, table = stored_scores(workdir, RESULTS, inputs), scores
    else:
        experiment = experiment_for(workdir, inputs, command)
        fits: dict[str, Any] = {"word2vec": experiment.word2vec, "cnn": experiment.cnn}
        fit = fits.get(command, experiment.recommender)()
        if command != "run":
            overall = {"older_copies": experiment.copies, "fits": experiment.fits.summaries}
            return experiment.fits.summary_of(fit) | overall
        run = scores = evaluated(workdir, settings.config.eval.queries)
        table = stored_scores(workdir, TABLE, inputs)
    result = {"inputs": inputs.summary, "fits": experiment.fits.summaries} | scores
    name = TABLE if command == "table" else RESULTS
    workdir.write_json(name, result)  # first, so that nothing in the report can cost the scores
    if settings.config.report.enabled:
        result["report"] = reporting.write(experiment, run, table)
        workdir.write_json(name, result)
    return result


def stored_scores(workdir: Workdir, name: str, inputs: Inputs) -> Summary | None:
    """Earlier scores, unless they are of other playlists or of another model."""
    if not (workdir.path / name).is_file():
        return None
    with reporting_damage(workdir.path / name):
        scores = json.loads((workdir.path / name).read_bytes())
    model = workdir.finished(MODEL)
    if name == RESULTS:
        return scores if model and model.identity == scores.get("model") else None
    return scores if scores["inputs"]["digest"] == inputs.summary["digest"] else None
