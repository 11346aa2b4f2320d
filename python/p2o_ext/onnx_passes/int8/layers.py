"""Convolutions and matrix products whose weights are stored as int8."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from p2o_ext.builder.value import Array
from p2o_ext.onnx_passes.constants import contents, new_constant, rewritten
from p2o_ext.onnx_passes.editing import insert, known, maker, only_reader, take_place
from p2o_ext.onnx_passes.int8.pairs import dequantized, quantizer_of, scale_of
from p2o_ext.onnx_passes.int8.weights import LAYERS, StoredWeight, output_axis
from p2o_ext.targets import Target
from p2o_ext.targets.int8 import FIRST_PER_CHANNEL_OPSET

#: Integer kernels hold the bias as an int32, in units of the product of the operands' scales.
LARGEST_BIAS = 2**30
LEAST_SCALE = 1e-20


def dequantize_operands(node: ir.Node, target: Target) -> None:
    """Older Paddle tools multiply bare quantized values, and scale the product."""
    if node.op_type not in LAYERS:
        return
    x, weight, layout = *node.inputs[:2], []
    while move := maker(x, "Reshape", "Transpose"):
        layout.append(move)
        x = move.inputs[0]
    if not (quantizer := quantizer_of(x)) or (numbers := known(weight)) is None:
        return
    if not np.array_equal(numbers, np.round(numbers).clip(-128, 127)):
        return
    x = dequantized(quantizer, node)
    for move in reversed(layout):
        attributes = list(move.attributes.values())
        x = insert(
            node, move.op_type, [x, *move.inputs[1:]], move.outputs[0], attributes=attributes
        )
    assert weight
    stored = rewritten(weight, ir.DataType.INT8, lambda array: array)
    scale = np.array(1 / (scale_of(quantizer) or 1))
    node.replace_input_with(0, x)
    node.replace_input_with(1, StoredWeight(stored, scale, 0).dequantized(node))


@dataclass
class _Affine:
    """What the ops after a layer do to each of its channels."""

    factor: Array
    shift: Array


def absorb_affine_ops(node: ir.Node, target: Target) -> None:
    """A Mul or Add by a constant would stand between a layer and its QuantizeLinear.

    A factor goes into the weight's scales, so the quantized values stay as they were trained.
    """
    is_conv = node.op_type == "Conv"
    weight = StoredWeight.behind(node.inputs[1]) if is_conv or node.op_type == "MatMul" else None
    if not weight or not weight.is_int8 or not weight.is_scaled_along(axis := output_axis(node)):
        return
    rank, by_channel = len(weight.shape), target.opset >= FIRST_PER_CHANNEL_OPSET
    if not (is_conv or rank == 2):
        return
    channels = weight.shape[axis]
    bias = known(node.inputs[2]) if len(node.inputs) > 2 else np.zeros(channels)
    if bias is None:
        return

    whole, result = _Affine(np.ones(1), bias.astype(np.float64)), node.outputs[0]
    absorbed = []
    while (reader := only_reader(result)) and (own := _affine(reader, result, rank - 2)):
        if not {own.factor.size, own.shift.size} <= {1, channels}:
            break
        joined = _Affine(whole.factor * own.factor, whole.shift * own.factor + own.shift)
        if not np.isfinite([*joined.factor, *joined.shift]).all():
            break
        if (own.factor.size > 1 and not by_channel) or not _can_negate(weight, joined.factor, axis):
            break
        whole, result = joined, reader.outputs[0]
        if reader.op_type != "Mul" and not is_conv:
            break  # MatMul has no bias. Runtimes fuse the Add, so it bounds the scales too.
        absorbed.append(reader)
    if result is node.outputs[0]:
        return

    wanted = weight.scales.astype(np.float64).reshape(-1) * whole.factor
    scales, stored = np.maximum(np.abs(wanted), LEAST_SCALE), weight.quantized
    if (before := maker(node.inputs[0], "DequantizeLinear")) and (scale := scale_of(before)):
        least = np.abs(whole.shift) / (scale * LARGEST_BIAS)
        if (least > scales).any():
            scales = np.maximum(scales, least if by_channel else least.max())
    if ((ratios := wanted / scales) != 1).any():
        against = ratios.reshape(-1, *[1] * (rank - 1 - axis))
        stored = rewritten(stored, ir.DataType.INT8, lambda numbers: np.round(numbers * against))
    operands = [node.inputs[0], StoredWeight(stored, scales, axis).dequantized(node)]
    if is_conv and whole.shift.any():
        operands.append(new_constant(ir.tensor(np.float32(whole.shift)), f"{node.name}/bias", True))
    attributes = list(node.attributes.values())
    fused = insert(node, node.op_type, operands, node.outputs[0], attributes=attributes)
    take_place(absorbed[-1] if absorbed else node, fused)


def _can_negate(weight: StoredWeight, factor: Array, axis: int) -> bool:
    """Scales are positive, and int8 has no value opposite to -128."""
    if (factor >= 0).all():
        return True
    return not ((np.moveaxis(contents(weight.quantized), axis, -1) == -128) & (factor < 0)).any()


def _affine(node: ir.Node, x: ir.Value, trailing: int) -> _Affine | None:
    """`x` has `trailing` axes after its channels."""
    if node.op_type not in ("Add", "Mul") or x.shape is None:
        return None
    numbers = known(node.inputs[node.inputs[0] is x])
    if numbers is None or numbers.ndim > len(x.shape):
        return None
    sizes, flat = (1,) * (trailing + 1) + numbers.shape, numbers.reshape(-1).astype(np.float64)
    if sizes[-1 - trailing] != flat.size:
        return None
    return _Affine(np.ones(1), flat) if node.op_type == "Add" else _Affine(flat, np.zeros(1))
