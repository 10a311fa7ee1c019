"""What a program multiplies, holds, moves between devices and sorts."""

import math
import re
from typing import Any, NamedTuple, Self

import jax
import jax.extend

_ARRAY = re.compile(r"\b[a-z]+(\d+)\[([\d,]*)\]")  # its bits and its shape, as in bf16[64,50]
_COLLECTIVE = "(?:all-gather|all-reduce|all-to-all|reduce-scatter|collective-permute)(?:-done)?"
_LEAST_TABLE_ROWS = 100_000


def operations(jaxpr: Any) -> int:
    """In the matrix products that a traced function really computes."""
    total = 0
    for equation in jaxpr.eqns:
        inner = [operations(one) for one in jax.extend.core.jaxprs_in_params(equation.params)]
        total += max(inner) if equation.primitive.name == "cond" else sum(inner)
        if equation.primitive.name == "dot_general":
            (axis,), _ = equation.params["dimension_numbers"][0]
            total += 2 * equation.outvars[0].aval.size * equation.invars[0].aval.shape[axis]
    return total


def _shapes(text: str) -> list[tuple[int, tuple[int, ...]]]:
    """The bytes of an element, and the shape, of each array that the text names."""
    found = _ARRAY.findall(text.replace("pred[", "pred8["))
    return [
        (int(bits) // 8, tuple(map(int, filter(None, dims.split(","))))) for bits, dims in found
    ]


def _received_bytes(text: str) -> int:
    results = re.findall(rf" = (.*?) {_COLLECTIVE}\(", text)
    return sum(size * math.prod(shape) for one in results for size, shape in _shapes(one))


def _longest_sort(text: str) -> int:
    sorts = re.findall(r" = (.*?) sort\(.*?dimensions=\{(\d+)\}", text)
    lengths = [_shapes(result)[0][1][int(axis)] for result, axis in sorts]
    # A GPU may hand a sort of rows to the CUB library.
    calls = re.findall(r' = (.*?) custom-call\(.*custom_call_target="[^"]*(?i:sort)', text)
    return max([*lengths, *(_shapes(result)[0][1][-1] for result in calls)], default=0)


class Program(NamedTuple):
    """Each figure is for one device."""

    memory: int  # bytes of arguments, results and scratch space
    collectives: int  # bytes of their results
    longest_sort: int
    gathers_table: bool  # it holds all of a table that was given to it split

    @classmethod
    def of(cls, compiled: Any) -> Self:
        text, used = compiled.as_text(), compiled.memory_analysis()
        memory = used.argument_size_in_bytes + used.temp_size_in_bytes
        memory += used.output_size_in_bytes - used.alias_size_in_bytes
        arguments = jax.tree.leaves(compiled.args_info)
        shardings = jax.tree.leaves(compiled.input_shardings, is_leaf=lambda one: one is None)
        tables = {
            math.prod(one.shape)
            for one, sharding in zip(arguments, shardings, strict=True)
            if sharding and not sharding.is_fully_replicated and one.shape[0] >= _LEAST_TABLE_ROWS
        }
        held = {math.prod(shape) for _, shape in _shapes(text)}
        return cls(memory, _received_bytes(text), _longest_sort(text), bool(tables & held))
