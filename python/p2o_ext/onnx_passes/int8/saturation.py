"""Without VNNI, x86 kernels add two products of uint8 and int8 in an int16, which saturates."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from p2o_ext.onnx_passes.constants import contents
from p2o_ext.onnx_passes.editing import PICKING, known, maker, varies
from p2o_ext.onnx_passes.int8.weights import LAYERS, StoredWeight, output_axis
from p2o_ext.targets import Target

_LARGEST_SUM = 2**15 - 1
#: OpenVINO carries integers through these, up to the next layer.
_CARRYING = frozenset(PICKING) | frozenset(
    """Add AveragePool BatchNormalization Clip Concat DepthToSpace Div Gather GlobalAveragePool
    GlobalMaxPool Identity Max Mul Pad ReduceMax ReduceMean Relu Resize Split Sub""".split()
)


def may_saturate(layer: ir.Node, weight: StoredWeight) -> bool:
    """On some input, whichever two products of an output channel the kernel adds."""
    groups = layer.attributes.get_int("group", 1)
    if layer.op_type == "Conv" and groups > 1 and weight.shape[:2] == (groups, 1):
        return False  # Depthwise kernels widen each product.
    if layer.op_type == "MatMul" and len(weight.shape) != 2:
        return True
    axis = output_axis(layer)
    rows = np.moveaxis(contents(weight.quantized), axis, 0).reshape(weight.shape[axis], -1)
    ordered = np.sort(rows, axis=1, kind="stable")
    lowest, highest = (x.astype(np.int64) for x in (ordered[:, :2], ordered[:, -2:]))
    sums = np.maximum(highest.clip(min=0).sum(axis=1), -lowest.clip(max=0).sum(axis=1))
    return bool(sums.max(initial=0) * _largest_input(layer) > _LARGEST_SUM)


def avoid_saturation(node: ir.Node, target: Target) -> None:
    """Such a layer runs in float.

    OpenVINO, which is also given onnxruntime's files, would take int8 weights to its integer
    kernels even from behind a Cast. It has none for uint8 weights.
    """
    weight = StoredWeight.behind(node.inputs[1]) if node.op_type in LAYERS else None
    if weight and weight.is_int8 and _follows_pair(node) and may_saturate(node, weight):
        node.replace_input_with(1, weight.widened(node, unsigned=True))


def _largest_input(layer: ir.Node) -> int:
    x = layer.inputs[0]
    while move := maker(x, *PICKING):
        x = move.inputs[0]
    source = maker(x, "DequantizeLinear")
    if not source or len(source.inputs) != 3 or not (clip := maker(source.inputs[0], "Clip")):
        return 255
    ends = [known(value) for value in (clip.inputs[-1], source.inputs[2])]  # Padding is the latter.
    return max(255 if end is None or end.dtype != np.uint8 else int(end) for end in ends)


def _follows_pair(layer: ir.Node) -> bool:
    seen, waiting = set(), [layer.inputs[0]]
    while waiting:
        if (node := maker(waiting.pop(), "DequantizeLinear", *_CARRYING)) and node not in seen:
            if node.op_type == "DequantizeLinear":
                return True
            seen.add(node)
            waiting += filter(varies, node.inputs)
    return False
