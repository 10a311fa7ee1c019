"""A mixed-precision dense layer, and dropout that costs almost nothing."""

import zlib

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jplcont.models.products import matmul

NORMAL = nn.initializers.normal(0.02)


class Dense(nn.Module):
    features: int
    precision: str = "float32"
    kernel_init: nn.initializers.Initializer = NORMAL

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", self.kernel_init, (x.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return matmul(x, kernel, self.precision) + bias


def _scrambled(bits: Array) -> Array:
    """MurmurHash3's 32-bit finaliser."""
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def random_bits(numbers: Array, seed: Array, purpose: str) -> Array:
    """A uniform uint32 for each of `numbers`, as a hash of all three arguments.

    The hash fuses into its neighbours, where JAX's generators are a large part of a CPU step, and
    it gives the same draws on any number of devices.
    """
    stream = _scrambled(seed ^ jnp.uint32(zlib.crc32(purpose.encode())))
    return _scrambled(numbers.astype(jnp.uint32) * jnp.uint32(0x9E3779B1) + stream)


class Dropout(nn.Module):
    """With no seed, it does nothing."""

    rate: float

    def __call__(self, x: Array, seed: Array | None) -> Array:
        if seed is None or self.rate == 0:
            return x
        elements = jnp.arange(x.size, dtype=jnp.uint32).reshape(x.shape)
        bits = random_bits(elements, seed, "/".join(self.path))
        return jnp.where(bits >= jnp.uint32(self.rate * 2**32), x * (1 / (1 - self.rate)), 0)
