import numpy as np
import pytest
from sklearn.metrics import label_ranking_average_precision_score, ndcg_score, top_k_accuracy_score

from jplcont.eval.metrics import CUTOFFS, listed_ranks, per_query
from jplcont.eval.statistics import compared


def test_the_metrics_equal_scikit_learns():
    rng = np.random.default_rng(0)
    scores, targets = rng.random((300, 101)), rng.integers(101, size=300)
    lists, truth = np.argsort(-scores), np.eye(101)[targets]
    ours = per_query(listed_ranks(lists, -np.sort(-scores), targets))
    for k in CUTOFFS:
        assert ours[f"ndcg@{k}"].mean() == pytest.approx(ndcg_score(truth, scores, k=k))
        hits = top_k_accuracy_score(targets, scores, k=k, labels=range(101))
        assert ours[f"hr@{k}"].mean() == pytest.approx(hits)
    uncut = ours["map@100"] + (1 - ours["hr@100"]) / 101
    assert uncut.mean() == pytest.approx(label_ranking_average_precision_score(truth, scores))


@pytest.mark.parametrize("count", [500, 200_000])
def test_intervals_are_as_wide_as_theory_says_and_pairing_narrows_them(count):
    rng = np.random.default_rng(0)
    base, noise = rng.normal(size=count), 0.01 * rng.normal(size=count)
    values = {"base": base, "same": base, "better": base + 0.01 + noise}
    found = compared({name: {"m": one} for name, one in values.items()}, "base")
    half = 1.96 / count**0.5
    assert found["base"] == {
        "intervals": {"m": pytest.approx([base.mean() - half, base.mean() + half], abs=half / 7)}
    }
    gain = found["better"]["against_baseline"]["m"]
    assert np.ptp(gain["interval"]) == pytest.approx(0.02 * half, rel=0.15)
    assert gain["difference"] == pytest.approx(0.01 + noise.mean()) and gain["p"] < 0.002
    assert found["same"]["against_baseline"]["m"] == {"difference": 0, "interval": [0, 0], "p": 1}


def test_ten_queries_of_one_playlist_say_no_more_than_one():
    values = np.random.default_rng(0).random(200)
    alone = compared({"a": {"m": values}}, "a")
    pooled = compared({"a": {"m": np.tile(values, 10)}}, "a", np.tile(7 * np.arange(200), 10))
    assert pooled["a"]["intervals"]["m"] == pytest.approx(alone["a"]["intervals"]["m"])
