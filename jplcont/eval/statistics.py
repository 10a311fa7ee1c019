"""How sure a mean is: bootstrap intervals over playlists, and paired comparisons."""

from collections.abc import Mapping
from typing import Any

import numpy as np

Values = Mapping[str, np.ndarray]  # each metric's value for each query
_RESAMPLES = 2000
_UNITS = 2048


def compared(
    systems: Mapping[str, Values], baseline: str, playlists: np.ndarray | None = None
) -> dict[str, dict[str, Any]]:
    """For each system, 95% percentile intervals, and its difference from `baseline`.

    `playlists` says which one each query is cut from, where one gives several. Those queries are
    not independent, so they are resampled together.

    Every system gets the same resamples, which pairs them. Playlists are first dealt at random into
    at most 2,048 units, so a million of them cost no more to resample than a few thousand.
    """
    count, rng = len(next(iter(systems[baseline].values()))), np.random.default_rng(0)
    distinct, owners = np.unique(
        np.arange(count) if playlists is None else playlists, return_inverse=True
    )
    units = min(len(distinct), _UNITS)
    dealt = rng.permutation(len(distinct))[owners] % units
    draws = rng.integers(units, size=(_RESAMPLES, units)) + units * np.arange(_RESAMPLES)[:, None]
    draws = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(float)
    sizes = draws @ np.bincount(dealt)

    def resampled(values: Values) -> np.ndarray:  # [metrics, resamples]
        return np.array([np.bincount(dealt, one) for one in values.values()]) @ draws.T / sizes

    def intervals(means: np.ndarray) -> list[list[float]]:
        return np.quantile(means, [0.025, 0.975], axis=1).T.tolist()

    base = resampled(systems[baseline])
    found: dict[str, dict[str, Any]] = {}
    for name, values in systems.items():
        means = resampled(values)
        found[name] = {"intervals": dict(zip(values, intervals(means), strict=True))}
        if name != baseline:
            gains = means - base
            contrary = np.minimum((gains <= 0).sum(1), (gains >= 0).sum(1))
            chances = np.minimum(2 * (contrary + 1) / (_RESAMPLES + 1), 1).tolist()
            found[name]["against_baseline"] = {
                metric: {
                    "difference": float((values[metric] - systems[baseline][metric]).mean()),
                    "interval": interval,
                    "p": p,
                }
                for metric, interval, p in zip(values, intervals(gains), chances, strict=True)
            }
    return found
