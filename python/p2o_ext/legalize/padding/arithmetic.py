"""The padder's rules for the ops that compute: element by element, or along an axis."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from onnx_ir import DataType

from p2o_ext._core import Unsupported
from p2o_ext.builder.data_shapes import no_padded_form
from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.builder.value import Value
from p2o_ext.legalize.decompositions.layers import pointwise_by_product
from p2o_ext.legalize.padding.axes import Padding, counts, data

Rule = Callable[[Padding, NodeSpec], Value | Sequence[Value]]


def require(node: NodeSpec, holds: object) -> None:
    if not holds:
        raise Unsupported(no_padded_form(node.op_type))


def extreme(dtype: DataType, largest: bool) -> float:
    if dtype.is_floating_point():
        return math.inf if largest else -math.inf
    bounds = np.iinfo(dtype.numpy())
    return bounds.max if largest else bounds.min


def on_tensors(p: Padding, node: NodeSpec, *first: Value) -> list[Value]:
    """The node itself, with these as its leading inputs. The others must not be padded."""
    rest = node.inputs[len(first) :]
    require(node, not any(value and value.padded for value in rest))
    return p.g.emit(replace(node, inputs=[*first, *rest]))


def _elementwise(p: Padding, node: NodeSpec) -> Value:
    tensors, axes = p.broadcast(list(filter(None, node.inputs)))
    given = iter(tensors)
    [result] = p.g.emit(replace(node, inputs=[value and next(given) for value in node.inputs]))
    return p.on_back_axes(result, axes)


def _division(p: Padding, node: NodeSpec) -> Value:
    """A zero in the padding, or on a path that is not taken, would stop the runtime."""
    if node[1].dtype.is_floating_point() or node[1].const_array is not None:
        return _elementwise(p, node)
    divisor = data(node[1])
    safe = p.b.add(divisor, p.b.cast(p.b.equal(divisor, 0), divisor.dtype))
    return _elementwise(p, node.with_input(1, p.wrap(safe, counts(node[1]))))


def _apart_from(mixed: Callable[[NodeSpec], Sequence[int]]) -> Rule:
    """For an op whose result has its input's shape, and which mixes only these axes."""

    def rule(p: Padding, node: NodeSpec) -> Value:
        require(node, len(node.outputs) == 1 and counts(node[0]).keys().isdisjoint(mixed(node)))
        return p.wrap(on_tensors(p, node, data(node[0]))[0], counts(node[0]))

    return rule


def _softmax(p: Padding, node: NodeSpec) -> Value:
    x = node[0]
    mixed = [node.axis(-1)] if p.g.opset >= 13 else range(node.axis(1), x.rank)
    return p.wrap(on_tensors(p, node, p.masked(x, -math.inf, mixed))[0], counts(x))


def _cumulative_sum(p: Padding, node: NodeSpec) -> Value:
    return p.wrap(on_tensors(p, node, p.masked(node[0], 0))[0], counts(node[0]))


def _remaining(x: Value, gone: Sequence[int], keep_dims: bool) -> dict[int, Value]:
    return {
        axis if keep_dims else axis - sum(other < axis for other in gone): count
        for axis, count in counts(x).items()
        if axis not in gone
    }


def _reduction(p: Padding, node: NodeSpec) -> Value:
    x, kind = node[0], node.op_type.removeprefix("Reduce")
    given = node.integers("axes", 1)
    require(node, given is not None or node.optional(1) is None)
    axes = [axis % x.rank for axis in given or range(x.rank)]
    keep_dims = bool(node.attributes.get("keepdims", 1))
    if kind == "Mean" and counts(x).keys() & axes:
        total = p.b.reduce("ReduceSum", p.masked(x, 0, axes), axes, keep_dims)
        terms = p.b.squeeze(reduce(p.b.mul, (p.axes(x)[axis].length for axis in axes)), [0])
        result = p.g.op("Div", total, p.b.cast(terms, x.dtype))
    else:
        neutral = {"Prod": 1, "Min": extreme(x.dtype, True)}.get(kind, 0)
        if kind in ("Max", "LogSumExp"):
            neutral = extreme(x.dtype, False)
        [result] = on_tensors(p, node, p.masked(x, neutral, axes))
    return p.wrap(result, _remaining(x, axes, keep_dims))


def _position_of_extreme(p: Padding, node: NodeSpec) -> Value:
    x, axis = node[0], node.axis(0)
    require(node, not node.attributes.get("select_last_index"))
    [found] = on_tensors(p, node, p.masked(x, extreme(x.dtype, node.op_type == "ArgMin"), [axis]))
    return p.wrap(found, _remaining(x, [axis], bool(node.attributes.get("keepdims", 1))))


def _top_k(p: Padding, node: NodeSpec) -> list[Value]:
    """Padding that ties with a real element comes after it, since TopK is stable."""
    x, axis = node[0], node.axis(-1)
    keys = p.masked(x, extreme(x.dtype, not node.attributes.get("largest", 1)), [axis])
    size = p.b.size(keys, axis)
    if math.isinf(p.interval(node[1])[1]) and p.varies(node[1]):
        taken = size
    else:
        taken = p.b.minimum(p.axis_of_length(node[1]).size, size)
    count = node[1] if p.varies(node[1]) else None
    return [p.wrap(found, counts(x) | {axis: count}) for found in on_tensors(p, node, keys, taken)]


def _matrix_product(p: Padding, node: NodeSpec) -> Value:
    a, b = node[0], node[1]
    require(node, a.rank > 1 and b.rank > 1)
    (rows, depth), (other_depth, columns) = p.axes(a)[-2:], p.axes(b)[-2:]
    left, right = (
        p.wrap(p.masked(x, 0, [axis]), counts(x) | {axis: None})
        for x, axis in ((a, a.rank - 1), (b, b.rank - 2))
    )
    (left, right), batch = p.broadcast([left, right], apart=(-2, -1))
    if depth.count or other_depth.count:
        shared = p.b.minimum(depth.size, other_depth.size)
        left, right = p.resized(left, a.rank - 1, shared), p.resized(right, b.rank - 2, shared)
    return p.on_back_axes(p.g.op("MatMul", left, right), batch | {-2: rows, -1: columns})


def _convolution(p: Padding, node: NodeSpec) -> Value:
    """By a padded number of filters. A padded batch is rows.py's."""
    require(node, set(counts(node[1])) == {0})
    return pointwise_by_product(p.g, node)


def _grid_sample(p: Padding, node: NodeSpec) -> Value:
    """A padded image lies in a corner of its tensor, so the grid shrinks into that corner."""
    b, images = p.b, p.joint([p.axes(node[i])[0] for i in (0, 1)])
    x, grid = (p.resized(p.masked(node[i], 0), 0, images.size) for i in (0, 1))
    if set(counts(node[0])) - {0}:
        require(node, node.attributes.get("padding_mode", "zeros") == "zeros")
        require(node, 1 not in counts(node[0]) and node.attributes.get("mode") != "nearest")
        sides, margin = p.axes(node[0])[:1:-1], int(node.attributes.get("align_corners", 0))
        real, whole = (
            b.cast(b.sub(b.concat(sizes, 0), margin), grid.dtype)
            for sizes in ([side.length for side in sides], [side.size for side in sides])
        )
        grid = b.sub(b.mul(b.add(grid, 1), b.div(real, b.maximum(whole, 1))), 1)
    points = {axis + 1: count for axis, count in counts(node[1]).items() if axis > 0}
    return p.wrap(on_tensors(p, node, x, grid)[0], {0: images.count, **points})


RULES: dict[str, Rule] = {
    **dict.fromkeys(
        """Abs Acos Acosh Add And Asin Asinh Atan Atanh BitwiseAnd BitwiseNot BitwiseOr BitwiseXor
        Cast Ceil Celu Clip Cos Cosh Elu Equal Erf Exp Floor Gelu Greater GreaterOrEqual HardSigmoid
        HardSwish IsInf IsNaN LeakyRelu Less LessOrEqual Log Max Min Mish Mul Neg Not Or Pow PRelu
        Reciprocal Relu Round Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Sum Tan Tanh
        Where Xor""".split(),
        _elementwise,
    ),
    **dict.fromkeys(("Div", "Mod"), _division),
    **dict.fromkeys(("LogSoftmax", "Softmax"), _softmax),
    **dict.fromkeys(("ArgMax", "ArgMin"), _position_of_extreme),
    **{f"Reduce{kind}": _reduction for kind in "L1 L2 LogSumExp Max Mean Min Prod Sum".split()},
    "BatchNormalization": _apart_from(lambda node: [1]),
    "Conv": _convolution,
    "CumSum": _cumulative_sum,
    "GridSample": _grid_sample,
    "LayerNormalization": _apart_from(lambda node: range(node.axis(-1), node[0].rank)),
    "MatMul": _matrix_product,
    "TopK": _top_k,
    "Trilu": _apart_from(lambda node: []),
}
