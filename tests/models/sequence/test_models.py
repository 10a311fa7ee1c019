import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jplcont.models.sequence import sequence_model
from jplcont.models.sequence.attention import Attention
from tests.support import assert_trees_close, small_config

POSITIONS = np.array([[0, 1, 2, 0, 1, 2, 3, 4]])  # two playlists in one row


@pytest.fixture(params=["pre_norm", "reference"])
def block(request):
    return request.param


def encoder(kind, block):
    model = sequence_model(
        small_config(model__kind=kind, model__blocks=2, model__block=block).model
    )
    vectors = np.random.default_rng(0).normal(size=(1, 8, 16)).astype("f4")
    params = jax.jit(model.init)(jax.random.key(0), vectors, POSITIONS, POSITIONS[:, :1])
    return jax.jit(lambda *inputs: model.apply(params, *inputs)[0]), vectors


def reached(kind, block, slots):
    """[output, input]: whether changing the input changes the output at all."""
    encode, vectors = encoder(kind, block)
    before, reach = encode(vectors, POSITIONS, slots), []
    for slot in range(8):
        changed = vectors.copy()
        changed[0, slot] = changed[0, slot, ::-1]
        reach.append((encode(changed, POSITIONS, slots) != before).any(1))
    return np.array(reach).T


def test_sasrec_hears_only_the_past_of_its_own_playlist(block):
    playlist = np.array([0, 0, 0, 1, 1, 1, 1, 1])
    np.testing.assert_array_equal(
        reached("sasrec", block, None), np.tril(playlist[:, None] == playlist)
    )


def test_bert4rec_hears_its_whole_playlist_but_not_the_masked_track(block):
    expected = [[1, 0, 1, 0, 0, 0, 0, 0], [0, 0, 0, 1, 1, 0, 1, 1]]
    np.testing.assert_array_equal(reached("bert4rec", block, np.array([[1, 5]])), expected)


@pytest.mark.parametrize("kind", ["sasrec", "bert4rec"])
def test_a_packed_playlist_is_encoded_as_if_alone(kind, block):
    encode, vectors = encoder(kind, block)
    packed = encode(vectors, POSITIONS, np.array([[7]]))
    alone = encode(vectors[:, 3:], POSITIONS[:, 3:], np.array([[4]]))
    np.testing.assert_allclose(packed, alone, atol=1e-5)


def test_chosen_slots_equal_those_of_the_full_output(block):
    encode, vectors = encoder("sasrec", block)
    chosen = encode(vectors, POSITIONS, np.array([[6, 2]]))
    np.testing.assert_allclose(chosen, np.array(encode(vectors, POSITIONS))[[6, 2]], atol=1e-5)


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
