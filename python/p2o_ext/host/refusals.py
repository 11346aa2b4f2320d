"""The ops that are never handed to paddle2onnx, which would get them wrong."""

from __future__ import annotations

from collections.abc import Sequence

from p2o_ext._core import Unsupported
from p2o_ext.lower.bound import Operand
from p2o_ext.program import Op, TensorType, Var

_QUANTISED = (
    "int8 quantised models are not supported; export the float model, and quantise the ONNX file"
)
_QUANTISING_OPS = (
    *("quantize_linear", "dequantize_linear", "dequantize_abs_max", "dequantize_log"),
    *("fake_quantize_", "fake_dequantize_", "fake_channel_wise_", "moving_average_abs_max_scale"),
    *("weight_quantize", "weight_dequantize", "weight_only_linear", "llm_int8_linear"),
)


def refuse_known_faults(op: Op, operands: Sequence[Operand]) -> None:
    if op.is_custom:
        return
    if op.name.startswith(_QUANTISING_OPS):
        raise Unsupported(_QUANTISED)
    if any(
        isinstance(x, list) and _is_tensor(v) for x, v in zip(operands, op.operands, strict=True)
    ):
        raise Unsupported("it is not converted for complex tensors")


def _is_tensor(var: Var | None) -> bool:
    return var is not None and isinstance(var.type, TensorType)
