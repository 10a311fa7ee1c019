"""Kernels jump about in arrays far larger than the cache, and would mostly wait for memory."""

from functools import cached_property
from typing import Any

import numpy as np

from jplcont.retrieval.compiled import Kernel

_LINE = 16  # values of four bytes in a line of the cache


class _Prefetch:
    """The processor's instruction, for which numba has no function. Only a kernel can call it."""

    def __call__(self, array: np.ndarray, index: int) -> None:
        """Starts to load `array[index]`. An index out of range does no harm."""

    @cached_property
    def _numba_type_(self) -> Any:
        from llvmlite import ir
        from numba import njit, types
        from numba.core.cgutils import get_or_insert_function, int32_t, voidptr_t
        from numba.extending import intrinsic

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
            address = builder.bitcast(builder.gep(data, arguments[1:]), voidptr_t)
            kind = ir.FunctionType(ir.VoidType(), [voidptr_t, int32_t, int32_t, int32_t])
            function = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
            builder.call(function, [address, *map(int32_t, (0, 3, 1))])  # read, keep near, data

        call: Any = intrinsic(lambda _, array, index: (types.void(array, types.intp), generate))
        self._inner = njit(lambda array, index: call(array, index))
        return self._inner._numba_type_


_prefetch = _Prefetch()


@Kernel
def prefetch(array: np.ndarray, start: int, count: int) -> None:
    """Starts to load this run of four-byte values, which is counted as if the array were flat."""
    for step in range((count + _LINE - 1) // _LINE):
        _prefetch(array, start + _LINE * step)
    _prefetch(array, start + count - 1)
