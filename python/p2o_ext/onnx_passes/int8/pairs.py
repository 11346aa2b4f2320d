"""The QuantizeLinear and DequantizeLinear around an activation. No rewrite changes a value."""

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
)
from p2o_ext.targets import Target

_LOWEST, _HIGHEST = -128, 127
_POOLS = ("AveragePool", "GlobalAveragePool", "GlobalMaxPool")
_KEEPING_SIGN = (*PICKING, *_POOLS, "DequantizeLinear", "QuantizeLinear")


def quantizer_of(quantized: ir.Value | None) -> ir.Node | None:
    """The QuantizeLinear whose result, cast to float32, is `quantized`."""
    cast = maker(quantized, "Cast")
    node = maker(cast.inputs[0], "QuantizeLinear") if cast else None
    is_float = quantized is not None and quantized.dtype == ir.DataType.FLOAT
    return node if node and is_float and scale_of(node) else None


def scale_of(node: ir.Node) -> float | None:
    """Of a node in the form that the mappers give it. A user's rule may emit others."""
    if len(node.inputs) != 3:
        return None
    scale, zero = map(known, node.inputs[1:])
    if scale is None or zero is None or scale.ndim or zero.dtype != np.int8 or zero.any():
        return None
    return float(scale) if scale.dtype == np.float32 and scale > 0 else None


def dequantized(quantizer: ir.Node, before: ir.Node) -> ir.Value:
    quantized = quantizer.outputs[0]
    return insert(before, "DequantizeLinear", [quantized, *quantizer.inputs[1:]], quantized)


def join_pairs(node: ir.Node, target: Target) -> None:
    """Quantized values times their own scale."""
    if node.op_type == "Mul" and (quantizer := quantizer_of(node.inputs[0])):
        factor = known(node.inputs[1])
        if factor is not None and not factor.ndim and factor == scale_of(quantizer):
            take_place(node, dequantized(quantizer, node))


def drop_idle_clip(node: ir.Node, target: Target) -> None:
    """One that keeps a QuantizeLinear from the value -128, which its operand cannot reach."""
    scale = scale_of(node) if node.op_type == "QuantizeLinear" else None
    if not scale or not (clip := maker(node.inputs[0], "Clip")):
        return
    x, own = clip.inputs[0], _bounds(clip.outputs[0])
    while move := maker(x, *PICKING, "GlobalMaxPool"):
        x = move.inputs[0]
    while move := maker(x, "AveragePool", "GlobalAveragePool"):
        x = move.inputs[0]
    given = _bounds(x) if x else None
    if own and given and own[0] <= min(given[0], 0) and own[1] / scale > _HIGHEST - 0.5:
        node.replace_input_with(0, clip.inputs[0])


def quantize_early(node: ir.Node, target: Target) -> None:
    """Ops that only pick and move values give the same result if their operand is rounded too."""
    first, x = node, node.inputs[0]
    while (move := maker(x, *PICKING)) and len(move.outputs) == 1 and x and only_reader(x):
        first, x = move, move.inputs[0]
    if first is node or not _is_paired(node) or not x or only_reader(x) is not first:
        return
    if maker(x, "Conv", "Relu", "Clip"):
        quantized = insert(first, "QuantizeLinear", [x, *node.inputs[1:]], x, ir.DataType.INT8)
        first.replace_input_with(
            0, insert(first, "DequantizeLinear", [quantized, *node.inputs[1:]], x)
        )


def make_unsigned(node: ir.Node, target: Target) -> None:
    """A Relu or Clip after a layer moves between the pair, where it clips the quantized values."""
    if not _is_paired(node):
        return
    x, quantized, scale = node.inputs[0], node.outputs[0], scale_of(node)
    assert x
    assert scale
    low, high = _LOWEST, _HIGHEST
    if target.has("Clip", ir.DataType.UINT8):
        clip, bounds = x.producer(), _bounds(x)
        if clip and bounds and only_reader(x) is node and maker(clip.inputs[0], "Conv", "Add"):
            x = clip.inputs[0]
            ends = np.round(np.array(bounds, np.float32) / np.float32(scale))
            low, high = map(int, ends.clip(low, high))
        elif not _may_be_negative(x):
            low = 0
    # From 0 up, values stay below 128, where processors without VNNI cannot overflow.
    shift = 0 if low >= 0 else -_LOWEST
    parameters = [node.inputs[1], constant(node, "zero_point", shift, np.uint8)]
    unsigned = insert(node, "QuantizeLinear", [x, *parameters], quantized, ir.DataType.UINT8)
    if (low, high) != (_LOWEST, _HIGHEST):
        limits = [constant(node, "bound", end + shift, np.uint8) for end in (low, high)]
        unsigned = insert(node, "Clip", [unsigned, *limits], quantized, ir.DataType.UINT8)
    for reader in quantized.consumers():
        reader.replace_input_with(0, unsigned)
        reader.replace_input_with(2, parameters[1])


def _may_be_negative(value: ir.Value) -> bool:
    seen, waiting = {value}, [value]
    while waiting:
        x = waiting.pop()
        if (bounds := _bounds(x)) and bounds[0] >= 0:
            continue
        if (clip := maker(x, "Clip")) and bounds and bounds[1] >= 0:
            waiting += filter(None, clip.inputs[:1])
            continue
        if node := maker(x, "Add", "Concat", "Mul"):
            operands = list(node.inputs)
        elif node := maker(x, *_KEEPING_SIGN):
            operands = [node.inputs[0]]
        elif maker(x, "HardSigmoid", "Sigmoid", "Softmax"):
            continue
        else:
            return True
        if node.op_type == "DequantizeLinear" and len(node.inputs) == 3:
            zero = known(node.inputs[2])
            if zero is None or zero.any():
                return True
            if zero.dtype == np.uint8:
                continue
        fresh = [operand for operand in operands if operand and operand not in seen]
        seen.update(fresh)
        waiting += fresh
    return False


def _is_paired(node: ir.Node) -> bool:
    if node.op_type != "QuantizeLinear" or not scale_of(node) or node.outputs[0].is_graph_output():
        return False
    readers = node.outputs[0].consumers()
    return all(x.op_type == "DequantizeLinear" and scale_of(x) == scale_of(node) for x in readers)


def _bounds(clipped: ir.Value) -> tuple[float, float] | None:
    if maker(clipped, "Relu"):
        return 0, np.inf
    if not (clip := maker(clipped, "Clip")):
        return None
    low, high = (known(x) for x in [*clip.inputs[1:], None, None][:2])
    return None if low is None or high is None or not low <= high else (float(low), float(high))
