"""The groups of nodes that a runtime can run as one integer kernel."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import onnx_ir as ir

from p2o_ext.onnx_passes.coordinates import Coordinates
from p2o_ext.onnx_passes.editing import known, maker, only_reader, varies
from p2o_ext.onnx_passes.quantize.layers import Layer
from p2o_ext.onnx_passes.quantize.observing import Shapes

#: Their result has the scale and the zero point of their operand.
SELECTING = ("MaxPool", "Resize")
_UNARY = (*SELECTING, "AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid")
HARD_SWISH = "HardSwish"


@dataclass(eq=False)
class Kernel:
    kind: str
    #: The first does the work. The others follow it, and cost nothing in integers.
    nodes: list[ir.Node]
    #: The names of the activations that it reads.
    inputs: list[str]
    layer: Layer | None = None
    #: Whether its result is quantized too, and not float.
    is_requantized: bool = True
    #: Of a hard swish: the constants that scale and shift its result.
    factor: float = 1
    shift: float = 0
    #: Of a Relu or Clip at its end, which the range of the result stands for.
    bounds: tuple[float, float] = (-math.inf, math.inf)
    #: The operands of residual sums that are to read its quantized input too.
    residuals: list[tuple[ir.Node, int]] = field(default_factory=list)

    @property
    def output(self) -> str:
        return str(self.nodes[-1].outputs[0].name)


def layer_kernels(layers: Sequence[Layer], coordinates: Coordinates) -> Iterator[Kernel]:
    """For a runtime that itself decides how far the integers go after a layer.

    It fuses a residual sum with a convolution if the other operand is quantized.
    """
    for layer in layers:
        kernel, x = _giving_floats(layer), layer.node.inputs[0]
        for use in x.uses() if x and layer.is_conv else ():
            is_sum = use.node.op_type == "Add" and maker(use.node.inputs[1 - use.idx], "Conv")
            if is_sum and use.node in coordinates.hidden and use.node not in coordinates.nodes:
                kernel.residuals += [use] * (use.node.graph is layer.node.graph)
        yield kernel


def _giving_floats(layer: Layer) -> Kernel:
    return Kernel(layer.node.op_type, [layer.node], [layer.input], layer, is_requantized=False)


def all_kernels(
    graph: ir.Graph, layers: Sequence[Layer], coordinates: Coordinates, shapes: Shapes
) -> Iterator[Kernel]:
    """onnxruntime's, in the order of the graph. Only a matrix product can give floats."""
    layer_of, taken = {layer.node: layer for layer in layers}, set[ir.Node]()
    for node in graph:
        layer = layer_of.get(node)
        if layer and not layer.is_conv:
            yield _giving_floats(layer)
        elif node in coordinates.hidden and node not in coordinates.nodes and node not in taken:
            if layer:
                kernel: Kernel | None = Kernel("Conv", [node], [layer.input], layer)
            else:
                kernel = (
                    None
                    if coordinates.is_part_of_sampling(node) or node in coordinates.preprocessing
                    else _between(node, shapes)
                )
            if kernel:
                _extend(kernel)
                taken.update(kernel.nodes)
                if not kernel.nodes[-1].outputs[0].is_graph_output():
                    yield kernel


def _between(node: ir.Node, shapes: Shapes) -> Kernel | None:
    """An op on the feature maps between convolutions."""
    if node.domain or len(node.outputs) != 1 or len(shapes.get(str(node.outputs[0].name), ())) != 4:
        return None
    operands = node.inputs if node.op_type in ("Add", "Concat", "Mul") else node.inputs[:1]
    names = [str(x.name) for x in operands if x and varies(x)]
    if len(names) != len(operands) or any(len(shapes.get(name, ())) != 4 for name in names):
        return None
    if nodes := _hard_swish(node):
        return Kernel(HARD_SWISH, nodes, names)
    if node.op_type == "Resize" and node.attributes.get_string("mode", "nearest") != "nearest":
        return None
    if node.op_type == "AveragePool" and "dilations" in node.attributes:
        return None
    is_listed = node.op_type in ("Add", "Concat", "Mul", *_UNARY)
    return Kernel(node.op_type, [node], names) if is_listed else None


def _hard_swish(node: ir.Node) -> list[ir.Node]:
    """Its nodes, if it alone decides the range of its operand. Below opset 14 there are two."""
    nodes, x, given = [node], node.inputs[0], node.attributes
    source = maker(x, "Add", "Conv", "ConvTranspose")
    if not source or (source.op_type == "Add" and not all(map(varies, source.inputs))):
        return []
    if node.op_type == "HardSigmoid" and (product := only_reader(node.outputs[0])):
        is_gate = math.isclose(given.get_float("alpha", 0.2), 1 / 6, rel_tol=1e-5)
        if not is_gate or given.get_float("beta", 0.5) != 0.5:
            return []
        nodes = [node, product] if product.op_type == "Mul" and x in product.inputs else []
    elif node.op_type != HARD_SWISH:
        return []
    return nodes if x and set(x.consumers()) == set(nodes) else []


def _extend(kernel: Kernel) -> None:
    while reader := only_reader(kernel.nodes[-1].outputs[0]):
        numbers = _uniform_constants(reader)
        if kernel.kind == HARD_SWISH and (affine := _factor_and_shift(reader, numbers)):
            kernel.factor *= affine[0]
            kernel.shift = kernel.shift * affine[0] + affine[1]
            kernel.nodes.append(reader)
            continue
        is_relu6 = reader.op_type == "Clip" and len(numbers) == 2 and numbers[0] == 0 < numbers[1]
        if kernel.kind in ("Add", "Conv") and (reader.op_type == "Relu" or is_relu6):
            kernel.bounds = 0, numbers[1] if is_relu6 else math.inf
            kernel.nodes.append(reader)
        return


def _uniform_constants(node: ir.Node) -> list[float]:
    """All its operands but one, if each is a constant that repeats one finite number."""
    arrays = [x for x in map(known, node.inputs) if x is not None]
    is_scalar = node.op_type == "BatchNormalization" or all(x.size == 1 for x in arrays)
    are_uniform = all(x.size and x.ndim <= 4 and x.min() == x.max() for x in arrays)
    if len(arrays) != len(node.inputs) - 1 or not (is_scalar and are_uniform):
        return []
    numbers = [float(x.flat[0]) for x in arrays]
    return numbers if all(map(math.isfinite, numbers)) else []


def _factor_and_shift(node: ir.Node, numbers: list[float]) -> tuple[float, float] | None:
    """If the node is such an op, with a positive factor."""
    factor = shift = 0.0
    if node.op_type in ("Add", "Mul") and numbers:
        factor, shift = (1, numbers[0]) if node.op_type == "Add" else (numbers[0], 0)
    elif node.op_type == "BatchNormalization" and numbers and numbers[3] > 0:
        scale, bias, mean, variance = numbers
        factor = scale / math.sqrt(variance + node.attributes.get_float("epsilon", 1e-5))
        shift = bias - mean * factor
    return (factor, shift) if factor > 0 else None
