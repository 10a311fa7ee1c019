import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jplcont.data.audio.store import DB_FLOOR, DB_STEP
from jplcont.models.content.cnn import Cnn
from jplcont.models.content.convolution import plain_convolution
from jplcont.models.content.encoder import ContentEncoder
from tests.support import assert_trees_close

CODES = np.random.default_rng(0).integers(0, 256, (2, 400, 128), np.uint8)


def plain_convolutions(params, codes, dilations):
    x = (codes * DB_STEP + DB_FLOOR + 20) / 20
    weights, layout = params["params"], ("NWC", "WIO", "NWC")
    for layer, (pool, rate) in enumerate(zip((4, 2, 2, 2), dilations, strict=True)):
        kernel, bias = weights[f"kernel_{layer}"], weights[f"bias_{layer}"]
        x = jax.lax.conv_general_dilated(x, kernel, (1,), "VALID", None, (rate,), layout)
        x = nn.max_pool(nn.relu(x + bias), (pool,), (pool,))
    return jnp.concatenate([x.mean(1), x.max(1), jnp.sqrt(jnp.square(x).mean(1) + 1e-6)], -1)


@pytest.mark.parametrize("accelerated", [False, True])
@pytest.mark.parametrize("dilations", [(1, 1, 1, 1), (1, 1, 2, 4)])
def test_values_and_gradients_match_plain_convolutions(dilations, accelerated, monkeypatch):
    if accelerated:
        monkeypatch.setattr("jplcont.models.content.cnn.pooled_convolution", plain_convolution)
    model, lengths = Cnn(dilations=dilations), np.array([400, 400])
    params = jax.jit(model.init)(jax.random.key(0), CODES, lengths)

    def outcome(encode):
        value, backward = jax.vjp(encode, params)
        return value, backward(jnp.cos(jnp.arange(value.size)).reshape(value.shape) / 100)

    ours = jax.jit(lambda: outcome(lambda p: model.apply(p, CODES, lengths)))()
    plain = jax.jit(lambda: outcome(lambda p: plain_convolutions(p, CODES, dilations)))()
    assert_trees_close(ours, plain, atol=1e-3)


@pytest.fixture(scope="module")
def encoder():
    model = ContentEncoder("cnn", 400)
    return model, jax.jit(model.init)(jax.random.key(0), CODES, np.array([400, 400]))


@pytest.mark.parametrize("platform, convolutions", [("cpu", 0), ("cuda", 4), ("tpu", 4)])
def test_accelerators_get_plain_convolutions_and_unrounded_float32(encoder, platform, convolutions):
    model, params = encoder
    traced = jax.jit(model.apply).trace(params, CODES, np.array([400, 400]))
    lines = traced.lower(lowering_platforms=(platform,)).as_text().splitlines()
    assert sum("stablehlo.convolution" in line for line in lines) == convolutions
    products = [line for line in lines if "dot_general" in line or ".convolution" in line]
    assert len(products) >= 7 and all("HIGHEST" in line for line in products)


def test_it_has_the_papers_size(encoder):
    assert round(sum(leaf.size for leaf in jax.tree.leaves(encoder[1])) / 1e6, 1) == 10.1


def test_padding_changes_nothing(encoder):
    model, params = encoder
    lengths, encode = np.array([200, 200]), jax.jit(model.apply)
    assert_trees_close(encode(params, CODES, lengths), encode(params, CODES[:, :200], lengths))


def test_silence_and_a_single_frame_have_finite_gradients(encoder):
    model, params = encoder
    silence, lengths = np.zeros_like(CODES), np.array([400, 1])
    gradient = jax.jit(jax.grad(lambda p: model.apply(p, silence, lengths).sum()))(params)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))


def test_bfloat16_stays_close_to_float32(encoder):
    model, params = encoder
    exact, rounded = (
        jax.jit(model.clone(precision=precision).apply)(params, CODES, np.array([400, 400]))
        for precision in ("float32", "bfloat16")
    )
    assert 0 < np.linalg.norm(rounded - exact) < 0.03 * np.linalg.norm(exact)
