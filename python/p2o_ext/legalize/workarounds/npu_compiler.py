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
from p2o_ext.builder.value import Array, Value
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


def with_finite_constants(g: Emitter, node: NodeSpec) -> list[Value] | None:
    """The largest float32 becomes the end of the device's range."""

    def finite(x: Value | None) -> Value | None:
        if x is None or x.const_array is None or x.dtype != DataType.FLOAT:
            return x
        largest, array = np.finfo(np.float32).max, x.const_array
        return g.constant(np.asarray(array.clip(-largest, largest))) if np.isinf(array).any() else x

    inputs = list(map(finite, node.inputs))
    return None if inputs == list(node.inputs) else g.emit(replace(node, inputs=inputs))


def refuse_float64(g: Emitter, node: NodeSpec) -> None:
    if node[0].dtype == DataType.DOUBLE:
        name = g.target.profile.name
        raise Unsupported(f"it needs float64 angles, on which the compiler of {name} does not end")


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


def cubic_by_products(g: Emitter, node: NodeSpec) -> list[Value] | None:
    """A product with a matrix of weights for each of an image's sides."""
    x, settings = node[0], node.attributes
    before, after = fixed(x.dims), fixed(node.outputs[0].dims)
    coordinates = settings.get("coordinate_transformation_mode", "half_pixel")
    is_plain = settings.keys() <= {"mode", "coordinate_transformation_mode"}
    if settings.get("mode") != "cubic" or not (is_plain and before and after and x.rank == 4):
        return None
    if coordinates not in ("align_corners", "half_pixel") or before[:2] != after[:2]:
        return None
    scales = (given.elements() if (given := node.optional(2)) else None) or np.divide(after, before)

    def weights(axis: int) -> Array:
        size, places = before[axis], np.arange(after[axis])
        at = (places + 0.5) / scales[axis] - 0.5
        if coordinates == "align_corners":
            at = places * (size - 1) / max(len(places) - 1, 1)
        taps = np.floor(at).astype(int) + np.arange(-1, 3)[:, None]
        d = abs(at - taps)  # Keys' cubic convolution, with a = -0.75.
        shares = np.where(d < 1, (d * 1.25 - 2.25) * d * d + 1, ((3.75 - d * 0.75) * d - 6) * d + 3)
        matrix = np.zeros((size, len(places)), x.dtype.numpy())
        np.add.at(matrix, (taps.clip(0, size - 1), places), shares)
        return matrix

    wide = g.op("MatMul", x, g.constant(weights(3)))
    return [g.op("MatMul", g.constant(weights(2).T), wide)]
