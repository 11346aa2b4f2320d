"""Workarounds in reductions, and for tensors that are empty at run time."""

from __future__ import annotations

import math
from dataclasses import replace

from onnx_ir import DataType

from p2o_ext._core import Unsupported
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.builder.sizes import fixed
from p2o_ext.builder.value import Value
from p2o_ext.legalize.operands import reduced_axes

#: What each gives for no elements.
_OF_NOTHING = {
    **dict.fromkeys("ReduceL1 ReduceL2 ReduceSum ReduceSumSquare".split(), 0.0),
    **dict.fromkeys("ReduceLogSum ReduceLogSumExp ReduceMax".split(), -math.inf),
    "ReduceMean": math.nan,
    "ReduceMin": math.inf,
    "ReduceProd": 1.0,
}
OP_TYPES = " ".join(_OF_NOTHING)


def of_two_axes(g: Emitter, node: NodeSpec) -> list[Value] | None:
    b, x, axes = g.build, node[0], node.optional(1) and node[1].elements()
    if not axes or len(axes) != 1:
        return None
    sizes, shape = fixed(x.dims), fixed(node.outputs[0].dims)
    if sizes is None or shape is None:
        raise Unsupported("for this target, a sum or mean needs fixed sizes")
    axis = axes[0] % x.rank
    folded = b.reshape(x, [math.prod(sizes[:axis]), sizes[axis], 1, math.prod(sizes[axis + 1 :])])
    return [b.reshape(b.reduce(node.op_type, folded, [1, 2], True), shape)]


def _maybe_empty(node: NodeSpec) -> list[int]:
    dims = node[0].dims or ()
    return [axis for axis in reduced_axes(node) if not (isinstance(dims[axis], int) and dims[axis])]


def _neutral(node: NodeSpec) -> float:
    number, dtype = _OF_NOTHING[node.op_type], node[0].dtype
    if dtype.is_floating_point() or math.isfinite(number):
        return number
    limits = dtype if dtype.bitwidth < 32 else DataType.INT32
    return float(limits.max if number > 0 else limits.min)


def with_filled_result(g: Emitter, node: NodeSpec) -> list[Value] | None:
    """The runtime leaves an empty axis empty, so a neutral result is put behind its own."""
    if not (axes := _maybe_empty(node)):
        return None
    b, rank = g.build, node[0].rank
    [kept] = g.emit(replace(node, attributes={**node.attributes, "keepdims": 1}))
    filled = b.pad(kept, [0] * rank, [int(axis in axes) for axis in range(rank)], _neutral(node))
    for axis in axes:
        filled = b.slice(filled, axis, 0, 1)
    return [filled if node.attributes.get("keepdims", 1) else b.squeeze(filled, reduced_axes(node))]


def with_neutral_element(g: Emitter, node: NodeSpec) -> list[Value] | None:
    if not (axes := _maybe_empty(node)):
        return None
    x = node[0]
    after = [int(axis in axes) for axis in range(x.rank)]
    return g.emit(node.with_input(0, g.build.pad(x, [0] * x.rank, after, _neutral(node))))


def no_longer_than_input(g: Emitter, node: NodeSpec) -> list[Value] | None:
    """For Unique of a flattened tensor."""
    if fixed(node[0].dims):
        return None
    b = g.build
    count = b.size(b.reshape(node[0], [-1]), 0)
    return [b.slice(result, 0, 0, count) for result in g.emit(node)]
