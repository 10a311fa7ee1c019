"""A convolution over time and its max pooling. Shapes: B clips, T frames, C channels."""

from functools import partial

import jax
from jax import Array

from jplcont.models.content.pooling import max_pooled
from jplcont.models.content.winograd import winograd_convolution
from jplcont.models.products import unrounded


def plain_convolution(x: Array, kernel: Array, dilation: int, pool: int, precision: str) -> Array:
    """cuDNN and TPUs sum in float32, and round the result to `precision`."""
    spare = (len(kernel) - 1) * dilation
    outputs, layout = (x.shape[1] - spare) // pool, ("NWC", "WIO", "NWC")
    # Cutting the outputs instead would keep cuDNN from computing the gradient.
    x, kernel = x[:, : outputs * pool + spare].astype(precision), kernel.astype(precision)
    y = jax.lax.conv_general_dilated(
        x, kernel, (1,), "VALID", None, (dilation,), layout, precision=unrounded(x)
    )
    return max_pooled(y.reshape(len(y), outputs, pool, -1))


def pooled_convolution(x: Array, kernel: Array, dilation: int, pool: int, precision: str) -> Array:
    """[B, T, C] and [4, C, out] to [B, (T - 3 * dilation) // pool, out]. `pool` is even."""
    on_a_cpu, elsewhere = (
        partial(convolution, dilation=dilation, pool=pool, precision=precision)
        for convolution in (winograd_convolution, plain_convolution)
    )
    return jax.lax.platform_dependent(x, kernel, cpu=on_a_cpu, default=elsewhere)
