"""Paddle's quantisers replace a weight's tensor, and leave its declaration as it was."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from onnx_ir import DataType

from p2o_ext.errors import quoted
from p2o_ext.program import Op, Program, TensorType, Var, make_label
from p2o_ext.read import refusals
from p2o_ext.read.legacy.stored import StoredOp, decode
from p2o_ext.read.weights import Weight

_PAIR = ("quantize_linear", "dequantize_linear")
_SCALE_SUFFIX = "_quant_scale"

#: A weight's name -> the factors, shaped to broadcast, that turn its integers into floats.
WeightScales = dict[str, NDArray[np.float32]]


def declare_as_stored(program: Program, weights: Mapping[str, Weight]) -> None:
    """Quantized values are int8 where float32 is declared, and scales [1, n] where [n] is."""
    for op in program.body.all_ops():
        for position, var in enumerate(op.operands[:3] if op.name in _PAIR else ()):
            if var is None or var not in program.parameters or not isinstance(var.type, TensorType):
                continue
            stored, declared = weights[program.parameters[var]], var.type
            if position > 0 and declared.shape == (stored.size,):
                var.type = TensorType(declared.dtype, stored.shape)
            elif position == 0 and op.name == "dequantize_linear" and stored.dtype == DataType.INT8:
                var.type = TensorType(stored.dtype, declared.shape)


def read_weight_scales(path: Path, program: Program, weights: Mapping[str, Weight]) -> WeightScales:
    """Weight-only quantisation stores integers, and their scales as attributes of the layers."""
    integers = {
        name
        for var, name in program.parameters.items()
        if weights[name].dtype in (DataType.INT8, DataType.INT16)
        and isinstance(var.type, TensorType)
        and var.type.dtype == DataType.FLOAT
    }
    found: WeightScales = {}
    for op in _all_ops(decode(path).ops if integers else ()):
        for attribute, numbers in op.attributes.items():
            if (name := attribute.removesuffix(_SCALE_SUFFIX)) != attribute and name in integers:
                # Each further layer that shares a weight has quantised its integers again.
                scales = _shaped_scales(path, op, name, numbers, weights[name].shape)
                found[name] = found.get(name, np.float32(1)) * scales
    return found


def dequantize_weights(
    program: Program, weights: Mapping[str, Weight], weight_scales: WeightScales
) -> None:
    """Each of those weights becomes the result of an op that multiplies it by its scales."""
    known = [*program.parameters, *program.body.defined()] if weight_scales else []
    ids = itertools.count(max((var.id for var in known), default=0) + 1)
    added: list[Op] = []
    for var, name in list(program.parameters.items()):
        if (scales := weight_scales.get(name)) is None or not isinstance(var.type, TensorType):
            continue
        stored = Var(next(ids), TensorType(weights[name].dtype, var.type.shape), name=name)
        program.parameters[stored], var.name = program.parameters.pop(var), ""
        listed = Var(next(ids), TensorType(DataType.FLOAT, (scales.size,)))
        literal = {"shape": [scales.size], "dtype": "float32", "values": scales.ravel().tolist()}
        settings = {
            "quant_axis": int(np.argmax(scales.shape)) if scales.size > 1 else -1,
            "qmax": 1,
            "only_observer": False,
        }
        for op in (
            Op("assign_value", [], [listed], literal),
            Op("dequantize_linear", [stored, listed, None, None, None], [var], settings),
        ):
            op.label = make_label(op.name, 0, name)
            added.append(op)
    program.body.ops[:0] = added


def _all_ops(ops: Iterable[StoredOp]) -> Iterator[StoredOp]:
    for op in ops:
        yield op
        yield from _all_ops(op.body or ())


def _shaped_scales(
    path: Path, op: StoredOp, name: str, numbers: object, shape: tuple[int, ...]
) -> NDArray[np.float32]:
    """A `mul` has a scale for each column, and a convolution for each filter."""
    sizes = [1] * len(shape)
    if isinstance(numbers, list) and all(isinstance(x, float) and x >= 0 for x in numbers):
        axis = -1 if op.type == "mul" else 0
        if shape and len(numbers) in (1, shape[axis]):
            sizes[axis] = len(numbers)
            return np.array(numbers, np.float32).reshape(sizes)
    raise refusals.damaged(path, f"the scales of weight {quoted(name)} do not fit it")
