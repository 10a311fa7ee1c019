"""Playlist continuation from playlists and audio, in JAX."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jplcont.errors import InputError

if TYPE_CHECKING:
    from jplcont.data.audio.mel import log_mel
    from jplcont.data.formats import read_playlists
    from jplcont.models.layers import Dense, Dropout
    from jplcont.models.sequence import register_model
    from jplcont.models.sequence.base import SequenceModel, at_slots
    from jplcont.pipeline.evaluator import Evaluator
    from jplcont.pipeline.fit import fit
    from jplcont.recommend.answers import Recommendation
    from jplcont.recommend.recommender import Recommender

__all__ = [
    "Dense",
    "Dropout",
    "Evaluator",
    "InputError",
    "Recommendation",
    "Recommender",
    "SequenceModel",
    "at_slots",
    "fit",
    "log_mel",
    "read_playlists",
    "register_model",
]

# Imported on first use, so that `--help` and the audio workers start without JAX.
_HOMES = {
    "Dense": "jplcont.models.layers",
    "Dropout": "jplcont.models.layers",
    "Evaluator": "jplcont.pipeline.evaluator",
    "Recommendation": "jplcont.recommend.answers",
    "Recommender": "jplcont.recommend.recommender",
    "SequenceModel": "jplcont.models.sequence.base",
    "at_slots": "jplcont.models.sequence.base",
    "fit": "jplcont.pipeline.fit",
    "log_mel": "jplcont.data.audio.mel",
    "read_playlists": "jplcont.data.formats",
    "register_model": "jplcont.models.sequence",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jplcont' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
