"""Workarounds for right nodes on which the compiler of an NPU fails or crashes."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from onnx_ir import DataType

from p2o_ext._core import Unsupported
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.builder.sizes import fixed
from p2o_ext.builder.value import Value
from p2o_ext.legalize.operands import reduced_axes
from p2o_ext.legalize.workarounds.arithmetic import norm_unfused

_MOST_AXES = 4


def of_two_elements(g: Emitter, node: NodeSpec) -> list[Value] | None:
    if (shape := fixed(node.outputs[0].dims)) is None or math.prod(shape) != 1:
        return None
    b = g.build
    pairs = [x and b.expand(b.reshape(x, [1]), [2]) for x in node.inputs]
    return [b.reshape(b.slice(g.emit(replace(node, inputs=pairs))[0], 0, 0, 1), shape)]


def copy_of_scalar(g: Emitter, node: NodeSpec) -> list[Value] | None:
    if node[0].dims != () or node[0].dtype == DataType.BOOL:
        return None
    [listed] = g.emit(node)
    return [g.op("Max", listed, listed)]


def in_four_axes(g: Emitter, node: NodeSpec) -> list[Value] | None:
    """The leading axes become one. The compiler drops a batch of 1 itself."""
    shape, b = fixed(node.outputs[0].dims), g.build
    if not shape or math.prod(shape[:-_MOST_AXES]) == 1:
        return None
    if not any(x and x.rank and not x.varies for x in node.inputs):
        return None
    leading = shape[: 1 - _MOST_AXES]

    def merged(x: Value) -> Value:
        last = (1, 1, 1, *(fixed(x.dims) or ()))[1 - _MOST_AXES :]
        if x.rank < _MOST_AXES:
            return x
        return b.reshape(b.expand(x, [*leading, *last]), [math.prod(leading), *last])

    [result] = g.emit(replace(node, inputs=[x and merged(x) for x in node.inputs]))
    return [b.reshape(result, shape)]


def infinity_by_log(g: Emitter, node: NodeSpec) -> list[Value] | None:
    """The logarithm of a mask is 0 or -inf."""
    b = g.build
    for side in (1, 2):
        fill = node[side].const_array
        if node[0].varies and fill is not None and fill.ndim == 0 and np.isinf(fill):
            keeps = b.cast(node[0] if side == 2 else g.op("Not", node[0]), node[side].dtype)
            [rest] = g.emit(node.with_input(side, g.constant(np.zeros_like(fill))))
            return [(b.add if fill < 0 else b.sub)(rest, g.op("Log", keeps))]
    return None


def refuse_float64(g: Emitter, node: NodeSpec) -> None:
    if node[0].dtype == DataType.DOUBLE:
        name = g.target.profile.name
        raise Unsupported(f"it needs float64 geometry, on which the compiler of {name} hangs")


def without_repeated_term(g: Emitter, node: NodeSpec) -> list[Value] | None:
    """(a + x) + x becomes a + 2x."""
    earlier, term = node[0].producer(), node[1]
    if not (earlier and earlier.op_type == "Add" and term.varies and term in earlier.inputs):
        return None
    other = earlier.inputs[earlier.inputs[0] is term]
    return [g.build.add(other, g.build.mul(term, 2))] if isinstance(other, Value) else None


def without_choice(g: Emitter, node: NodeSpec) -> list[Value] | None:
    if node[1] is not node[2] or (shape := fixed(node.outputs[0].dims)) is None:
        return None
    return [g.build.expand(node[1], shape)]


def by_nonzero_divisor(g: Emitter, node: NodeSpec) -> list[Value] | None:
    b, divisor = g.build, node[1]
    if not (divisor.varies and divisor.dtype.is_integer()):
        return None
    return g.emit(node.with_input(1, b.add(divisor, b.cast(b.equal(divisor, 0), divisor.dtype))))


def batch_norm_unfused(g: Emitter, node: NodeSpec) -> list[Value] | None:
    centred = node[0].producer()
    subtrahend = centred.inputs[1] if centred and centred.op_type == "Sub" else None
    mean = subtrahend.producer() if subtrahend else None
    is_over_batch = mean and mean.op_type == "ReduceMean" and 0 in reduced_axes(NodeSpec.of(mean))
    return norm_unfused(g, node) if is_over_batch else None


def plain_bounds(g: Emitter, node: NodeSpec) -> list[Value] | None:
    """Counted from the front and within the axis, so that equal Slices become one node."""
    sizes, axes = fixed(node[0].dims), node.integers("axes", 3)
    starts, ends = node.integers("starts", 1), node.integers("ends", 2)
    if not (sizes and axes and starts and ends and node.optional(1)) or node.optional(4):
        return None
    bounds = [slice(*pair).indices(sizes[i]) for i, *pair in zip(axes, starts, ends, strict=True)]
    first, last, _ = map(g.constant, np.array(bounds).T)
    return g.emit(node.with_input(1, first).with_input(2, last))


def sum_in_four_axes(g: Emitter, node: NodeSpec) -> list[Value] | None:
    sizes, shape, axes = fixed(node[0].dims), fixed(node.outputs[0].dims), reduced_axes(node)
    if not sizes or shape is None or len(sizes) <= _MOST_AXES or len(axes) != 1:
        return None
    b, [axis] = g.build, axes
    folded = [1, math.prod(sizes[:axis]), sizes[axis], math.prod(sizes[axis + 1 :])]
    return [b.reshape(b.reduce(node.op_type, b.reshape(node[0], folded), [2], True), shape)]
