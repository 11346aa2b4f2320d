"""Choose between two values that have both been computed, and whose sizes may differ."""

from __future__ import annotations

import math

from p2o_ext._core import Unsupported
from p2o_ext.builder.value import Value, original
from p2o_ext.legalize.padding.axes import Axis, Padding, data, number


def choose(p: Padding, condition: Value, then: Value, otherwise: Value) -> Value:
    if then is otherwise:
        return then
    if then.rank != otherwise.rank or then.dtype != otherwise.dtype:
        raise Unsupported("with static_shapes, a value must have one rank and dtype on every path")
    tensors, axes = [data(then), data(otherwise)], []
    for position, pair in enumerate(zip(p.axes(then), p.axes(otherwise), strict=True)):
        first, second = (_when(p, axis, condition, i == 0) for i, axis in enumerate(pair))
        size = first.size if first.size is second.size else p.b.maximum(first.size, second.size)
        count = first.count
        if (then.dims or ())[position] != (otherwise.dims or ())[position]:
            count = p.b.where(condition, first.length, second.length)
        axes.append(Axis(size, count))
        tensors = [p.resized(tensor, position, size) for tensor in tensors]
    return p.on_axes(p.b.where(condition, *tensors), axes)


def _when(p: Padding, axis: Axis, condition: Value, holds: bool) -> Axis:
    """On the path of `if len(x) > 1000` that keeps x, its bound is 1000."""
    node = condition.producer()
    while node and node.op_type in ("Reshape", "Squeeze") and node.inputs[0]:
        node = node.inputs[0].producer()
    if not (axis.count and node and node.op_type in ("Greater", "GreaterOrEqual")):
        return axis
    larger, smaller = node.inputs if holds else reversed(node.inputs)
    assert isinstance(larger, Value) and isinstance(smaller, Value)
    most = p.interval(larger)[1]
    if original(smaller).sizes != axis.count.sizes and smaller.sizes != axis.count.sizes:
        return axis
    is_tighter = math.isfinite(most) and most < (number(axis.size) or math.inf)
    return Axis(p.size(max(int(most), 0)), axis.count) if is_tighter else axis
