"""Let onnxruntime's optimiser find its integer kernels, and only those that are exact."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from p2o_ext.onnx_passes.editing import (
    PICKING,
    constant,
    insert,
    known,
    maker,
    only_reader,
    take_place,
    varies,
)
from p2o_ext.onnx_passes.int8.saturation import may_saturate
from p2o_ext.onnx_passes.int8.weights import (
    LAYERS,
    StoredWeight,
    output_axis,
)
from p2o_ext.targets import Target
from p2o_ext.targets.int8 import fuses_pairs_for_cpu

#: Ops that the optimiser may drop, or move a pair across.
_TRANSPARENT = (*PICKING, "Cast", "Clip", "Dropout", "Expand", "Identity", "Relu")
#: It drops these, or folds them into a layer, if one operand is constant.
_AFFINE = ("Add", "BatchNormalization", "Div", "Mul", "Sub")
#: The key in `meta` that marks the DequantizeLinear of an integer kernel's weight or bias.
_IN_KERNEL = "in_integer_kernel"


def fit_layer(node: ir.Node, target: Target) -> None:
    """It either runs on integers that cannot saturate, or is shielded and runs in float.

    Left alone, the optimiser would round the float weights of a layer between pairs, with one
    scale for all channels.
    """
    if node.op_type not in LAYERS or not (source := _dequantizer_behind(node.inputs[0])):
        return
    weight, is_requantized = StoredWeight.behind(node.inputs[1]), _reaches_quantizer(node)
    fuses = weight and fuses_pairs_for_cpu(target) and _has_kernel(node, weight, is_requantized)
    if weight and fuses and (_quantize_bias(node, source, weight) or not is_requantized):
        unsigned = may_saturate(node, weight)
        node.replace_input_with(1, _in_kernel(weight.dequantized(node, unsigned)))
    elif is_requantized and (weight or not _dequantizer_behind(node.inputs[1])):
        _shield(node)


def widen_at_load(node: ir.Node, target: Target) -> None:
    """Any other weight becomes float as the model loads.

    Behind a DequantizeLinear, a MatMul's would make the optimiser quantise its other operand.
    """
    if node.meta.get(_IN_KERNEL) or not (weight := StoredWeight.behind(node.outputs[0])):
        return
    readers = node.outputs[0].consumers()
    is_operand = all(x.op_type in ("Add", "Mul") and varies(x.outputs[0]) for x in readers)
    if weight.scales.ndim or not is_operand:
        take_place(node, weight.widened(node))


def keep_pairs_apart(node: ir.Node, target: Target) -> None:
    """The optimiser merges two pairs in a row into one, whose scale is neither's."""
    if node.op_type != "QuantizeLinear" or not (source := _dequantizer_behind(node.inputs[0])):
        return
    is_clipped = any(reader.op_type == "Clip" for reader in node.outputs[0].consumers())
    ours, theirs = ([np.asarray(known(x)) for x in end.inputs[1:]] for end in (node, source))
    are_alike = len(ours) == len(theirs) and all(map(np.array_equal, ours, theirs))
    if not (is_clipped or are_alike or _is_arithmetic(node.inputs[0])):
        _shield(node)


def _shield(node: ir.Node) -> None:
    """A Max that changes no value, and through which the optimiser does not look."""
    x = node.inputs[0]
    assert x
    lowest = constant(node, "lowest", np.finfo(np.float32).min)
    node.replace_input_with(0, insert(node, "Max", [x, lowest], x))


def _is_affine(node: ir.Node) -> bool:
    return node.op_type in _AFFINE and not all(map(varies, node.inputs))


def _is_arithmetic(value: ir.Value | None) -> bool:
    """A sum or product that the optimiser cannot drop."""
    node = maker(value, "Add", "Mul")
    return bool(node and all(maker(x, "DequantizeLinear") for x in node.inputs))


def _dequantizer_behind(value: ir.Value | None) -> ir.Node | None:
    while (node := maker(value, *_TRANSPARENT, *_AFFINE)) and varies(value):
        if node.op_type in _AFFINE and not _is_affine(node):
            return None
        value = next(filter(varies, node.inputs))
    return maker(value, "DequantizeLinear")


def _reaches_quantizer(layer: ir.Node) -> bool:
    seen, waiting = set(), list(layer.outputs[0].consumers())
    while waiting:
        if (node := waiting.pop()).op_type == "QuantizeLinear":
            return True
        if (node.op_type in _TRANSPARENT or _is_affine(node)) and node not in seen:
            seen.add(node)
            waiting += node.outputs[0].consumers()
    return False


def _has_kernel(layer: ir.Node, weight: StoredWeight, is_requantized: bool) -> bool:
    """The kernels take scales along any axis for those of the output channels."""
    if not weight.is_int8 or not weight.is_scaled_along(output_axis(layer)):
        return False
    if layer.op_type in ("Gemm", "MatMul"):
        return len(weight.shape) == 2
    return layer.op_type == "Conv" and is_requantized


def _quantize_bias(layer: ir.Node, source: ir.Node, weight: StoredWeight) -> bool:
    """As the int32 that the kernel adds to its sums. Returns whether no float bias is left."""
    adder, position = layer, 2
    if layer.op_type == "MatMul":
        reader = only_reader(layer.outputs[0])
        shape = layer.outputs[0].shape
        becomes_gemm = shape is not None and (len(shape) == 2 or shape.is_static())
        if not (reader and reader.op_type == "Add" and becomes_gemm):
            return True
        adder, position = reader, int(reader.inputs[0] is layer.outputs[0])
    if position >= len(adder.inputs) or not (given := adder.inputs[position]):
        return True
    bias, scale = known(given), known(source.inputs[1])
    if bias is None or scale is None or scale.ndim:
        return False
    channels = weight.shape[output_axis(layer)]
    if bias.shape not in ((), (1,), (channels,), (1, channels)):
        return False
    scales = scale * weight.scales
    with np.errstate(all="ignore"):
        quantized = np.round(np.broadcast_to(bias.ravel(), channels) / scales.astype(np.float64))
    if not (np.abs(quantized) < 2**31 - 2**24).all():
        return False
    stored = StoredWeight(constant(layer, "bias", quantized, np.int32), scales, 0)
    adder.replace_input_with(position, _in_kernel(stored.dequantized(layer)))
    return True


def _in_kernel(value: ir.Value) -> ir.Value:
    node = value.producer()
    assert node
    node.meta[_IN_KERNEL] = True
    return value
