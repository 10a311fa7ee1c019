import jax
import numpy as np
import pytest

from jplcont.models.content.pooling import max_pooled


@pytest.mark.parametrize("parts, places", [(1, 2), (1, 4), (2, 1), (2, 2)])
def test_the_whole_gradient_goes_to_one_of_the_maxima(parts, places):
    # Few distinct values, so that there are ties, among zeros and negative numbers too.
    values = np.random.default_rng(0).integers(-2, 3, (parts, 3, 40, places, 5)).astype("f4")
    best = values.max((0, 3))
    np.testing.assert_array_equal(jax.jit(max_pooled)(*values), best)

    found, backward = jax.vjp(jax.jit(max_pooled), *values)
    gradient = np.stack(backward(np.ones_like(best)))
    np.testing.assert_allclose(found, best, atol=1e-6)
    assert (np.count_nonzero(gradient, (0, 3)) == 1).all()
    np.testing.assert_array_equal((gradient * values).sum((0, 3)), best)
