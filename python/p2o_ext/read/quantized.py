"""Paddle's quantisers replace a weight's tensor, and leave its declaration as it was."""

from __future__ import annotations

from collections.abc import Mapping

from onnx_ir import DataType

from p2o_ext.program import Program, TensorType
from p2o_ext.read.weights import Weight

_PAIR = ("quantize_linear", "dequantize_linear")


def declare_as_stored(program: Program, weights: Mapping[str, Weight]) -> None:
    """Levels are int8 where float32 is declared, and scales [1, n] where [n] is."""
    for op in program.body.all_ops():
        for position, var in enumerate(op.operands[:3] if op.name in _PAIR else ()):
            if var is None or var not in program.parameters or not isinstance(var.type, TensorType):
                continue
            stored, declared = weights[program.parameters[var]], var.type
            if position > 0 and declared.shape == (stored.size,):
                var.type = TensorType(declared.dtype, stored.shape)
            elif position == 0 and op.name == "dequantize_linear" and stored.dtype == DataType.INT8:
                var.type = TensorType(stored.dtype, declared.shape)
