"""Read and write a plain 2-D convolution: float32, channels first, one group and no dilation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from onnx_ir import DataType

from p2o_ext.builder.value import Array
from p2o_ext.paddle_passes.fusion.replacement import Replacement
from p2o_ext.paddle_passes.linear import Ints, Window, window_of
from p2o_ext.paddle_passes.rewriter import array_of, constant_of
from p2o_ext.program import Constant, Op, Var

POINT = Window((1, 1), (1, 1), (0, 0), (0, 0))


@dataclass(frozen=True)
class Convolution:
    x: Var
    #: [outputs, inputs, height, width]. A transposed one has its inputs first.
    weight: Constant
    bias: Array | None = None
    window: Window = POINT
    strides: Ints = (1, 1)
    is_transposed: bool = False

    @property
    def in_channels(self) -> int:
        return self.weight.shape[not self.is_transposed]

    @property
    def out_channels(self) -> int:
        return self.weight.shape[self.is_transposed]

    @property
    def is_pointwise(self) -> bool:
        return self.window == POINT and self.strides == (1, 1)

    def write(self, new: Replacement) -> Var:
        pairs = zip(self.window.before, self.window.after, strict=True)
        attributes: dict[str, Any] = {
            "strides": list(self.strides),
            "paddings": [size for pair in pairs for size in pair],
            "padding_algorithm": "EXPLICIT",
            "dilations": [1, 1],
            "groups": 1,
            "data_format": "NCHW",
        }
        weight = new.weight(self.weight)
        bias = None if self.bias is None else new.floats(self.bias)
        if not self.is_transposed:
            return new.op("conv2d", self.x, weight, bias, **attributes)
        attributes["output_padding"] = []
        return new.op("conv2d_transpose", self.x, weight, None, bias, **attributes)


def as_convolution(op: Op) -> Convolution | None:
    """Of an ordinary conv2d or conv2d_transpose."""
    is_transposed, given = op.name == "conv2d_transpose", op.attributes
    x, filter_, *others = *op.operands, None, None
    size, bias = others[:2] if is_transposed else (None, others[0])
    weight = constant_of(filter_)
    if not (x and filter_ and weight and weight.size) or weight.dtype != DataType.FLOAT:
        return None
    # A changed copy of a large weight that is shared would make the file larger.
    if len(filter_.uses) > 1 and not weight.is_small:
        return None
    window = window_of(given, weight.shape[2:])
    if not window or window.dilations != (1, 1) or given["groups"] != 1:
        return None
    if given["data_format"] != "NCHW" or (bias and array_of(bias) is None):
        return None
    sizes = constant_of(size)
    is_sized = size and not (sizes and sizes.size == 0)
    if is_sized or given.get("output_size") or any(given.get("output_padding", ())):
        return None
    return Convolution(x, weight, array_of(bias), window, tuple(given["strides"]), is_transposed)
