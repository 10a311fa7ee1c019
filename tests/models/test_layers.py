import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jplcont.models.layers import Dropout
from jplcont.models.products import matmul


@pytest.mark.parametrize("precision, tolerance", [("float32", 1e-4), ("bfloat16", 0.3)])
@pytest.mark.parametrize(
    "left, right, by_rows",
    [
        ((2, 50, 70), (70, 33), False),
        ((100, 70), (33, 70), True),
        ((4, 20, 70), (4, 70, 33), False),
        ((4, 20, 70), (4, 33, 70), True),
        ((1, 1, 7), (1, 1, 7), True),
    ],
)
def test_matmul_and_its_gradients_match_the_plain_product(
    precision, tolerance, left, right, by_rows
):
    rng = np.random.default_rng(0)
    operands = rng.normal(size=left).astype("f4"), rng.normal(size=right).astype("f4")

    def outcome(product):
        value, backward = jax.vjp(product, *operands)
        return value, *backward(jnp.cos(jnp.arange(value.size)).reshape(value.shape))

    ours = jax.jit(lambda: outcome(lambda a, b: matmul(a, b, precision, by_rows)))()
    for found, expected in zip(
        ours, outcome(lambda a, b: a @ (b.mT if by_rows else b)), strict=True
    ):
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, expected, atol=tolerance)


def test_dropout_keeps_the_mean_and_is_independent_between_steps_and_neighbours():
    ones = np.ones((300, 300), "f4")
    first, second = (np.array(Dropout(0.3).apply({}, ones, jnp.uint32(seed))) for seed in (1, 2))
    assert (first == 0).mean() == pytest.approx(0.3, abs=0.01)
    assert first.mean() == pytest.approx(1, abs=0.01)
    for other in second, np.roll(first, 1, 0), np.roll(first, 1, 1):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.02
    np.testing.assert_array_equal(Dropout(0.3).apply({}, ones, None), ones)
