"""Convolutions and matrix products whose operands are both dequantised int8."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from p2o_ext.builder.value import Array
from p2o_ext.onnx_passes.constants import new_constant, rewritten
from p2o_ext.onnx_passes.int8.editing import constant, insert, known, maker, only_reader, take_place
from p2o_ext.onnx_passes.int8.pairs import dequantized, leads_to_quantizer, quantizer_of, step_of
from p2o_ext.targets import Target

_CONVOLUTIONS = ("Conv", "ConvTranspose")
#: Integer kernels hold the bias as an int32, in units of the product of the operands' steps.
_LARGEST_BIAS = 2**30
_LEAST_STEP = 1e-20
_FIRST_PER_CHANNEL_OPSET = 13


def dequantize_operands(node: ir.Node, target: Target) -> None:
    """Older Paddle tools multiply bare levels, and scale the product."""
    if node.op_type not in (*_CONVOLUTIONS, "MatMul"):
        return
    x, weight, layout = *node.inputs[:2], []
    while move := maker(x, "Reshape", "Transpose"):
        layout.append(move)
        x = move.inputs[0]
    if not (quantizer := quantizer_of(x)) or (levels := known(weight)) is None:
        return
    if not np.array_equal(levels, np.round(levels).clip(-128, 127)):
        return
    x = dequantized(quantizer, node)
    for move in reversed(layout):
        attributes = list(move.attributes.values())
        x = insert(
            node, move.op_type, [x, *move.inputs[1:]], move.outputs[0], attributes=attributes
        )
    assert weight
    stored = rewritten(weight, ir.DataType.INT8, lambda array: array)
    node.replace_input_with(0, x)
    _set_weight(node, stored, np.reciprocal([step_of(quantizer) or 1]), 0)


@dataclass
class _Affine:
    """What the ops after a layer do to each of its channels."""

    factor: Array
    shift: Array


def absorb_affine_ops(node: ir.Node, target: Target) -> None:
    """A bias, scale or batch norm would stand between a layer and its QuantizeLinear.

    A factor goes into the weight's steps, so the levels stay as they were trained.
    """
    is_conv = node.op_type == "Conv"
    if not (is_conv or node.op_type == "MatMul") or len(node.inputs) > 2:
        return
    source = maker(node.inputs[1], "DequantizeLinear")
    if not source or not (stored := _stored_weight(source)):
        return
    (weight, steps, rank), axis = stored, 0 if is_conv else 1
    if not (is_conv or rank == 2):
        return
    if steps.ndim and source.attributes.get_int("axis", 1) != axis:
        return

    by_channel, trailing = target.opset >= _FIRST_PER_CHANNEL_OPSET, rank - 2
    channels = weight.shape[axis] if weight.shape else None
    assert isinstance(channels, int)
    whole, result = _Affine(np.ones(1), np.zeros(channels)), node.outputs[0]
    absorbed = []
    while (reader := only_reader(result)) and (own := _affine(reader, result, trailing, is_conv)):
        if not {own.factor.size, own.shift.size} <= {1, channels}:
            break
        joined = _Affine(whole.factor * own.factor, whole.shift * own.factor + own.shift)
        if not np.isfinite([*joined.factor, *joined.shift]).all():
            break
        if (own.factor.size > 1 and not by_channel) or not _can_negate(weight, joined.factor, axis):
            break
        whole, result = joined, reader.outputs[0]
        if reader.op_type != "Mul" and not is_conv:
            break  # MatMul has no bias. Runtimes fuse the Add, so it bounds the steps too.
        absorbed.append(reader)
    if result is node.outputs[0]:
        return

    wanted = steps.astype(np.float64).reshape(-1) * whole.factor
    new_steps = np.maximum(np.abs(wanted), _LEAST_STEP)
    if (before := maker(node.inputs[0], "DequantizeLinear")) and (step := step_of(before)):
        least = np.abs(whole.shift) / (step * _LARGEST_BIAS)
        if (least > new_steps).any():
            new_steps = np.maximum(new_steps, least if by_channel else least.max())
    if ((ratios := wanted / new_steps) != 1).any():
        against = ratios.reshape(-1, *[1] * (rank - 1 - axis))
        weight = rewritten(weight, ir.DataType.INT8, lambda levels: np.round(levels * against))
    _set_weight(node, weight, new_steps, axis)
    operands = [*node.inputs]
    if is_conv and whole.shift.any():
        operands.append(new_constant(ir.tensor(np.float32(whole.shift)), f"{node.name}/bias", True))
    attributes = list(node.attributes.values())
    fused = insert(node, node.op_type, operands, node.outputs[0], attributes=attributes)
    take_place(absorbed[-1] if absorbed else node, fused)


def quantize_bias(node: ir.Node, target: Target) -> None:
    """As the int32 that an integer kernel adds to its sums, where such a kernel will run."""
    reader = only_reader(node.outputs[0]) if node.op_type in ("Conv", "MatMul") else None
    sources = [maker(x, "DequantizeLinear") for x in node.inputs[:2]]
    if not reader or not sources[0] or not sources[1]:
        return
    if node.op_type == "Conv":
        adder, fuses = node, reader.op_type == "QuantizeLinear" and len(node.inputs) == 3
    else:
        adder, fuses = reader, reader.op_type == "Add" and len(node.outputs[0].shape or ()) == 2
    given = adder.inputs[-1]
    bias, step, steps = known(given), known(sources[0].inputs[1]), known(sources[1].inputs[1])
    if not fuses or not given or bias is None or step is None or steps is None:
        return
    if step.ndim or bias.ndim != 1 or steps.shape not in ((), bias.shape):
        return
    with np.errstate(all="ignore"):
        levels = np.round(bias.astype(np.float64) / (step * steps))
    if (np.abs(levels) < 2**31).all():
        stored = constant(node, "bias", levels, np.int32)
        operands = [stored, constant(node, "bias_steps", step * steps)]
        attributes = [ir.AttrInt64("axis", 0)] if steps.ndim else []
        restored = insert(node, "DequantizeLinear", operands, given, attributes=attributes)
        adder.replace_input_with(len(adder.inputs) - 1, restored)


def widen_at_load(node: ir.Node, target: Target) -> None:
    """A convolution whose result is not quantised has no integer kernel to run on.

    The runtime folds a Cast and a Mul as it loads, and would run a DequantizeLinear every time.
    Before a QuantizeLinear it would then round the floats anew, with one step for all channels.
    """
    if node.op_type not in _CONVOLUTIONS or not maker(node.inputs[0], "DequantizeLinear"):
        return
    source = maker(node.inputs[1], "DequantizeLinear")
    if not source or leads_to_quantizer(node.outputs[0]):
        return
    if stored := _stored_weight(source):
        levels, steps, rank = stored
        trailing = rank - 1 - source.attributes.get_int("axis", 1) % rank if steps.ndim else 0
        factor = constant(node, "steps", steps.reshape(-1, *[1] * trailing))
        wide = insert(node, "Cast", [levels], levels, attributes=[ir.AttrInt64("to", 1)])
        node.replace_input_with(1, insert(node, "Mul", [wide, factor], levels))


def _stored_weight(source: ir.Node | None) -> tuple[ir.Value, Array, int] | None:
    """The levels, steps and rank of a DequantizeLinear in the form that the mappers give it."""
    if not source or len(source.inputs) != 3:
        return None
    levels, steps, zeros = source.inputs[0], known(source.inputs[1]), known(source.inputs[2])
    if not levels or levels.const_value is None or levels.dtype != ir.DataType.INT8:
        return None
    if steps is None or zeros is None or zeros.any() or steps.dtype != np.float32:
        return None
    return levels, steps, len(levels.const_value.shape)


def _set_weight(layer: ir.Node, levels: ir.Value, steps: Array, axis: int) -> None:
    steps = steps.squeeze()
    parameters = [
        constant(layer, "steps", steps),
        constant(layer, "zero_points", np.zeros(steps.shape), np.int8),
    ]
    attributes = [ir.AttrInt64("axis", axis)] if steps.ndim else []
    weight = insert(layer, "DequantizeLinear", [levels, *parameters], levels, attributes=attributes)
    layer.replace_input_with(1, weight)


def _can_negate(weight: ir.Value, factor: Array, axis: int) -> bool:
    """Steps are positive, and int8 has no level opposite to -128."""
    if (factor >= 0).all() or (levels := known(weight)) is None:
        return True
    return not ((np.moveaxis(levels, axis, -1) == -128) & (factor < 0)).any()


def _affine(node: ir.Node, x: ir.Value, trailing: int, is_conv: bool) -> _Affine | None:
    """`x` has `trailing` axes after its channels."""
    others = [known(value) for value in node.inputs if value is not x]
    numbers = [array.astype(np.float64) for array in others if array is not None]
    if not numbers or len(numbers) < len(others) or x.shape is None:
        return None
    if node.op_type == "BatchNormalization" and is_conv and node.inputs[0] is x:
        scale, bias, mean, variance = numbers
        with np.errstate(all="ignore"):
            factor = scale / np.sqrt(variance + node.attributes.get_float("epsilon", 1e-5))
            return _Affine(factor, bias - mean * factor)
    if node.op_type not in ("Add", "Mul") or numbers[0].ndim > len(x.shape):
        return None
    sizes, flat = (1,) * (trailing + 1) + numbers[0].shape, numbers[0].reshape(-1)
    if sizes[-1 - trailing] != flat.size:
        return None
    return _Affine(np.ones(1), flat) if node.op_type == "Add" else _Affine(flat, np.zeros(1))
