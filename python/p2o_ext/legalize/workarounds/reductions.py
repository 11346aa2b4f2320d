"""Workarounds in reductions, and for tensors that are empty at run time."""

from __future__ import annotations

import math

from onnx_ir import DataType

from p2o_ext._core import Unsupported
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.builder.sizes import fixed
from p2o_ext.builder.value import Value
from p2o_ext.legalize.decompositions.arithmetic import mean
from p2o_ext.legalize.operands import reduced_axes

#: The element that changes no result.
_NEUTRAL = {
    **dict.fromkeys("ReduceL1 ReduceL2 ReduceLogSum ReduceSum ReduceSumSquare".split(), 0.0),
    **dict.fromkeys("ReduceLogSumExp ReduceMax".split(), -math.inf),
    "ReduceMin": math.inf,
    "ReduceProd": 1.0,
}
OP_TYPES = " ".join(_NEUTRAL)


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


def _is_total(node: NodeSpec) -> bool:
    return len(reduced_axes(node)) == node[0].rank > 1


def _neutral(node: NodeSpec, is_narrow: bool) -> float:
    number, dtype = _NEUTRAL[node.op_type], node[0].dtype
    if dtype.is_floating_point() or math.isfinite(number):
        return number
    limits = DataType.INT32 if dtype.bitwidth > 32 and is_narrow else dtype
    # The largest int64 is no float. 2^63 - 1024 is the nearest below it.
    return float(min(limits.max, 2**63 - 1024) if number > 0 else limits.min)


def mean_by_sum(g: Emitter, node: NodeSpec) -> list[Value] | None:
    return [mean(g, node)] if _maybe_empty(node) else None


def with_neutral_element(g: Emitter, node: NodeSpec) -> list[Value] | None:
    if not (axes := _maybe_empty(node)):
        return None
    x = node[0]
    after = [int(axis in axes) for axis in range(x.rank)]
    neutral = _neutral(node, g.has_quirk("narrow_numbers"))
    return g.emit(node.with_input(0, g.build.pad(x, [0] * x.rank, after, neutral)))


def total_with_neutral_element(g: Emitter, node: NodeSpec) -> list[Value] | None:
    return with_neutral_element(g, node) if _is_total(node) else None


def total_mean_by_sum(g: Emitter, node: NodeSpec) -> list[Value] | None:
    return mean_by_sum(g, node) if _is_total(node) else None


def no_longer_than_input(g: Emitter, node: NodeSpec) -> list[Value] | None:
    """For Unique of a flattened tensor."""
    if fixed(node[0].dims):
        return None
    b = g.build
    count = b.size(b.reshape(node[0], [-1]), 0)
    return [b.slice(result, 0, 0, count) for result in g.emit(node)]
