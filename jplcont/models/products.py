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


def full_float32() -> AbstractContextManager[None]:
    """Products of float32 operands that are traced inside this keep all their bits.

    By default an accelerator rounds them to TF32 or bfloat16.
    """
    return jax.default_matmul_precision("highest")


def unrounded(operand: Array) -> jax.lax.Precision:
    """The `precision` argument that multiplies operands of this type as they are."""
    return jax.lax.Precision("highest" if operand.dtype == jnp.float32 else "default")


def _fenced(matrix: Array) -> Array:
    """On a CPU, hidden from the rewrites that would fold a transpose into a product."""
    return jax.lax.platform_dependent(matrix, cpu=jax.lax.optimization_barrier, default=lambda m: m)


def product(left: Array, right: Array, by_rows: bool = False) -> Array:
    """[m, k] times [k, n], or `by_rows` of a [n, k]. Not meant to be differentiated."""
    batch = tuple(range(left.ndim - 2))
    axes = ((left.ndim - 1,), (left.ndim - 2 + by_rows,)), (batch, batch)
    left, right = _fenced(left), _fenced(right)
    return _fenced(jax.lax.dot_general(left, right, axes, unrounded(left), jnp.float32))


def transposed(matrix: Array) -> Array:
    """An operand for `product`: reshaping makes it row-major, which a plain transpose is not."""
    return _fenced(matrix.mT[None])[0]


def _forward(precision: str, by_rows: bool, left: Array, right: Array) -> tuple[Array, Pair]:
    operands = left.astype(precision), right.astype(precision)
    return product(*operands, by_rows), operands


def _backward(precision: str, by_rows: bool, operands: Pair, gradient: Array) -> Pair:
    left, right = operands
    gradient = gradient.astype(precision)
    first, second = (gradient, left) if by_rows else (left, gradient)
    return product(gradient, right, not by_rows), product(transposed(first), second)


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
