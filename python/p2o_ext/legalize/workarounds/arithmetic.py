"""Workarounds in casts, arithmetic, comparisons and broadcasting."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from onnx_ir import AttrInt64, DataType

from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.builder.value import Value

#: Enough for quotients up to 2^40.
_REMAINDER_ROUNDS = 4


def negated_division(g: Emitter, node: NodeSpec) -> list[Value] | None:
    dividend = node[0].const_array
    if dividend is None or dividend.dtype.kind != "i" or dividend.size != 1 or dividend != 1:
        return None
    zero = g.constant(np.zeros((), dividend.dtype))
    return [g.build.div(g.constant(np.asarray(-dividend)), g.build.sub(zero, node[1]))]


def at_one_rank(g: Emitter, node: NodeSpec) -> Sequence[Value] | None:
    b, rank = g.build, node.outputs[0].rank
    if rank == 0 or (rank == 1 and not any(x and x.varies for x in node.inputs)):
        return None
    wide = max(rank, 2)
    raised = [x and b.unsqueeze(x, range(wide - x.rank)) for x in node.inputs]
    return [b.squeeze(g.emit(replace(node, inputs=raised))[0], range(wide - rank))]


def _at_one_shape(g: Emitter, node: NodeSpec, operands: Sequence[Value]) -> Sequence[Value] | None:
    if len({x.dims for x in operands}) < 2:
        return None

    def expanded(x: Value) -> Value:
        return reduce(lambda y, other: g.op("Expand", y, g.op("Shape", other)), operands, x)

    return g.emit(
        replace(node, inputs=[x and expanded(x) if x in operands else x for x in node.inputs])
    )


def float64_at_one_shape(g: Emitter, node: NodeSpec) -> Sequence[Value] | None:
    operands = [x for x in node.inputs if x and x.rank]
    is_float64 = any(x.dtype == DataType.DOUBLE for x in operands)
    return _at_one_shape(g, node, operands) if is_float64 else None


def floats_at_one_shape(g: Emitter, node: NodeSpec) -> Sequence[Value] | None:
    floats = [x for x in node.inputs if x and x.dtype.is_floating_point()]
    return _at_one_shape(g, node, [x for x in floats if x.dims is None or set(x.dims) - {1}])


def product_with_reciprocal(g: Emitter, node: NodeSpec) -> list[Value] | None:
    divisor = node[1]
    if divisor.varies or divisor.is_constant or not divisor.dtype.is_floating_point():
        return None
    return [g.build.mul(node[0], g.op("Reciprocal", divisor))]


def exact_remainder(g: Emitter, node: NodeSpec) -> list[Value] | None:
    """Long division, 11 bits at a time. Products of 12-bit factors are exact in float32."""
    b, x, y = g.build, node[0], node[1]
    if not x.dtype.is_floating_point():
        return None

    def leading_bits(value: Value) -> Value:
        return b.mul(b.sub(b.add(b.mul(value, 2.0**-12), value), value), 2.0**12)

    wide = DataType.FLOAT if x.dtype.bitwidth < 32 else x.dtype
    dividend, divisor = (g.op("Abs", b.cast(value, wide)) for value in (x, y))
    rest, high = dividend, leading_bits(divisor)
    for _ in range(_REMAINDER_ROUNDS):
        digits = leading_bits(g.op("Floor", b.add(b.div(rest, divisor), 0.5)))
        rest = b.sub(b.sub(rest, b.mul(digits, high)), b.mul(digits, b.sub(divisor, high)))
    rest = b.cast(b.where(b.less(rest, 0), b.add(rest, divisor), rest), x.dtype)
    signed = b.where(b.less(x, 0), g.op("Neg", rest), rest)
    return [b.where(b.less(dividend, divisor), x, signed)]


def product_of_equal_batches(g: Emitter, node: NodeSpec) -> list[Value] | None:
    """For a batch of 1 against one of unknown size."""
    b, rank = g.build, node.outputs[0].rank
    if min(node[0].rank, node[1].rank) < 3:
        return None
    pair = [b.unsqueeze(node[i], range(rank - node[i].rank)) for i in (0, 1)]
    operands = []
    for own, other in (pair, pair[::-1]):
        dims = list(zip(own.dims or (), other.dims or (), strict=True))[:-2]
        grows = [ours == 1 and not isinstance(theirs, int) for ours, theirs in dims]
        sizes = [b.size(other, axis) if grown else 1 for axis, grown in enumerate(grows)]
        operands.append(b.expand(own, [*sizes, 1, 1]) if any(grows) else own)
    return None if operands == pair else g.emit(replace(node, inputs=operands))


def float64_unfused(g: Emitter, node: NodeSpec) -> list[Value] | None:
    b = g.build
    if node[0].dtype != DataType.DOUBLE:
        return None
    if node.op_type == "Sigmoid":
        return [g.op("Reciprocal", b.add(g.op("Exp", g.op("Neg", node[0])), 1))]
    return [g.op("MatMul", g.op("Neg", node[0]), g.op("Neg", node[1]))]


def log_down_to_zero(g: Emitter, node: NodeSpec) -> list[Value]:
    """The square overflows at 0, and is 0 from 1e-37. The runtime cannot divide by 0 either."""
    b, least = g.build, 1e-37
    steep = b.mul(g.op("Relu", b.add(b.mul(node[0], -1 / least), 1)), 1e30)
    return [b.sub(g.op("Log", b.maximum(node[0], least)), b.mul(steep, steep))]


def norm_unfused(g: Emitter, node: NodeSpec) -> list[Value] | None:
    makers = [maker.op_type for x in (node[0], node[1]) if (maker := x.producer())]
    return (
        [g.build.mul(node[0], g.op("Reciprocal", node[1]))] if makers == ["Sub", "Sqrt"] else None
    )


def power_down_to_zero(g: Emitter, node: NodeSpec) -> list[Value] | None:
    if (exponent := node[1].const_array) is None or (exponent % 1 == 0).any():
        return None
    return [g.op("Exp", g.build.mul(g.op("Log", node[0]), node[1]))]


def wrapped(g: Emitter, node: NodeSpec) -> list[Value] | None:
    b, source, result = g.build, node[0].dtype, node.outputs[0].dtype
    if not (source.is_integer() and result.is_integer() and result.bitwidth <= 16):
        return None
    lowest = int(result.min)
    from_lowest = b.sub(b.cast(node[0], DataType.INT64), lowest)
    rest = g.op("Mod", from_lowest, g.constant(np.array(2**result.bitwidth)))
    return [b.cast(b.add(rest, lowest), result)]


def choice_of_one_shape(g: Emitter, node: NodeSpec) -> list[Value] | None:
    tensors = [x for x in node.inputs if x and (x.dims is None or set(x.dims) - {1})]

    def expanded(x: Value) -> Value:
        others = [y for y in tensors if y.dims != x.dims]
        is_whole = x not in tensors or (x.dims is not None and x.dims == node.outputs[0].dims)
        return (
            x if is_whole else reduce(lambda z, y: g.op("Expand", z, g.op("Shape", y)), others, x)
        )

    return g.emit(replace(node, inputs=[node[0], expanded(node[1]), expanded(node[2])]))


def cast_from_declared_float(g: Emitter, node: NodeSpec) -> list[Value] | None:
    x = node[0]
    is_truncation = x.dtype.is_floating_point() and node.outputs[0].dtype.is_integer()
    if not (node.is_in_subgraph and is_truncation) or x.const_array is not None:
        return None
    declared = Value(x.dtype, x.dims)
    g.add_node("Cast", [x], [AttrInt64("to", x.dtype.value)], [declared])
    return g.emit(node.with_input(0, declared))


def truncated(g: Emitter, node: NodeSpec) -> Sequence[Value] | None:
    b, result = g.build, node.outputs[0].dtype
    if not result.is_integer() or (
        node.op_type == "Cast" and not node[0].dtype.is_floating_point()
    ):
        return None
    x = b.cast(node[0], DataType.FLOAT)
    if node.op_type == "Div":
        x = b.div(x, b.cast(node[1], DataType.FLOAT))
    elif (maker := x.producer()) and maker.op_type == "Floor":
        fits = b.less(g.op("Abs", x), 2.0**63)  # No integer is infinite or NaN.
        return [b.cast(b.where(fits, x, 0), result)]
    whole = b.sub(g.op("Floor", g.op("Relu", x)), g.op("Floor", g.op("Relu", b.mul(x, -1))))
    return [b.cast(whole, result)]


def comparison_with_zero(g: Emitter, node: NodeSpec) -> list[Value] | None:
    if node.outputs[0].dtype != DataType.BOOL:
        return None
    x = node[0]
    number = x if x.dtype.is_floating_point() else g.build.cast(x, DataType.FLOAT)
    return [g.op("Not", g.build.equal(number, 0))]


def false_for_nan(g: Emitter, node: NodeSpec) -> list[Value] | None:
    doubted = [
        x for x in (node[0], node[1]) if x.dtype.is_floating_point() and x.const_array is None
    ]
    [holds] = g.emit(node)
    for x in doubted:
        holds = g.op("And", holds, g.build.equal(x, x))
    return [holds]


def condition_from_numbers(g: Emitter, node: NodeSpec) -> list[Value] | None:
    if (flags := node[0].const_array) is None:
        return None
    operands = flags.astype(np.float32), np.zeros((1,) * flags.ndim, np.float32)
    computed = Value(DataType.BOOL, node[0].dims)
    g.add_node("Greater", list(map(g.constant, operands)), [], [computed])
    return g.emit(node.with_input(0, computed))
