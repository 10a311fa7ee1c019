"""What a report is made from."""

from dataclasses import dataclass
from typing import Any

import numpy as np

# The JSON of one test. Always: protocol, queries, test_playlists, candidates, unreachable, and
# systems (name > metric > value). Optionally: seeds, system, baseline, older_copies, statistics
# (name > intervals, against_baseline, by_seed, coverage@10, by_popularity), views (title > scores)
# and challenge (group > scores, or the reason why it was skipped).
Scores = dict[str, Any]


@dataclass(frozen=True)
class TrackMap:
    """A sample of at most about 1,500 tracks."""

    title: str
    total: int  # how many tracks the sample was drawn from
    vectors: np.ndarray  # [n, width]
    artists: list[str | None]
    has_content: np.ndarray  # bool [n]: the track has audio or features


@dataclass(frozen=True)
class Norms:
    """The CNN's test tracks, at most 2,000."""

    encoder: str  # "cnn", "dilated_cnn" or "features"
    true: np.ndarray  # the length of each target vector
    predicted: np.ndarray  # the length of each prediction, before it is norm-matched
    cosines: np.ndarray  # between the two


@dataclass(frozen=True)
class Curve:
    """Validation NDCG@10 during one fit. Several seeds give curves with the same labels."""

    protocol: str
    kind: str
    init: str
    steps: list[int]
    scores: list[float]


@dataclass(frozen=True)
class Example:
    seed: list[str]  # the last few tracks of a playlist
    continuation: list[str]
    reasons: list[str]  # one for each of continuation; may be empty


@dataclass(frozen=True)
class Contents:
    inputs: dict[str, Any]  # playlists, entries, tracks, and maybe with_audio or with_features
    generated: bool
    run: Scores | None
    table: dict[str, Scores]  # Table 1, by protocol
    curves: list[Curve]
    track_map: TrackMap | None
    width_maps: list[TrackMap]
    norms: list[Norms]
    examples: list[Example]
