"""Decompositions of logic, arithmetic and reductions."""

from __future__ import annotations

from functools import reduce

import numpy as np
from onnx_ir import DataType

from p2o_ext._core import Unsupported
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.builder.sizes import fixed
from p2o_ext.builder.value import Value
from p2o_ext.legalize.operands import known


def count_of_true(g: Emitter, node: NodeSpec) -> Value:
    return g.build.add(*(g.build.cast(node[i], DataType.FLOAT) for i in (0, 1)))


def negation(g: Emitter, flags: Value) -> Value:
    return g.build.less(g.build.cast(flags, DataType.FLOAT), 0.5)


def cosine(g: Emitter, node: NodeSpec) -> Value:
    b = g.build
    sine = g.op("Sin", b.mul(node[0], 0.5))
    return b.sub(b.mul(b.mul(sine, sine), -2), -1)


def prelu(g: Emitter, node: NodeSpec) -> Value:
    b, x = g.build, node[0]
    return b.add(b.maximum(x, 0), b.mul(b.minimum(x, 0), node[1]))


def _reduced(
    g: Emitter, node: NodeSpec, reduction: str, x: Value, keep: bool | None = None
) -> Value:
    keep = bool(node.attributes.get("keepdims", 1)) if keep is None else keep
    return g.build.reduce(reduction, x, node.integers("axes", 1) or range(x.rank), keep)


def axis_by_axis(g: Emitter, node: NodeSpec) -> Value:
    axes, x = known(node.integers("axes", 1)), node[0]
    for axis in axes:
        x = g.build.reduce(node.op_type, x, [axis], True)
    return x if node.attributes.get("keepdims", 1) else g.build.squeeze(x, axes)


def power_by_products(g: Emitter, node: NodeSpec) -> Value:
    b, x, exponent = g.build, node[0], node[1].const_array
    if exponent is None or exponent.size != 1 or abs(exponent.item()) not in range(1, 17):
        raise Unsupported("its exponent is no small whole number")
    product = reduce(b.mul, [x] * int(abs(exponent.item())))
    product = b.unsqueeze(product, range(node.outputs[0].rank - x.rank))
    return product if exponent.item() > 0 else g.op("Reciprocal", product)


def log_sum_exp(g: Emitter, node: NodeSpec) -> Value:
    b, x, largest = g.build, node[0], float(np.finfo(np.float32).max)
    peak = b.clamp(_reduced(g, node, "ReduceMax", x, True), -largest, largest)
    total = _reduced(g, node, "ReduceSum", g.op("Exp", b.sub(x, peak)))
    return b.add(g.op("Log", total), _reduced(g, node, "ReduceMax", peak))


def mean(g: Emitter, node: NodeSpec) -> Value:
    b, x = g.build, node[0]
    count = reduce(b.mul, (b.size(x, axis) for axis in node.integers("axes", 1) or range(x.rank)))
    return b.div(_reduced(g, node, "ReduceSum", x), b.cast(b.squeeze(count, [0]), x.dtype))


def empty_sum(g: Emitter, node: NodeSpec) -> Value:
    if 0 not in (node[0].dims or ()):
        raise Unsupported("it has terms")
    return g.build.full(known(fixed(node.outputs[0].dims)), node[0].dtype, 0)


def integer_product(g: Emitter, node: NodeSpec) -> Value:
    b = g.build
    if node[0].dtype.is_floating_point():
        raise Unsupported("it would be far slower")
    terms = b.mul(b.unsqueeze(node[0], [-1]), b.unsqueeze(node[1], [-3]))
    return b.reduce("ReduceSum", terms, [-2], False)
