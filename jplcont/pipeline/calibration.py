"""Setting cold tracks' scores against played ones', on validation positions.

The tracks that validate the encoder were drawn at random beforehand and it has not trained on them,
so they stand in for cold tracks, with their own rows put aside.
"""

from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.special
from jax.sharding import Mesh

from jplcont.data.ragged import Ragged
from jplcont.eval.metrics import ndcg
from jplcont.models.cold_start import FIRST_WEIGHTS, with_ones
from jplcont.retrieval.scorers import vector_scorer

WARM_LOSS = 0.015  # the share of played tracks' NDCG@10 that cold ones may cost
_MOST_PAIRS = 6_000_000
_RIDGE, _PRIOR = 1e-2, 2.0


def ridge_mapping(content: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The affine map from content vectors that comes nearest to these rows."""
    inputs = with_ones(content)
    ridge = _RIDGE * (np.square(content).sum() + 1e-6) / inputs.shape[1] * np.eye(inputs.shape[1])
    return np.linalg.solve(inputs.T @ inputs + ridge, inputs.T @ rows).astype(np.float32)


def fitted_weights(
    rows: np.ndarray, flags: np.ndarray, vectors: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """The likeliest weights of `rows` [terms, tracks, D] and then of `flags` [terms, tracks].

    Each of the query `vectors` is to pick its target among the tracks. With few queries, the
    weights stay near their first values.
    """
    count, terms = _MOST_PAIRS // rows.shape[1], len(rows)
    vectors, targets = vectors[:count], targets[:count]
    logits, queries = vectors @ rows.swapaxes(1, 2), np.arange(len(targets))
    picked = np.append(logits[:, queries, targets].sum(1), flags[:, targets].sum(1))

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        single, drift = weights.astype(np.float32), weights - FIRST_WEIGHTS
        scores = np.tensordot(single[:terms], logits, 1) + single[terms:] @ flags
        logs = scipy.special.log_softmax(scores, 1)
        shares = np.exp(logs)
        expected = np.append(np.tensordot(logits, shares, 2), flags @ shares.sum(0))
        likelihood = logs[queries, targets].sum(dtype=np.float64)
        return _PRIOR * drift @ drift - likelihood, 2 * _PRIOR * drift + expected - picked

    found = scipy.optimize.minimize(loss, FIRST_WEIGHTS, jac=True, method="L-BFGS-B", tol=1e-5)
    return found.x.astype(np.float32)


class TopTens(NamedTuple):
    """Of the played tracks alone, for some validation queries."""

    lists: np.ndarray
    scores: np.ndarray
    vectors: np.ndarray
    targets: np.ndarray
    rows: int  # that they were chosen from


def fair_offset(warm: TopTens, cold: tuple[np.ndarray, ...], share: float, mesh: Mesh) -> float:
    """The highest offset at which the `cold` rows and offsets are no burden on the top ten.

    They may cost this `share` of WARM_LOSS, and fill no more of it than of the catalogue.
    """
    lists, scores, vectors, targets, _ = warm
    scorer, count = vector_scorer(vectors, cold[0], mesh, cold[1]), len(cold[0])
    theirs = scorer.top(Ragged.from_lists([[]] * len(lists)), scores.shape[1])[1]

    # The best of them enters by passing the tenth, the next by passing the ninth, and so on.
    entries = np.sort((scores[:, ::-1][:, : theirs.shape[1]] - theirs)[np.isfinite(theirs)])
    entries = entries[np.isfinite(entries)]
    fair = int(np.isfinite(scores).sum() * count / (count + warm.rows))
    limits = [entries[min(fair, len(entries) - 1)]] if len(entries) else []

    # Each time the offset passes a target's lead over one of them, it drops one more place.
    hits, places = np.nonzero((lists == targets[:, None]) & (lists >= 0))
    leads = scores[hits, places, None] - theirs[hits]
    ranks, order = places[:, None] + 1 + np.arange(leads.shape[1]), np.argsort(leads, None)
    losses = np.cumsum((ndcg(ranks, 10) - ndcg(ranks + 1, 10)).flat[order])
    too_costly = order[losses > share * WARM_LOSS * ndcg(places + 1, 10).sum()]
    if len(too_costly):
        limits.append(float(leads.flat[too_costly[0]]))
    return float(min(limits, default=0)) - 1e-4
