"""Compute at export time the nodes whose inputs are all constant."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx.reference import ReferenceEvaluator

from p2o_ext import limits
from p2o_ext.builder.inference import Signature
from p2o_ext.builder.sizes import fixed
from p2o_ext.builder.value import Array, Value

#: Folding may blow a constant up to this many elements.
_MOST_ELEMENTS_MADE = 1 << 20

_RESHAPING = frozenset("Flatten Reshape Squeeze Unsqueeze".split())
_RELAYOUT = _RESHAPING | {"Cast", "Slice", "Split", "Transpose"}
#: Ops whose reference implementation is right at every opset. Softmax's, for one, is not.
_FOLDABLE = _RELAYOUT | frozenset(
    """Abs Add And Ceil Clip Concat ConstantOfShape Cos CumSum Div Equal Exp Expand Floor Gather
    Greater GreaterOrEqual Less LessOrEqual Log MatMul Max Min Mod Mul Neg NonZero Not Or Pad Pow
    Range Reciprocal ReduceMax ReduceMin ReduceProd ReduceSum Relu Round Sigmoid Sign Sin Sqrt Sub
    Sum Tanh Tile Trilu Where Xor""".split()
)
#: Ops that cannot fail, whatever the numbers, so that they may wait until the model is written.
_DEFERRABLE = _RELAYOUT | frozenset("Abs Add Clip Floor Max Min Mul Neg Relu Round Sub".split())
_MOST_DEFERRED_NODES = 24


class _Deferred(ir.LazyTensor):
    """A large constant that is computed from weights on disk whenever it is read."""

    #: How many nodes one reading computes.
    cost = 0


def fold(
    node: Signature, inputs: Sequence[Value | None], outputs: Sequence[Value]
) -> Sequence[Array | ir.LazyTensor] | None:
    """The contents of the node's outputs, or None if it has to run in the model."""
    present = [value for value in inputs if value is not None]
    if node.op_type not in _FOLDABLE or not all(value.is_constant for value in present):
        return None
    given = sum(_count(value) or 0 for value in present)
    counts = [_count(value) for value in outputs]
    if node.op_type == "NonZero":
        counts = [given]
    if None in counts or sum(filter(None, counts)) > max(given, _MOST_ELEMENTS_MADE):
        return None
    on_disk = [value.const_value for value in present if value.const_array is None]
    if on_disk and node.op_type in _DEFERRABLE:
        cost = 1 + sum(getattr(tensor, "cost", 0) for tensor in on_disk)
        is_large = min(filter(None, counts), default=0) > limits.ELEMENTS_IN_MEMORY
        if is_large and cost <= _MOST_DEFERRED_NODES:
            return [_deferred(node, inputs, outputs, i, cost) for i in range(len(outputs))]
    try:
        return _evaluate(node, inputs, outputs)
    except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError):
        return None  # Such as an index out of range, in a branch that may never run.


def _count(value: Value) -> int | None:
    shape = fixed(value.dims)
    return None if shape is None else math.prod(shape)


def _deferred(
    node: Signature,
    inputs: Sequence[Value | None],
    outputs: Sequence[Value],
    index: int,
    cost: int,
) -> _Deferred:
    def compute() -> ir.TensorProtocol:
        return ir.Tensor(_evaluate(node, inputs, outputs)[index])

    tensor = _Deferred(compute, outputs[index].dtype, ir.Shape(outputs[index].dims or ()))
    tensor.cost = cost
    return tensor


def _evaluate(
    node: Signature, inputs: Sequence[Value | None], outputs: Sequence[Value]
) -> list[Array]:
    if node.op_type in _RESHAPING and (shape := fixed(outputs[0].dims)) is not None and inputs[0]:
        return [np.asarray(inputs[0].contents()).reshape(shape)]
    proto = node.proto(inputs)
    feed = {name: x.contents() for name, x in zip(proto.input, inputs, strict=True) if x}
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        results: Any
        if node.op_type == "Div" and outputs[0].dtype.is_integer():
            results = [_divide_integers(*feed.values())]
        else:
            # Given a bare node, the evaluator would ignore the opset.
            names = {"input": feed, "output": proto.output}
            infos = {
                key: [onnx.ValueInfoProto(name=n) for n in each] for key, each in names.items()
            }
            graph = onnx.GraphProto(node=[proto], input=infos["input"], output=infos["output"])
            results = ReferenceEvaluator(graph, opsets={"": node.opset}).run(None, feed)
    arrays = [np.asarray(result) for result in results]
    for array, output in zip(arrays, outputs, strict=True):
        if array.dtype != output.dtype.numpy() or fixed(output.dims) not in (None, array.shape):
            raise ValueError(f"the reference {node.op_type} disagrees with its schema")
    return arrays


def _divide_integers(dividend: Array | None, divisor: Array | None) -> Array:
    """The reference implementation goes through floats, and so loses the digits of large ones."""
    assert dividend is not None
    assert divisor is not None
    if not divisor.all():
        raise ZeroDivisionError
    return np.asarray((dividend - np.fmod(dividend, divisor)) // divisor)
