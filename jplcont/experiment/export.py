"""A model's vectors, and the model as a folder that works wherever it is moved."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np

from jplcont import additions
from jplcont.bundle import CHECKSUMS, ENCODER, EXPORTED, FILES, is_bundle, seal
from jplcont.data.checksum import file_checksums
from jplcont.data.store import write_atomically
from jplcont.data.stored import flush_to_disk, reporting_damage
from jplcont.data.vector_export import write_vectors
from jplcont.errors import InputError
from jplcont.experiment.stages import Experiment
from jplcont.experiment.track_vectors import load_vectors
from jplcont.experiment.unplayed import Predicted
from jplcont.manifest import Summary
from jplcont.recommend import Recommender

_RECORD = "exported.json"  # in the model's folder: the checksums of each vector file beside it


def vector_files(has_content: bool) -> list[str]:
    stems = ["final", "word2vec", "content"] if has_content else ["final", "word2vec"]
    return [f"{stem}.{suffix}" for stem in stems for suffix in ("npz", "txt")]


def export(experiment: Experiment, out: Path) -> Summary:
    """It replaces the files of an earlier export, one by one, and touches no others."""
    workdir, target = experiment.workdir, out / EXPORTED
    names, earlier = vector_files(experiment.inputs.has_content), _earlier_vectors(out)
    taken = [out / name for name in names if name not in earlier]
    if not is_bundle(target):
        taken.append(target)
    for path in taken:
        if path.exists() or path.is_symlink():
            raise InputError(
                f"{path} would be overwritten, and no export wrote it; give --out another folder"
            )

    model = Recommender.load(workdir.path)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".partial-") as scratch:
        fresh = Path(scratch)
        _write_vectors(experiment, model, fresh)
        shutil.copytree(workdir.model().folder, fresh / EXPORTED)
        if not (fresh / EXPORTED / CHECKSUMS).exists():
            seal(fresh / EXPORTED)
        if (added := workdir.path / additions.FOLDER).is_dir():
            shutil.copytree(added, fresh / EXPORTED / additions.FOLDER, dirs_exist_ok=True)
        # With the earlier checksums too, so that an export which is killed can be repeated.
        record = {name: [one] for name, one in earlier.items()}
        for name, one in file_checksums(fresh, names).items():
            record.setdefault(name, []).append(one)
        write_atomically(fresh / EXPORTED / _RECORD, json.dumps(record, indent=1))
        flush_to_disk(fresh)

        _move_model(fresh / EXPORTED, target)
        for name in names:
            (fresh / name).replace(out / name)
        for name in earlier.keys() - names:
            (out / name).unlink()
    return {"exported": [str(out / name) for name in (EXPORTED, *names)]}


def _earlier_vectors(out: Path) -> dict[str, str]:
    """The checksums of the vector files that are as an earlier export left them."""
    target = out / EXPORTED
    if not is_bundle(target):
        return {}
    found = file_checksums(out, [name for name in vector_files(True) if (out / name).is_file()])
    if (target / _RECORD).exists():
        with reporting_damage(target):
            record = json.loads((target / _RECORD).read_bytes())
        return {name: one for name, one in found.items() if one in record.get(name, [])}
    if (target / CHECKSUMS).exists():  # a model that was copied here, and not exported
        return {}
    written = vector_files((target / ENCODER).exists())  # releases up to 0.3 kept no record
    return {name: one for name, one in found.items() if name in written}


def _move_model(fresh: Path, target: Path) -> None:
    """Tracks that were added to the earlier export stay, as does whatever else was put there."""
    if not target.exists():
        fresh.rename(target)
        return
    (fresh / _RECORD).replace(target / _RECORD)
    for name in FILES:
        if (fresh / name).exists():
            (fresh / name).replace(target / name)
        else:
            (target / name).unlink(missing_ok=True)
    for path in (fresh / additions.FOLDER).glob("*.npz"):
        (target / additions.FOLDER).mkdir(exist_ok=True)
        path.replace(target / additions.FOLDER / path.name)


def _write_vectors(experiment: Experiment, model: Recommender, folder: Path) -> None:
    catalog, tracks = experiment.inputs.playlists.catalog, experiment.split.vocabulary
    vectors = load_vectors(experiment.word2vec())
    played = np.count_nonzero(experiment.split.counts())
    write_vectors(folder / "final", model.catalog.ids, model.vectors())
    write_vectors(folder / "word2vec", catalog.take(tracks[:played]).ids, vectors[:played])
    if experiment.inputs.has_content:
        predicted = Predicted.load(experiment.cnn().folder)
        write_vectors(folder / "content", catalog.take(predicted.tracks).ids, predicted.vectors)
