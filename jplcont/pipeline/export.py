"""A model's vectors, and the model as a folder that works wherever it is moved."""

import json
import shutil
import tempfile
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from jplcont.data.formats.vectors.writing import write_vectors
from jplcont.errors import InputError
from jplcont.pipeline.cold_start import Predicted
from jplcont.pipeline.stages import Experiment
from jplcont.pipeline.track_vectors import load_vectors
from jplcont.recommend import additions
from jplcont.recommend.bundle import (
    CHECKSUMS,
    ENCODER,
    EXPORTED,
    FILES,
    RECORD,
    VECTOR_FILES,
    is_bundle,
    seal,
)
from jplcont.recommend.recommender import Recommender
from jplcont.system.checksum import file_checksums
from jplcont.system.files import flush_to_disk, write_atomically
from jplcont.system.manifest import SCORED, Summary
from jplcont.system.workdir import Stage


def vector_files(has_content: bool) -> list[str]:
    return [name for name in VECTOR_FILES if has_content or not name.startswith("content")]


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
    _check_added_tracks(workdir.path / additions.FOLDER, target / additions.FOLDER)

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
        write_atomically(fresh / EXPORTED / RECORD, json.dumps(record, indent=1))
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
    found = file_checksums(out, [name for name in VECTOR_FILES if (out / name).is_file()])
    try:
        record = json.loads((target / RECORD).read_bytes())
    except (FileNotFoundError, ValueError):  # releases up to 0.3 kept none
        written = vector_files((target / ENCODER).exists())
        return {name: found[name] for name in found if name in written and _is_a_pair(out / name)}
    return {name: one for name, one in found.items() if one in record.get(name, [])}


def _is_a_pair(path: Path) -> bool:
    """Whether the npz and the text of this name hold the same number of ids, as an export's do."""
    try:
        with np.load(path.with_suffix(".npz")) as arrays:
            header = b"%d " % len(arrays["track_ids"])
        with path.with_suffix(".txt").open("rb") as text:
            return text.read(len(header)) == header
    except (OSError, ValueError, KeyError, EOFError, BadZipFile):
        return False


def _check_added_tracks(added: Path, exported: Path) -> None:
    """The workdir's added tracks must not displace those that were added to the export."""
    own = {path.name for path in exported.glob("*.npz") if not (added / path.name).exists()}
    if theirs := additions.stored_sounds(exported, own):
        for track_id, sound in additions.stored_sounds(added).items():
            if theirs.get(track_id, sound) != sound:
                raise InputError(
                    f"{track_id!r} was added to {exported.parent} and to the workdir, as two "
                    "different tracks; give --out another folder"
                )


def _move_model(fresh: Path, target: Path) -> None:
    """Tracks that were added to the earlier export stay, as does whatever else was put there."""
    if not target.exists():
        fresh.rename(target)
        return
    (fresh / RECORD).replace(target / RECORD)
    for name in FILES:
        if (fresh / name).exists():
            (fresh / name).replace(target / name)
        else:
            (target / name).unlink(missing_ok=True)
    for path in (fresh / additions.FOLDER).glob("*.npz"):
        (target / additions.FOLDER).mkdir(exist_ok=True)
        path.replace(target / additions.FOLDER / path.name)


def _models_own(experiment: Experiment, kind: str) -> Stage | None:
    """The one that the model was made from, though other settings may have been tried since."""
    workdir = experiment.workdir
    scored = workdir.upstream(workdir.model(), SCORED) or workdir.model()
    upstream = scored.origin["sources"]
    if experiment.inputs.cache_key in upstream and experiment.split_stage.identity in upstream:
        return workdir.upstream(scored, kind)
    return None


def _write_vectors(experiment: Experiment, model: Recommender, folder: Path) -> None:
    catalog, tracks = experiment.inputs.playlists.catalog, experiment.split.vocabulary
    vectors = load_vectors(_models_own(experiment, "word2vec") or experiment.word2vec())
    played = np.count_nonzero(experiment.split.counts())
    write_vectors(folder / "final", model.catalog.ids, model.vectors())
    write_vectors(folder / "word2vec", catalog.take(tracks[:played]).ids, vectors[:played])
    if experiment.inputs.has_content:
        predicted = Predicted.load((_models_own(experiment, "encoder") or experiment.cnn()).folder)
        write_vectors(folder / "content", catalog.take(predicted.tracks).ids, predicted.vectors)
