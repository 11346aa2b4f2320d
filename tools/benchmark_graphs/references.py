"""The ONNX graphs that the exports are compared with."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Builder:
    """An opset 16 graph of one float output. Operands are names, or values for constants."""

    def __init__(self, feed: dict[str, Any]) -> None:
        self._feed = feed
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def __call__(self, op_type: str, *inputs: Any, **attributes: Any) -> str:
        name = f"value{len(self._nodes)}"
        names = [item if isinstance(item, str) else self._constant(item) for item in inputs]
        self._nodes.append(helper.make_node(op_type, names, [name], **attributes))
        return name

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype("float32") if array.dtype.kind == "f" else array
        self._constants.append(numpy_helper.from_array(array, f"constant{len(self._constants)}"))
        return str(self._constants[-1].name)

    def save(self, path: Path) -> Path:
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self._feed.items()
        ]
        out = helper.make_tensor_value_info(self._nodes[-1].output[0], onnx.TensorProto.FLOAT, None)
        graph = helper.make_graph(self._nodes, path.stem, inputs, [out], self._constants)
        opsets = [helper.make_opsetid("", 16)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
        return path


def plain_conv(feed: dict[str, Any], weight: Any) -> Builder:
    op = Builder(feed)
    op("Conv", "x", weight, pads=[1] * 4)
    return op


def four_gather_elements(feed: dict[str, Any], weight: Any) -> Builder:
    """The usual decomposition of a 3x3 deformable convolution of one square image."""
    op = Builder(feed)
    _, channels, size, _ = feed["x"].shape
    groups, wide = feed["mask"].shape[1] // 9, size + 3
    flat = [groups, channels // groups, -1]
    table = op("Reshape", op("Pad", "x", [0, 0, 1, 1, 0, 0, 2, 2]), flat)
    offsets = op("Reshape", "offset", [groups, 9, 2, size, size])
    taps, pixels = np.divmod(np.arange(9.0), 3), np.indices((size, size), sparse=True)
    below, shares = [], []
    for axis in range(2):
        at = op(
            "Add", op("Gather", offsets, axis, axis=2), taps[axis][:, None, None] + pixels[axis]
        )
        at = op("Reshape", op("Clip", at, 0.0, size + 1.0), [groups, 1, -1])
        below.append(op("Floor", at))
        far = op("Sub", at, below[axis])
        shares.append((op("Sub", 1.0, far), far))
    first = op("Cast", op("Add", op("Mul", below[0], float(wide)), below[1]), to=7)
    total = ""
    for dy, dx in np.ndindex(2, 2):
        index = op("Expand", op("Add", first, dy * wide + dx), [*flat[:2], 1])
        share = op("Mul", shares[0][dy], shares[1][dx])
        term = op("Mul", op("GatherElements", table, index, axis=2), share)
        total = op("Add", total, term) if total else term
    columns = op("Mul", total, op("Reshape", "mask", [groups, 1, -1]))
    out = op("MatMul", weight.reshape(len(weight), -1), op("Reshape", columns, [channels * 9, -1]))
    op("Reshape", out, [1, -1, size, size])
    return op


def grid_sample(feed: dict[str, Any]) -> Builder:
    op = Builder(feed)
    op("GridSample", "x", "grid")
    return op


def grid_sample_per_level(
    feed: dict[str, Any], levels: list[tuple[int, int]], sum_each_level: bool = False
) -> Builder:
    """Deformable attention over one image. The queries are innermost, which is the faster order."""
    op = Builder(feed)
    _, _, heads, width = feed["value"].shape
    _, queries, _, _, points = feed["weights"].shape
    grids = op("Transpose", op("Sub", op("Mul", "locations", 2.0), 1.0), perm=[0, 2, 3, 4, 1, 5])
    weights = op("Transpose", op("Reshape", "weights", [queries, -1]))
    weights = op("Reshape", weights, [heads, 1, -1, queries])
    parts, start = [], 0
    for level, (h, w) in enumerate(levels):
        rows = op("Reshape", op("Slice", "value", [start], [start + h * w], [1]), [h * w, -1])
        maps = op("Reshape", op("Transpose", rows), [heads, width, h, w])
        part = op("GridSample", maps, op("Squeeze", op("Gather", grids, level, axis=2), [0]))
        if sum_each_level:
            own = op("Slice", weights, [level * points], [(level + 1) * points], [2])
            part = op("ReduceSum", op("Mul", part, own), [2])
        parts.append(part)
        start += h * w
    if sum_each_level:
        sums = op("Sum", *parts)
    else:
        sums = op("ReduceSum", op("Mul", op("Concat", *parts, axis=2), weights), [2])
    op("Transpose", op("Reshape", sums, [1, heads * width, queries]), perm=[0, 2, 1])
    return op
