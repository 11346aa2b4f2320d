"""How a runtime wants a quantised graph."""

from __future__ import annotations

from p2o_ext.targets.target import Target

#: From here on, DequantizeLinear takes a scale for each channel.
FIRST_PER_CHANNEL_OPSET = 13


def _family(target: Target) -> str:
    return target.profile.name.partition("-")[0]


def rewrites_quantized_graphs(target: Target) -> bool:
    """onnxruntime's optimiser merges pairs, and quantises float layers that lie between them."""
    return _family(target) in ("onnxruntime", "onnxruntime_cuda")


def wants_unsigned_activations(target: Target) -> bool:
    """onnxruntime's x86 convolutions take uint8, and fuse only with a QuantizeLinear right behind.

    TensorRT takes int8 alone, and it and OpenVINO fuse a Relu before the QuantizeLinear.
    """
    return _family(target) == "onnxruntime"


def reads_int16_weights(target: Target) -> bool:
    return _family(target) in ("onnxruntime", "onnxruntime_cuda", "openvino")
