"""Matrix products with operands in `precision` and sums in float32, in both passes.

Matrices may have the same leading batch axes. XLA's CPU backend keeps bfloat16 operands only if
both are row-major and the left one is contracted along its last axis; any other product, such as
those that `jax.grad` derives, runs in float32 at half the speed. So the gradients are written out.
"""

from contextlib import AbstractContextManager
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

Pair = tuple[Array, Array]
_fenced = jax.lax.optimization_barrier


def full_float32() -> AbstractContextManager[None]:
    """Products of float32 operands that are traced inside this keep all their bits.

    By default an accelerator rounds them to TF32 or bfloat16.
    """
    return jax.default_matmul_precision("highest")


def unrounded(operand: Array) -> jax.lax.Precision:
    """The `precision` argument that multiplies operands of this type as they are."""
    return jax.lax.Precision("highest" if operand.dtype == jnp.float32 else "default")


def product(left: Array, right: Array, by_rows: bool = False, rounded: bool = True) -> Array:
    """[m, k] times [k, n], or `by_rows` of a [n, k]. Not meant to be differentiated.

    A GPU's limit is its memory traffic, so there the result is `rounded` to the operands' type.
    """
    batch = tuple(range(left.ndim - 2))
    axes = ((left.ndim - 1,), (left.ndim - 2 + by_rows,)), (batch, batch)
    dot = partial(jax.lax.dot_general, dimension_numbers=axes, precision=unrounded(left))
    plain = partial(dot, preferred_element_type=jnp.float32)

    def on_a_cpu(left: Array, right: Array) -> Array:
        """Hidden from the rewrites that would fold a transpose into the product."""
        return _fenced(plain(_fenced(left), _fenced(right)))

    def narrow(left: Array, right: Array) -> Array:
        return _fenced(dot(left, right)).astype(jnp.float32)

    gpu = narrow if rounded and left.dtype != jnp.float32 else plain
    return jax.lax.platform_dependent(left, right, cpu=on_a_cpu, cuda=gpu, default=plain)


def transposed_product(left: Array, right: Array) -> Array:
    """[k, m] transposed, times [k, n]."""
    # Reshaping makes the operand row-major, which a plain transpose is not.
    turned = jax.lax.platform_dependent(left.mT[None], cpu=_fenced, default=lambda same: same)[0]
    # Without batch axes this is a weight's gradient, which is small and summed over the devices.
    return product(turned, right, rounded=left.ndim > 2)


def _forward(precision: str, by_rows: bool, left: Array, right: Array) -> tuple[Array, Pair]:
    operands = left.astype(precision), right.astype(precision)
    return product(*operands, by_rows), operands


def _backward(precision: str, by_rows: bool, operands: Pair, gradient: Array) -> Pair:
    left, right = operands
    gradient = gradient.astype(precision)
    first, second = (gradient, left) if by_rows else (left, gradient)
    return product(gradient, right, not by_rows), transposed_product(first, second)


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _matmul(precision: str, by_rows: bool, left: Array, right: Array) -> Array:
    return _forward(precision, by_rows, left, right)[0]


_matmul.defvjp(_forward, _backward)


def matmul(left: Array, right: Array, precision: str, by_rows: bool = False) -> Array:
    """`left @ right`, or `left @ right.mT`, of float32 arrays."""
    if right.ndim == left.ndim:
        return _matmul(precision, by_rows, left, right)
    flat = _matmul(precision, by_rows, left.reshape(-1, left.shape[-1]), right)
    return flat.reshape(*left.shape[:-1], -1)
