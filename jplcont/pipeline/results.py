"""The last scores of `run` and of `table`, as a workdir keeps them."""

import json

from jplcont.system.files import reporting_damage
from jplcont.system.manifest import MODEL, Summary
from jplcont.system.workdir import Workdir

RESULTS, TABLE = "results.json", "table.json"


def stored_scores(workdir: Workdir, name: str, playlists: str | None = None) -> Summary | None:
    """None if they are of another model or test, or a table whose digest is not `playlists`."""
    if not (workdir.path / name).is_file():
        return None
    with reporting_damage(workdir.path / name):
        scores = json.loads((workdir.path / name).read_bytes())
    test = workdir.finished("test")
    if "test" in scores and scores["test"]["digest"] != (test and test.entry["recipe"]):
        return None
    if name == TABLE:
        return scores if scores["inputs"]["digest"] == playlists else None
    model = workdir.finished(MODEL)
    return scores if model and model.identity == scores.get("model") else None
