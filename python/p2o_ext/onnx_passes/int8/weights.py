"""Constants that are stored as integers, behind a DequantizeLinear."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from p2o_ext.builder.value import Array
from p2o_ext.onnx_passes.constants import contents, rewritten
from p2o_ext.onnx_passes.editing import constant, insert, known, maker, take_place
from p2o_ext.targets import Target
from p2o_ext.targets.int8 import reads_int16_weights

LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_UNSIGNED_ZERO = 128


@dataclass(frozen=True)
class StoredWeight:
    """Symmetric: its zero points are 0."""

    quantized: ir.Value
    #: One number, or one for each index of `axis`.
    scales: Array
    axis: int

    @classmethod
    def behind(cls, value: ir.Value | None) -> StoredWeight | None:
        """In the form that the mappers give it. A user's rule may emit others."""
        if not (node := maker(value, "DequantizeLinear")) or len(node.inputs) != 3:
            return None
        quantized, scales, zeros = node.inputs[0], known(node.inputs[1]), known(node.inputs[2])
        if not quantized or quantized.const_value is None or scales is None or scales.ndim > 1:
            return None
        if zeros is None or zeros.any() or scales.dtype != np.float32:
            return None
        rank = len(quantized.const_value.shape)
        return cls(quantized, scales, node.attributes.get_int("axis", 1) % max(rank, 1))

    @property
    def shape(self) -> tuple[int, ...]:
        assert self.quantized.const_value is not None
        return tuple(self.quantized.const_value.shape.numpy())

    @property
    def is_int8(self) -> bool:
        return self.quantized.dtype == ir.DataType.INT8

    def is_scaled_along(self, axis: int) -> bool:
        return not self.scales.ndim or self.axis == axis

    def broadcast_scales(self) -> Array:
        trailing = len(self.shape) - 1 - self.axis
        return self.scales.reshape(-1, *[1] * trailing) if self.scales.ndim else self.scales

    def dequantized(self, before: ir.Node, unsigned: bool = False) -> ir.Value:
        stored, scales = self._stored(unsigned), self.scales.squeeze()
        assert stored.dtype
        zeros = np.full(scales.shape, _UNSIGNED_ZERO * unsigned)
        parameters = [
            constant(before, "scales", scales),
            constant(before, "zero_points", zeros, stored.dtype.numpy()),
        ]
        attributes = [ir.AttrInt64("axis", self.axis)] if scales.ndim else []
        return insert(
            before, "DequantizeLinear", [stored, *parameters], stored, attributes=attributes
        )

    def widened(self, before: ir.Node, unsigned: bool = False) -> ir.Value:
        """Runtimes fold a Cast and a Mul as they load, and run a DequantizeLinear every time."""
        stored, to_float = self._stored(unsigned), [ir.AttrInt64("to", ir.DataType.FLOAT)]
        wide = insert(before, "Cast", [stored], stored, attributes=to_float)
        if unsigned:
            wide = insert(
                before, "Sub", [wide, constant(before, "zero_point", _UNSIGNED_ZERO)], stored
            )
        if (self.scales == 1).all():
            return wide
        factor = constant(before, "scales", self.broadcast_scales())
        return insert(before, "Mul", [wide, factor], stored)

    def _stored(self, unsigned: bool) -> ir.Value:
        if not unsigned:
            return self.quantized
        return rewritten(
            self.quantized, ir.DataType.UINT8, lambda x: x.astype(np.int16) + _UNSIGNED_ZERO
        )


def output_axis(layer: ir.Node) -> int:
    """Of the layer's weight, which is a filter or a matrix."""
    return int(layer.op_type != "Conv" and not layer.attributes.get_int("transB", 0))


def transpose_stored(node: ir.Node, target: Target) -> None:
    """So that a layer reads its weight straight from the DequantizeLinear."""
    if node.op_type != "Transpose" or not (weight := StoredWeight.behind(node.inputs[0])):
        return
    order = list(node.attributes.get_ints("perm", range(len(weight.shape))[::-1]))
    assert weight.quantized.dtype
    shape = [weight.shape[axis] for axis in order]
    moved = rewritten(weight.quantized, weight.quantized.dtype, lambda x: x.transpose(order), shape)
    take_place(node, StoredWeight(moved, weight.scales, order.index(weight.axis)).dequantized(node))


def store_as_int16(node: ir.Node, target: Target) -> None:
    """The mappers give 16-bit weights as int32, for which DequantizeLinear is defined."""
    weight = StoredWeight.behind(node.outputs[0])
    if not weight or weight.quantized.dtype != ir.DataType.INT32:
        return
    if not np.array_equal(numbers := contents(weight.quantized), numbers.astype(np.int16)):
        return
    if reads_int16_weights(target):
        narrow = rewritten(weight.quantized, ir.DataType.INT16, lambda x: x)
        take_place(node, replace(weight, quantized=narrow).widened(node))
    elif not node.outputs[0].is_graph_output():
        scales = weight.broadcast_scales()
        floats = rewritten(weight.quantized, ir.DataType.FLOAT, lambda x: x * scales)
        ir.convenience.replace_all_uses_with(node.outputs[0], floats)
