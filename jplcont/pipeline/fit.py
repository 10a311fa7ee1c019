"""`jplcont.fit`: the `run` command, from Python."""

import os
import re
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from jplcont.config.parsing import parsed_settings
from jplcont.config.settings import Config, overridden
from jplcont.data.formats.in_memory import as_file
from jplcont.errors import InputError, check_not_url
from jplcont.pipeline.older_settings import saved_settings
from jplcont.pipeline.remembered import Settings
from jplcont.pipeline.run import run_stages
from jplcont.recommend.recommender import Recommender
from jplcont.system import cluster
from jplcont.system.allocator import keep_freed_memory
from jplcont.system.forks import check_not_forked
from jplcont.system.given import delete_unused_given, is_given, store_given
from jplcont.system.workdir import Workdir


def fit(
    playlists: Any,
    workdir: str | os.PathLike[str],
    tracks: Any = None,
    audio: str | os.PathLike[str] | None = None,
    features: Any = None,
    settings: Mapping[str, Any] | None = None,
    *,
    test: Any = None,
) -> Recommender:
    """Train and score a model in `workdir`, as `run` does, skipping whatever is done already.

    `playlists` and `test` are a path, lists of ids, or a pandas or polars frame. `tracks` and
    `features` are a path or a frame. `settings` go by their flags' names, as in "train.steps".
    """
    check_not_forked()
    check_not_url(workdir)
    preset, overrides = parsed_settings(settings or {})
    if any(name.startswith("cluster.") for name in overrides) or cluster.joined():
        raise InputError("fit runs in one process; use the `run` command on several hosts")
    if playlists is None:
        raise InputError("fit needs playlists: a path, lists of ids or a data frame")
    inputs = {
        "playlists": playlists,
        "test": test,
        "tracks": tracks,
        "audio": audio,
        "features": features,
    }
    files, columns = {}, vars(overridden(Config(), overrides).columns)
    for name, given in inputs.items():
        if given is not None and name in overrides:
            raise InputError(f"{name} is given both as an argument and in settings")
        if isinstance(given, str | os.PathLike):
            overrides[name] = os.fspath(given)
        elif name == "audio" and given is not None:
            raise InputError("audio must be the path of a folder")
        elif given is not None:
            files[name] = as_file(name, given, columns)

    keep_freed_memory()
    with closing(Workdir(Path(workdir).expanduser())) as folder:
        if folder.exists or files:
            folder.claim()
        try:
            while files:
                name, (file_name, content) = files.popitem()
                overrides[name] = str(store_given(folder.path, file_name, content))
                del content  # it can be gigabytes
            chosen = Settings.of("run", preset, overrides, saved_settings(folder))
            results = run_stages("run", folder, chosen)
        except InputError as error:
            raise InputError(_in_python_terms(str(error), overrides)) from error.__cause__
        finally:
            if folder.claimed:  # or else another command may be using a copy
                delete_unused_given(folder.path, folder.manifest)
        model = Recommender.load(folder.path)
    model.results = results
    return model


def _in_python_terms(message: str, overrides: Mapping[str, Any]) -> str:
    for name, path in overrides.items():
        if is_given(path):
            message = message.replace(path, f"<{name}>")
    if flag := re.search(r"--(\w+\.\w+)", message):
        message += f'. In Python a flag is a setting, as in settings={{"{flag[1]}": ...}}'
    return message
