"""How a runtime wants a quantised graph."""

from __future__ import annotations

from dataclasses import dataclass, replace

from p2o_ext.targets.target import Target

#: From here on, DequantizeLinear takes a scale for each channel.
FIRST_PER_CHANNEL_OPSET = 13


@dataclass(frozen=True)
class Int8Form:
    """How a float model is quantised for a runtime."""

    #: Whether activations are int8 with zero point 0, and not uint8 with any.
    is_symmetric: bool
    #: The largest weight of a dense layer. Two products of 64 and 255 fit an int16.
    highest_weight: int
    #: Whether an op runs on integers only between pairs, and not wherever the runtime sees fit.
    places_every_pair: bool
    #: If not, only the weights are int8, and the runtime widens them as it loads.
    quantizes_activations: bool = True


_ON_GPU = Int8Form(is_symmetric=True, highest_weight=127, places_every_pair=False)
_FORMS = {
    # MNN 3.6 swaps the first two axes of a tensor that goes through a pair.
    "mnn": replace(_ON_GPU, quantizes_activations=False),
    "onnxruntime": Int8Form(is_symmetric=False, highest_weight=64, places_every_pair=True),
    "openvino": Int8Form(is_symmetric=False, highest_weight=64, places_every_pair=False),
    "tensorrt": _ON_GPU,
    "tensorrt_rtx": _ON_GPU,
}


def int8_form(target: Target) -> Int8Form | None:
    """None if the runtime has no integer kernels for an ONNX model."""
    return _FORMS.get(_family(target))


def _family(target: Target) -> str:
    return target.profile.name.partition("-")[0]


def rewrites_quantized_graphs(target: Target) -> bool:
    """onnxruntime's optimiser merges pairs, and quantises float layers that lie between them."""
    return _family(target) in ("onnxruntime", "onnxruntime_cuda")


def fuses_pairs_for_cpu(target: Target) -> bool:
    """onnxruntime's CPU kernels, which fuse a layer only with a QuantizeLinear right behind it."""
    return _family(target) == "onnxruntime"


def has_x86_kernels(target: Target) -> bool:
    """They take uint8 activations, and can saturate without VNNI. TensorRT takes int8 alone."""
    return _family(target) in ("onnxruntime", "openvino")


def reads_int16_weights(target: Target) -> bool:
    return _family(target) in ("onnxruntime", "onnxruntime_cuda", "openvino")
