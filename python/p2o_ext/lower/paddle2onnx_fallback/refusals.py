"""The ops that are never handed to paddle2onnx, which would get them wrong."""

from __future__ import annotations

from p2o_ext._core import Unsupported
from p2o_ext.program import Op

_QUANTISED = (
    "this kind of quantisation is not converted; export the float model, and quantise the ONNX file"
)
_QUANTISING_OPS = (
    *("quantize_linear", "dequantize_linear", "dequantize_abs_max", "dequantize_log"),
    *("fake_quantize_", "fake_dequantize_", "fake_channel_wise_", "moving_average_abs_max_scale"),
    *("weight_quantize", "weight_dequantize", "weight_only_linear", "llm_int8_linear"),
)


def refuse_known_faults(op: Op) -> None:
    if not op.is_custom and op.name.startswith(_QUANTISING_OPS):
        raise Unsupported(_QUANTISED)
