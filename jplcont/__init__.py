"""Playlist continuation from playlists and audio, in JAX."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jplcont.errors import InputError

if TYPE_CHECKING:
    from jplcont.data.audio.mel import log_mel
    from jplcont.data.formats import read_playlists
    from jplcont.recommend.answers import Recommendation
    from jplcont.recommend.recommender import Recommender

__all__ = ["InputError", "Recommendation", "Recommender", "log_mel", "read_playlists"]

# Imported on first use, so that `--help` and the audio workers start without JAX.
_HOMES = {
    "Recommendation": "jplcont.recommend.answers",
    "Recommender": "jplcont.recommend.recommender",
    "log_mel": "jplcont.data.audio.mel",
    "read_playlists": "jplcont.data.formats",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jplcont' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
