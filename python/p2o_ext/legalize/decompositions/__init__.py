"""Exact ways to compute an ONNX op, or one form of it, for a target that lacks it.

An op that old opsets lack too has its rule in the mappers' builder, and its entry only calls that.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

from onnx_ir import DataType

from p2o_ext._core import Builder
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.builder.sizes import fixed
from p2o_ext.builder.value import Value
from p2o_ext.legalize.decompositions import arithmetic, indexing, layers, recurrent
from p2o_ext.legalize.operands import known

Decomposition = Callable[[Emitter, NodeSpec], Value | Sequence[Value]]


def _to_fixed_shape(reshape: Callable[[Builder, Value, Sequence[int]], Value]) -> Decomposition:
    return lambda g, n: reshape(g.build, n[0], known(fixed(n.outputs[0].dims)))


def in_float32(g: Emitter, node: NodeSpec) -> list[Value] | None:
    """A float64 node, for a runtime that would narrow it anyway."""
    if node.op_type == "Cast" or all(x.dtype != DataType.DOUBLE for x in node.inputs if x):
        return None
    narrow = [
        g.build.cast(value, DataType.FLOAT) if value and value.dtype == DataType.DOUBLE else value
        for value in node.inputs
    ]
    pairs = zip(g.emit(replace(node, inputs=narrow)), node.outputs, strict=True)
    return [g.build.cast(results, wanted.dtype) for results, wanted in pairs]


DECOMPOSITIONS: dict[str, Decomposition] = {
    "Abs": lambda g, n: g.build.maximum(n[0], g.op("Neg", n[0])),
    "And": lambda g, n: g.build.greater(arithmetic.count_of_true(g, n), 1.5),
    "ArgMax": indexing.position_in_row,
    "ArgMin": indexing.position_in_row,
    "AveragePool": layers.pool_of_padded,
    "BatchNormalization": layers.batch_norm,
    "Ceil": lambda g, n: g.build.mul(g.op("Floor", g.build.mul(n[0], -1)), -1),
    "Conv": layers.pointwise_by_product,
    "ConvTranspose": layers.plain_deconvolution,
    "Equal": lambda g, n: g.build.equal(n[0], n[1]),
    "Expand": _to_fixed_shape(Builder.expand),
    "Cos": arithmetic.cosine,
    "Flatten": _to_fixed_shape(Builder.reshape),
    "Gather": indexing.gather_by_slices,
    "GatherElements": indexing.gather_elements,
    "GlobalAveragePool": layers.global_pool,
    "GlobalMaxPool": layers.global_pool,
    "GreaterOrEqual": lambda g, n: g.build.greater_or_equal(n[0], n[1]),
    "GRU": recurrent.without_lengths,
    "IsNaN": lambda g, n: g.op("Not", g.build.equal(n[0], n[0])),
    "Less": lambda g, n: g.build.less(n[0], n[1]),
    "LessOrEqual": lambda g, n: g.build.greater_or_equal(n[1], n[0]),
    "LSTM": recurrent.without_lengths,
    "MatMul": arithmetic.integer_product,
    "MaxPool": layers.pool_of_padded,
    "Neg": lambda g, n: g.build.mul(n[0], -1),
    "Not": lambda g, n: arithmetic.negation(g, n[0]),
    "Or": lambda g, n: g.build.greater(arithmetic.count_of_true(g, n), 0.5),
    "Pad": layers.pad_of_image,
    "Pow": arithmetic.power_by_products,
    "PRelu": arithmetic.prelu,
    "Reciprocal": lambda g, n: g.build.div(g.build.full([], n[0].dtype, 1), n[0]),
    "ReduceLogSumExp": arithmetic.log_sum_exp,
    "ReduceMax": arithmetic.axis_by_axis,
    "ReduceMean": arithmetic.mean,
    "ReduceMin": arithmetic.axis_by_axis,
    "ReduceSum": arithmetic.empty_sum,
    "RNN": recurrent.without_lengths,
    "Round": lambda g, n: g.build.round(n[0]),
    "ScatterElements": indexing.scatter_into_longer,
    "Sign": lambda g, n: g.build.sign(n[0]),
    "Size": indexing.size,
    "Slice": indexing.slice_by_gather,
    "Split": indexing.split_by_slices,
    "Sum": lambda g, n: reduce(g.build.add, filter(None, n.inputs)),
    "Tile": indexing.tile_by_gather,
    "TopK": indexing.top_k_in_rounds,
    "Unsqueeze": indexing.unsqueeze,
    "Where": lambda g, n: g.build.where(n[0], n[1], n[2]),
    "Xor": lambda g, n: g.build.equal(arithmetic.count_of_true(g, n), 1),
}
