"""Where candidates come from, besides the sequence model."""

from jplcont.retrieval.sources.artists_and_albums import SameAlbum, SameArtist
from jplcont.retrieval.sources.base import CandidateSource
from jplcont.retrieval.sources.neighbours import PlaylistKnn
from jplcont.retrieval.sources.popularity import Popularity
from jplcont.retrieval.sources.rules import SequentialRules

SOURCES: list[type[CandidateSource]] = [
    SequentialRules,
    PlaylistKnn,
    SameArtist,
    SameAlbum,
    Popularity,
]
