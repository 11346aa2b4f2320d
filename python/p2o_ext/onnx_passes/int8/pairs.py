"""The QuantizeLinear and DequantizeLinear around an activation. No step changes a value."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from p2o_ext.builder.value import Value
from p2o_ext.onnx_passes.int8.editing import constant, insert, known, maker, only_reader, take_place
from p2o_ext.targets import Target

_LOWEST, _HIGHEST = -128, 127
_PICKING = ("Flatten", "MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")


def quantizer_of(levels: ir.Value | None) -> ir.Node | None:
    """The QuantizeLinear whose result, cast to float32, is `levels`."""
    cast = maker(levels, "Cast")
    node = maker(cast.inputs[0], "QuantizeLinear") if cast else None
    is_float = levels is not None and levels.dtype == ir.DataType.FLOAT
    return node if node and is_float and step_of(node) else None


def step_of(node: ir.Node) -> float | None:
    """Of a node in the form that the mappers give it. A user's rule may emit others."""
    if len(node.inputs) != 3:
        return None
    step, zero = map(known, node.inputs[1:])
    if step is None or zero is None or step.ndim or zero.dtype != np.int8 or zero.any():
        return None
    return float(step) if step.dtype == np.float32 and step > 0 else None


def dequantized(quantizer: ir.Node, before: ir.Node) -> ir.Value:
    levels = quantizer.outputs[0]
    return insert(before, "DequantizeLinear", [levels, *quantizer.inputs[1:]], levels)


def join_pairs(node: ir.Node, target: Target) -> None:
    """Levels times their own step."""
    if node.op_type == "Mul" and (quantizer := quantizer_of(node.inputs[0])):
        factor = known(node.inputs[1])
        if factor is not None and not factor.ndim and factor == step_of(quantizer):
            take_place(node, dequantized(quantizer, node))


def drop_idle_clip(node: ir.Node, target: Target) -> None:
    """One that keeps a QuantizeLinear from the level -128, which its operand cannot reach."""
    step = step_of(node) if node.op_type == "QuantizeLinear" else None
    if not step or not (clip := maker(node.inputs[0], "Clip")):
        return
    x, own = clip.inputs[0], _bounds(clip.outputs[0])
    while move := maker(x, *_PICKING, "GlobalMaxPool"):
        x = move.inputs[0]
    while move := maker(x, "AveragePool", "GlobalAveragePool"):
        x = move.inputs[0]
    given = _bounds(x) if x else None
    if own and given and own[0] <= min(given[0], 0) and own[1] / step > _HIGHEST - 0.5:
        node.replace_input_with(0, clip.inputs[0])


def quantize_early(node: ir.Node, target: Target) -> None:
    """Ops that only pick and move values give the same levels if their operand is rounded too."""
    first, x = node, node.inputs[0]
    while (move := maker(x, *_PICKING)) and len(move.outputs) == 1 and x and only_reader(x):
        first, x = move, move.inputs[0]
    if first is node or not _is_paired(node) or not x or only_reader(x) is not first:
        return
    if maker(x, "Conv", "Relu", "Clip"):
        levels = insert(first, "QuantizeLinear", [x, *node.inputs[1:]], x, ir.DataType.INT8)
        first.replace_input_with(
            0, insert(first, "DequantizeLinear", [levels, *node.inputs[1:]], x)
        )


def leads_to_quantizer(value: ir.Value) -> bool:
    """Through ops that a runtime may fold into a layer, or move the QuantizeLinear across."""
    seen, waiting = set(), list(value.consumers())
    while waiting:
        if (node := waiting.pop()).op_type == "QuantizeLinear":
            return True
        has_constant = any(isinstance(x, Value) and not x.varies for x in node.inputs)
        is_affine = has_constant and node.op_type in ("Add", "BatchNormalization", "Mul")
        passes = is_affine or node.op_type in (*_PICKING, "Relu", "Clip", "Identity")
        if passes and node not in seen:
            seen.add(node)
            waiting += node.outputs[0].consumers()
    return False


def make_unsigned(node: ir.Node, target: Target) -> None:
    """A Relu or Clip after a layer moves between the pair, where it clips the levels."""
    if not _is_paired(node):
        return
    x, levels, step = node.inputs[0], node.outputs[0], step_of(node)
    assert x
    assert step
    low, high = _LOWEST, _HIGHEST
    clip, bounds = x.producer(), _bounds(x)
    if clip and bounds and only_reader(x) is node and maker(clip.inputs[0], "Conv", "Add"):
        x = clip.inputs[0]
        low, high = map(
            int, np.round(np.array(bounds, np.float32) / np.float32(step)).clip(low, high)
        )
    # From 0 up, levels stay below 128, where processors without VNNI cannot overflow.
    shift = 0 if low >= 0 else -_LOWEST
    parameters = [node.inputs[1], constant(node, "zero_point", shift, np.uint8)]
    unsigned = insert(node, "QuantizeLinear", [x, *parameters], levels, ir.DataType.UINT8)
    if (low, high) != (_LOWEST, _HIGHEST):
        ends = [constant(node, "bound", end + shift, np.uint8) for end in (low, high)]
        unsigned = insert(node, "Clip", [unsigned, *ends], levels, ir.DataType.UINT8)
    for reader in levels.consumers():
        reader.replace_input_with(0, unsigned)
        reader.replace_input_with(2, parameters[1])


def _is_paired(node: ir.Node) -> bool:
    if node.op_type != "QuantizeLinear" or not step_of(node) or node.outputs[0].is_graph_output():
        return False
    readers = node.outputs[0].consumers()
    return all(x.op_type == "DequantizeLinear" and step_of(x) == step_of(node) for x in readers)


def _bounds(clipped: ir.Value) -> tuple[float, float] | None:
    if maker(clipped, "Relu"):
        return 0, np.inf
    if not (clip := maker(clipped, "Clip")):
        return None
    low, high = (known(x) for x in [*clip.inputs[1:], None, None][:2])
    return None if low is None or high is None or not low <= high else (float(low), float(high))
