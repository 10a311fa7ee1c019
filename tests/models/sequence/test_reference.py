"""The `reference` blocks against a line-by-line reading of the published models."""

import jax
import numpy as np
import pytest
from scipy.special import erf, softmax

from jplcont.config.presets import configured
from jplcont.models.sequence import sequence_model
from jplcont.pipeline.sizing import sized
from jplcont.system.hardware import Hardware


def norm(x, p):
    return (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True) * p["scale"] + p["bias"]


def dense(x, p):
    return x @ p["kernel"] + p["bias"]


def attention(asking, x, p, allowed):
    result = p["out_bias"]
    for head in range(len(p["query"])):
        query, key = asking @ p["query"][head] + p["query_bias"][head], x @ p["key"][head]
        weights = softmax(np.where(allowed, query @ key.T / key.shape[1] ** 0.5, -np.inf), 1)
        result = result + weights @ x @ p["value"][head] @ p["out"][head].T
    return result


def sasrec(rows, p):
    x = rows * 64**0.5 + p["positions"][: len(rows)]
    for block in p["block_0"], p["block_1"]:
        query = norm(x, block["norm_1"])
        y = norm(
            query + attention(query, x, block["attention"], np.tri(len(x)) > 0), block["norm_2"]
        )
        x = y + dense(np.maximum(dense(y, block["widen"]), 0), block["narrow"])
    return norm(x, p["norm"])[-1]


def bert4rec(rows, p):
    x = norm(np.vstack([rows[:-1], p["mask"]]) + p["positions"][: len(rows)], p["norm"])
    for block in p["block_0"], p["block_1"]:
        x = norm(x + attention(x, x, block["attention"], True), block["norm_1"])
        wide = dense(x, block["widen"])
        x = norm(x + dense(wide * (1 + erf(wide / 2**0.5)) / 2, block["narrow"]), block["norm_2"])
    return x[-1]


@pytest.mark.parametrize(
    "published, heads, hidden, patience", [(sasrec, 1, 64, 10), (bert4rec, 2, 256, 20)]
)
def test_the_reference_preset_is_the_published_model(published, heads, hidden, patience):
    config = configured("reference", {"model.kind": published.__name__})
    config = sized(config, 350_000, Hardware(False, 1, False))
    assert (config.model.heads, config.model.hidden, config.train.patience) == (
        heads,
        hidden,
        patience,
    )
    assert config.train.loss == "exact" and not config.rerank.enabled

    rng, model = np.random.default_rng(0), sequence_model(config.model)
    inputs = rng.normal(0, 0.1, (1, 9, 64)).astype("f4"), np.arange(9)[None], np.array([[8]])
    shapes = jax.eval_shape(model.init, jax.random.key(0), *inputs)
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.3, leaf.shape).astype("f4"), shapes)
    ours = jax.jit(model.apply)(params, *inputs)[0, 0]
    np.testing.assert_allclose(ours, published(inputs[0][0], params["params"]), atol=1e-3)
