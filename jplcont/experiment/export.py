"""A model's vectors, and the model as a folder that works wherever it is moved."""

import shutil
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

from jplcont import additions
from jplcont.bundle import DESCRIPTION, EXPORTED
from jplcont.data.stored import flush_to_disk
from jplcont.data.vector_export import write_vectors
from jplcont.errors import InputError
from jplcont.experiment.stages import Experiment
from jplcont.experiment.track_vectors import load_vectors
from jplcont.experiment.unplayed import Predicted
from jplcont.recommend import Recommender
from jplcont.workdir import Summary

_NAMES = [EXPORTED, *map(".".join, product(("final", "word2vec", "content"), ("npz", "txt")))]


def export(experiment: Experiment, out: Path) -> Summary:
    workdir, catalog = experiment.workdir, experiment.inputs.playlists.catalog
    target = out / EXPORTED
    if not (target / DESCRIPTION).exists():  # or else those are an earlier export's
        for path in filter(Path.exists, map(out.joinpath, _NAMES)):
            raise InputError(f"{path} would be overwritten; give --out another folder")
    model = Recommender.load(workdir.path)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".partial-") as scratch:
        fresh = shutil.copytree(workdir.model().folder, Path(scratch) / "new")
        for home in target, workdir.path:  # tracks may have been added to the earlier export
            if (home / additions.FOLDER).is_dir():
                shutil.copytree(
                    home / additions.FOLDER, fresh / additions.FOLDER, dirs_exist_ok=True
                )
        flush_to_disk(fresh)
        if target.exists():
            target.rename(Path(scratch) / "old")
        fresh.rename(target)

    vectors, tracks = load_vectors(experiment.word2vec()), experiment.split.vocabulary
    played = np.count_nonzero(experiment.split.counts())
    files = write_vectors(out / "final", model.catalog.ids, model.vectors())
    files += write_vectors(out / "word2vec", catalog.take(tracks[:played]).ids, vectors[:played])
    if experiment.inputs.has_content:
        predicted = Predicted.load(experiment.cnn().folder)
        files += write_vectors(
            out / "content", catalog.take(predicted.tracks).ids, predicted.vectors
        )
    return {"exported": [str(path) for path in (target, *files)]}
