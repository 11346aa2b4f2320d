"""Exact int32 arithmetic, for ops that a runtime computes through float32."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

from onnx_ir import DataType

from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.builder.shape_arithmetic import holds_sizes
from p2o_ext.builder.value import Value
from p2o_ext.legalize.operands import reduced_axes
from p2o_ext.legalize.padding.intervals import EXACT_IN_FLOAT32, Intervals

#: Float32 moves an int32 by less than this.
_ROUNDING = 256


def exactly(g: Emitter, node: NodeSpec) -> list[Value] | None:
    result, operands = node.outputs[0], [node[0]]
    if not result.dtype.is_integer() or result.dtype.bitwidth < 32:
        return None
    if not node.op_type.startswith("Reduce"):
        operands = list(filter(None, node.inputs))
    magnitudes = list(map(Intervals({}).magnitude, operands))
    if node.op_type == "Mul":
        is_exact = magnitudes[0] * magnitudes[1] <= EXACT_IN_FLOAT32
    elif node.op_type == "ReduceSum":
        is_exact = magnitudes[0] <= 1
    else:  # No axis is that long, though a product of sizes can be.
        are_sizes = all(holds_sizes(x) and not x.varies for x in operands)
        is_exact = are_sizes or max(magnitudes) <= EXACT_IN_FLOAT32
    return None if is_exact else [_EXACT[node.op_type](g, node)]


def _extremum(g: Emitter, node: NodeSpec) -> Value:
    b = g.build
    wins = b.greater if node.op_type == "Max" else b.less
    return reduce(lambda x, y: b.where(wins(x, y), x, y), filter(None, node.inputs))


def _product(g: Emitter, node: NodeSpec) -> Value:
    b = g.build
    factors = [
        x if x.dims == node.outputs[0].dims else g.op("Expand", x, g.op("Shape", other))
        for x, other in ((node[0], node[1]), (node[1], node[0]))
    ]
    return b.reduce("ReduceProd", b.concat([b.unsqueeze(x, [0]) for x in factors], 0), [0], False)


def _quotient(g: Emitter, node: NodeSpec) -> Value:
    """Of the negated magnitudes, which cannot overflow. Each estimate leaves an exact remainder."""
    b = g.build
    x, y = (b.minimum(value, g.op("Neg", value)) for value in (node[0], node[1]))
    rough = b.div(b.maximum(x, _ROUNDING - 2**31), y)
    close = b.add(rough, b.div(b.sub(x, b.mul(rough, y)), y))
    rest = b.sub(x, b.mul(close, y))
    too_small, too_large = b.greater_or_equal(y, rest), b.greater(rest, 0)
    size = b.sub(b.add(close, b.cast(too_small, x.dtype)), b.cast(too_large, x.dtype))
    return b.mul(size, b.mul(b.sign(node[0]), b.sign(node[1])))


def _remainder(g: Emitter, node: NodeSpec) -> Value:
    b, x, y = g.build, node[0], node[1]
    with_sign_of_x = b.sub(x, b.mul(_quotient(g, node), y))
    if node.attributes.get("fmod"):
        return with_sign_of_x
    wraps = b.less(b.mul(b.sign(with_sign_of_x), b.sign(y)), 0)
    return b.add(with_sign_of_x, b.mul(b.cast(wraps, x.dtype), y))


def _as_asked(g: Emitter, node: NodeSpec, kept: Value) -> Value:
    return kept if node.attributes.get("keepdims", 1) else g.build.squeeze(kept, reduced_axes(node))


def _sum(g: Emitter, node: NodeSpec) -> Value:
    """The last of the running sums, behind a 0 for an empty axis."""
    b, x = g.build, node[0]
    for axis in reduced_axes(node):
        x = b.pad(x, [int(other == axis) for other in range(x.rank)], [0] * x.rank, 0)
        sums = g.op("CumSum", x, b.full([], DataType.INT64, axis))
        x = b.slice(sums, axis, -1, 2**31 - 1)
    return _as_asked(g, node, x)


def _reduced_extremum(g: Emitter, node: NodeSpec) -> Value:
    """A rounded extremum, and then that of the small distances from it."""
    b, x, limit = g.build, node[0], 2**31 - 2 * _ROUNDING
    kept = replace(node, attributes={**node.attributes, "keepdims": 1})
    [rough] = g.emit(kept.with_input(0, b.clamp(x, -limit, limit)))
    if node.op_type == "ReduceMax":
        near = b.where(b.greater(rough, -limit), b.maximum(x, b.sub(rough, _ROUNDING)), x)
    else:
        near = b.where(b.less(rough, limit), b.minimum(x, b.add(rough, _ROUNDING)), x)
    [distance] = g.emit(kept.with_input(0, b.sub(near, rough)))
    return _as_asked(g, node, b.add(rough, distance))


_EXACT: dict[str, Callable[[Emitter, NodeSpec], Value]] = {
    "Div": _quotient,
    "Max": _extremum,
    "Min": _extremum,
    "Mod": _remainder,
    "Mul": _product,
    "ReduceMax": _reduced_extremum,
    "ReduceMin": _reduced_extremum,
    "ReduceSum": _sum,
}
OP_TYPES = " ".join(_EXACT)
