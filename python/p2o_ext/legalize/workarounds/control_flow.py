"""Workarounds in the values that enter and leave a graph, an If or a Loop."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np
import onnx_ir as ir

from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.sizes import fixed
from p2o_ext.builder.value import Value


def computed_if_empty(g: Emitter, value: Value) -> Value:
    array = value.const_array
    if array is None or array.size or not g.has_quirk("empty_constants"):
        return value
    computed = Value(value.dtype, value.dims)
    fill = ir.AttrTensor("value", ir.tensor(np.zeros(1, array.dtype)))
    g.add_node("ConstantOfShape", [g.constant(np.array(array.shape, np.int64))], [fill], [computed])
    return computed


def as_scalar(g: Emitter, iteration: Value) -> Value:
    number = Value(ir.DataType.INT64, ())
    g.add_node("Reshape", [iteration, g.constant(np.zeros(0, np.int64))], [], [number])
    return number


def secured(g: Emitter, result: Value) -> Value:
    """A copy by an op whose shape is an operand, so that the runtime plans no further ahead."""
    if not g.has_quirk("lost_results") or not result.dims or fixed(result.dims):
        return result
    shape, opaque = (Value(ir.DataType.INT64, (result.rank,)) for _ in range(2))
    copy = Value(result.dtype, result.dims)
    g.add_node("Shape", [result], [], [shape])
    g.add_node("Abs", [shape], [], [opaque])
    g.add_node("Expand", [result, opaque], [], [copy])
    return copy


def tied(g: Emitter, values: Sequence[Value]) -> list[Value]:
    """Copies, each of which needs them all."""
    if not values:
        return []
    b, sizes = g.build, [Value(ir.DataType.INT64, ()) for _ in values]
    for value, size in zip(values, sizes, strict=True):
        g.add_node("Size", [value], [], [size])
    always = b.greater(reduce(b.add, sizes), -1)
    return [b.where(always, value, value) for value in values]
