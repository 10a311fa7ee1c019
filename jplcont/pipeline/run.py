"""From the inputs up to one command's stage. JAX is imported only for those that need it."""

from typing import Any

from jplcont.pipeline.inputs import Inputs
from jplcont.pipeline.remembered import Settings
from jplcont.pipeline.results import RESULTS, TABLE, stored_scores
from jplcont.system.manifest import Summary
from jplcont.system.workdir import Workdir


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
        run, table = stored_scores(workdir, RESULTS), scores
    else:
        experiment = experiment_for(workdir, inputs, command)
        fits: dict[str, Any] = {"word2vec": experiment.word2vec, "cnn": experiment.cnn}
        fit = fits.get(command, experiment.recommender)()
        if command != "run":
            overall = {
                "older_copies": experiment.splitter.copies,
                "fits": experiment.fits.summaries,
            }
            return experiment.fits.summary_of(fit) | overall
        run = scores = evaluated(workdir, settings.config.eval.queries)
        table = stored_scores(workdir, TABLE, inputs.summary["digest"])
    result = {"inputs": inputs.summary, "fits": experiment.fits.summaries} | scores
    name = TABLE if command == "table" else RESULTS
    workdir.write_json(name, result)  # first, so that nothing in the report can cost the scores
    if settings.config.report.enabled:
        result["report"] = reporting.write(experiment, run, table)
        workdir.write_json(name, result)
    return result
