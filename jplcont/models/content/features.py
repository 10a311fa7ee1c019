"""The front end for feature vectors, which makes the encoder a plain MLP."""

import flax.linen as nn
from jax import Array

from jplcont.models.content.base import HE, FrontEnd
from jplcont.models.products import matmul

_SIZE = 512


class Features(FrontEnd):
    input = "vector"

    @nn.compact
    def __call__(self, features: Array, _: Array) -> Array:
        kernel = self.param("kernel", HE, (features.shape[-1], _SIZE))
        bias = self.param("bias", nn.initializers.zeros, (_SIZE,))
        return nn.relu(matmul(features, kernel, self.precision) + bias)
