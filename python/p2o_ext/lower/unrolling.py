"""Convert a branch or a loop without If or Loop, for shapes that those may not change.

With a condition that depends on the data, every path is computed, and the results are chosen.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

from p2o_ext import limits
from p2o_ext._core import Unsupported
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.value import Value
from p2o_ext.legalize.legalizer import padder_of
from p2o_ext.legalize.padding import Padder
from p2o_ext.legalize.padding.choice import choose
from p2o_ext.lower.lowered_value import LoweredValue, tensor
from p2o_ext.lower.tensor_array import Packed, TensorArray, merge_types

#: From a loop's variables to whether it goes on, and their next values.
Trip = Callable[[Sequence[LoweredValue]], tuple[Value, list[LoweredValue]]]


class NoBound(Unsupported):
    """A loop cannot be unrolled."""


def decided(emitter: Emitter, condition: Value) -> bool | None:
    """The condition's value, if it is the same for all inputs."""
    if condition.const_array is not None:
        return bool(condition.const_array)
    padder = padder_of(emitter)
    low, high = padder.interval(condition) if padder else (0, 1)
    return bool(low) if low == high else None


def both_branches(
    padder: Padder, condition: Value, side: Callable[[bool], Sequence[LoweredValue]]
) -> list[LoweredValue]:
    with padder.speculating():
        then, otherwise = side(True), side(False)
    return [_chosen(padder, condition, *pair) for pair in zip(then, otherwise, strict=True)]


def unrolled(
    emitter: Emitter, condition: Value, initial: Sequence[LoweredValue], trip: Trip
) -> list[LoweredValue]:
    """The variables go on as if every trip were made, which keeps a counter constant."""
    padder, variables = padder_of(emitter), list(initial)
    results = variables
    running: Value | None = None  # None while every trip is certain.
    for _ in range(limits.UNROLLED_TRIPS + 1):
        if (goes_on := decided(emitter, condition)) is False:
            return results
        if goes_on is None:
            if not (padder and _may_end(padder, condition)):
                break
            running = emitter.op("And", running, condition) if running else condition
        guard: AbstractContextManager[None] = nullcontext()
        with padder.speculating() if padder and running else guard:
            condition, variables = trip(variables)
        if padder and running:
            pairs = zip(variables, results, strict=True)
            results = [_chosen(padder, running, *pair) for pair in pairs]
        else:
            results = variables
    raise NoBound(
        f"to be unrolled it needs a known bound of at most {limits.UNROLLED_TRIPS} trips; if they "
        "follow from a size, fix that with input_shapes"
    )


def _may_end(padder: Padder, condition: Value) -> bool:
    """Whether it rests on a constant, or compares bounded numbers, as a counter's does."""
    node = condition.producer()
    operands = [value for value in (node.inputs if node else ()) if isinstance(value, Value)]
    if node and node.op_type in ("Greater", "GreaterOrEqual"):
        return (
            padder.interval(operands[0])[1] - padder.interval(operands[1])[0]
            <= limits.UNROLLED_TRIPS
        )
    if node and node.op_type in ("And", "Cast", "Reshape", "Squeeze"):
        flags = operands if node.op_type == "And" else operands[:1]
        return any(flag.const_array is not None or _may_end(padder, flag) for flag in flags)
    return False


def _chosen(
    padder: Padder, condition: Value, then: LoweredValue, otherwise: LoweredValue
) -> LoweredValue:
    if not (isinstance(then, TensorArray) and isinstance(otherwise, TensorArray)):
        return choose(padder, condition, tensor(then), tensor(otherwise))
    first, second = then.content, otherwise.content
    if isinstance(first, tuple) and isinstance(second, tuple) and len(first) == len(second):
        pairs = zip(first, second, strict=True)
        return then.holding(tuple(choose(padder, condition, *pair) for pair in pairs))
    element = merge_types(then.element, otherwise.element)
    pairs = zip(then.packed_as(element).tensors, otherwise.packed_as(element).tensors, strict=True)
    data, bounds, shapes = (choose(padder, condition, *pair) for pair in pairs)
    return then.holding(Packed(data, bounds, shapes, element))
