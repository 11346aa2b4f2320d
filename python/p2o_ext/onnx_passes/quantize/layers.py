"""The nodes of a float model that have a weight which int8 can hold."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from p2o_ext.builder.value import Array
from p2o_ext.onnx_passes.constants import contents, is_weight
from p2o_ext.onnx_passes.editing import known, only_reader, varies
from p2o_ext.onnx_passes.int8.weights import output_axis

#: For ops without an integer kernel: the position of each weight, and its axis of channels.
_STORED_ONLY = {
    "ConvTranspose": ((1, 1),),
    "DeformConv": ((1, 0),),
    "Gather": ((0, 0),),
    "MatMul": ((0, -2), (1, -1)),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), ((1, 1), (2, 1))),
}
#: Shorter rows may be boxes or points, and their scales would take as much room as they save.
_SHORTEST_STORED_ROW = 16


@dataclass(frozen=True, eq=False)
class Layer:
    """A node with one of its weights."""

    node: ir.Node
    position: int
    #: The weight has a scale for each index of this axis.
    axis: int
    #: Whether it is a convolution or a product with a matrix, which have integer kernels.
    is_linear: bool

    @property
    def weight(self) -> ir.Value:
        value = self.node.inputs[self.position]
        assert value
        return value

    @property
    def shape(self) -> tuple[int, ...]:
        assert self.weight.const_value is not None
        return tuple(self.weight.const_value.shape.numpy())

    @property
    def key(self) -> tuple[str, int]:
        """The same for layers that share a weight."""
        return str(self.weight.name), self.axis

    @property
    def input(self) -> str:
        assert self.node.inputs[0]
        return str(self.node.inputs[0].name)

    @property
    def is_conv(self) -> bool:
        return self.node.op_type == "Conv"

    @property
    def groups(self) -> int:
        return self.node.attributes.get_int("group", 1)

    @property
    def is_depthwise(self) -> bool:
        return self.is_conv and self.groups > 1 and self.shape[:2] == (self.groups, 1)

    def rows(self) -> Array:
        """The weight as a matrix, with a row for each scale."""
        return np.moveaxis(contents(self.weight), self.axis, 0).reshape(self.shape[self.axis], -1)

    def from_rows(self, rows: Array) -> Array:
        others = [size for axis, size in enumerate(self.shape) if axis != self.axis]
        return np.moveaxis(rows.reshape(len(rows), *others), 0, self.axis)

    def bias_place(self) -> tuple[ir.Node, int] | None:
        """The node and the operand that hold its bias. A convolution may yet have none there."""
        if not self.is_linear:
            return None
        node, position = self.node, 2
        if node.op_type == "MatMul":
            if not (adder := only_reader(node.outputs[0])) or adder.op_type != "Add":
                return None
            node, position = adder, int(adder.inputs[0] is node.outputs[0])
        if position >= len(node.inputs):
            return (node, position) if self.is_conv else None
        bias = known(node.inputs[position])
        fits = bias is not None and bias.shape == (self.shape[self.axis],)
        return (node, position) if fits else None

    def bias(self) -> Array:
        node, position = self.bias_place() or (self.node, len(self.node.inputs))
        given = known(node.inputs[position]) if position < len(node.inputs) else None
        return np.zeros(self.shape[self.axis], np.float32) if given is None else given


def find_layers(graph: ir.Graph) -> Iterator[Layer]:
    for node in graph.all_nodes():
        if node.domain:
            continue
        if _is_linear(node):
            places: tuple[tuple[int, int], ...] = ((1, output_axis(node)),)
        else:
            places = _STORED_ONLY.get(node.op_type, ())
        for position, axis in places:
            if len(shape := _float_shape(node.inputs[position])) < 2:
                continue
            layer = Layer(node, position, axis % len(shape), _is_linear(node))
            is_long = math.prod(shape) >= _SHORTEST_STORED_ROW * shape[axis]
            if (layer.is_linear or is_long) and np.isfinite(contents(layer.weight)).all():
                yield layer


def _float_shape(value: ir.Value | None) -> tuple[int, ...]:
    """Of a float32 weight that is not empty."""
    if not value or value.const_value is None or value.dtype != ir.DataType.FLOAT:
        return ()
    return (
        tuple(value.const_value.shape.numpy())
        if is_weight(value) and value.const_value.size
        else ()
    )


def _is_linear(node: ir.Node) -> bool:
    if node.op_type not in ("Conv", "Gemm", "MatMul") or not varies(node.inputs[0]):
        return False
    rank, given = len(_float_shape(node.inputs[1])), node.attributes
    if node.op_type == "Conv":
        return rank > 2
    factors = given.get_float("alpha", 1.0), given.get_float("beta", 1.0)
    return rank == 2 and factors == (1, 1) and not given.get_int("transA", 0)
