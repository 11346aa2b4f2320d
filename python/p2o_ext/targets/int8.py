"""How a runtime wants quantised activations."""

from __future__ import annotations

import onnx_ir as ir

from p2o_ext.targets.target import Target


def wants_unsigned_levels(target: Target) -> bool:
    """onnxruntime's x86 convolutions take uint8, and fuse only with a QuantizeLinear right behind.

    TensorRT takes int8 alone, and it and OpenVINO fuse a Relu before the QuantizeLinear.
    """
    is_onnxruntime = target.profile.name.partition("-")[0] == "onnxruntime"
    return is_onnxruntime and target.has("Clip", ir.DataType.UINT8)
