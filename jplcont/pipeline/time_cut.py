"""Where `--split.protocol=time` divides the plays."""

from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from jplcont.data.formats.tables.ordering import moment_of
from jplcont.errors import InputError
from jplcont.system.manifest import Summary

_TRAINED_SHARE = 0.9
_DATES = 1e8, 1e10  # seconds from 1973 to 2286; other numbers may count anything


class TimeCut(NamedTuple):
    later: np.ndarray  # for each entry, whether it was played at the cut or after it
    summary: Summary


def time_cut(seconds: np.ndarray, asked: str | None) -> TimeCut:
    cut = (
        moment_of(asked) if asked else float(np.quantile(seconds, _TRAINED_SHARE, method="higher"))
    )
    later = seconds >= cut
    if later.all() or not later.any():
        raise InputError(
            f"a cut at {_shown(cut)} leaves no plays {'before' if later.any() else 'after'} it, "
            f"since they run from {_shown(seconds.min())} to {_shown(seconds.max())}; choose "
            "another with --split.time"
        )
    return TimeCut(later, {"cut": _shown(cut), "later_plays": int(later.sum())})


def _shown(seconds: float) -> str:
    if _DATES[0] <= seconds < _DATES[1]:
        return datetime.fromtimestamp(seconds, UTC).isoformat()
    return f"{seconds:.15g}"
