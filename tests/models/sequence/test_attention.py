import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jplcont.models.sequence.attention import Attention
from tests.support import assert_trees_close, small_config


@pytest.mark.parametrize("heads, rows", [(1, 1), (1, 6), (2, 6), (4, 6)])
def test_attention_and_its_gradients_match_the_textbook(heads, rows):
    rng, model = (
        np.random.default_rng(0),
        Attention(small_config(model__heads=heads).model, "float32"),
    )
    asking, x = (rng.normal(size=(rows, slots, 16)).astype("f4") for slots in (5, 8))
    allowed = (rng.random((rows, 5, 8)) < 0.5) | (np.arange(8) == 0)
    shapes = jax.eval_shape(model.init, jax.random.key(0), asking, x, allowed, None)
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.3, leaf.shape).astype("f4"), shapes)

    def textbook(params, x):
        weights = params["params"]
        query, key, value = (
            jnp.einsum("bld,hde->blhe", source, weights[name])
            for name, source in (("query", asking), ("key", x), ("value", x))
        )
        query += weights["query_bias"]
        mixed = jax.nn.dot_product_attention(query, key, value, mask=allowed[:, None])
        return jnp.einsum("blhe,hde->bld", mixed, weights["out"]) + weights["out_bias"]

    def outcome(attend):
        value, backward = jax.vjp(attend, params, x)
        return value, backward(asking)

    ours = jax.jit(lambda: outcome(lambda p, x: model.apply(p, asking, x, allowed, None)))()
    assert_trees_close(ours, jax.jit(lambda: outcome(textbook))(), atol=1e-4)
