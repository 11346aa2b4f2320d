"""Choose the nodes that can run in half precision. docs/half-precision.md gives the rules."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import onnx_ir as ir

from p2o_ext import _core
from p2o_ext.builder.emitter import PADDLE_OP
from p2o_ext.onnx_passes.constants import contents, is_weight

_PRODUCTS = frozenset("Conv ConvTranspose Gemm MatMul".split())
_WITH_BIAS = _PRODUCTS | {"BatchNormalization", "LayerNormalization"}
_LAYOUT = frozenset(
    """Concat DepthToSpace Expand Flatten Gather GatherElements GatherND Identity Pad Reshape Slice
    SpaceToDepth Split Squeeze Tile Transpose Unsqueeze Where""".split()
)
_ARITHMETIC = frozenset("Abs Add Clip Div Max Min Mul Neg Relu Sigmoid Sub Sum".split())
#: Ops that neither sum many numbers in half precision nor magnify errors or values.
_TAME = _ARITHMETIC | frozenset(
    """AveragePool BatchNormalization Elu Erf Gelu GlobalAveragePool GlobalMaxPool HardSigmoid
    HardSwish LayerNormalization LeakyRelu MaxPool PRelu Resize Tanh Upsample""".split()
)
#: Op type -> its operands that are coordinates, sizes or phases.
_EXACT_OPERANDS = {
    **dict.fromkeys("AffineGrid Ceil Cos Floor Mod Round Sin".split(), (0,)),
    **dict.fromkeys("GridSample MaxRoiPool RoiAlign Upsample".split(), (1,)),
    "DeformConv": (2,),
    "NonMaxSuppression": (0, 1),
    "Range": (0, 1, 2),
    "Resize": (1, 2),
}
#: Ops that stay float32, but whose weights are worth storing in half -> where those are.
_STORED_IN_HALF = {"DeformConv": (1,), "GRU": (1, 2), "LSTM": (1, 2), "RNN": (1, 2)}
#: A table with narrower rows may hold boxes or points.
_NARROWEST_EMBEDDING = 16
_HALF = np.finfo(np.float16)


def data_operands(node: ir.Node) -> dict[int, ir.Value]:
    """The float32 inputs, by position, that are half when the node is."""
    exact = _EXACT_OPERANDS.get(node.op_type, ())
    return {
        position: value
        for position, value in enumerate(node.inputs)
        if value is not None and value.dtype == ir.DataType.FLOAT and position not in exact
    }


class Fp16Plan:
    def __init__(self, graph: ir.Graph) -> None:
        nodes = list(graph.all_nodes())
        self._peak = functools.cache(_peak)
        self._passed_from = _subgraph_boundaries(nodes)
        self._geometry_ops = {op for op, entry in _core.table().items() if entry.in_float32}
        exact = (value for node in nodes for value in _exact_operands(node))
        self._geometry = self._upstream(exact, lambda node: not _is_learned_layer(node))

        learned = {n for n in nodes if self._may_be_half(n) and (_has_filter(n) or _embeds(n))}
        hidden = self._upstream(_operands(learned), lambda node: node not in self._geometry)
        heavy = learned | {n for n in hidden if n.op_type in _PRODUCTS and self._may_be_half(n)}
        # What leads to no heavy node, such as a detector's decoding, gains nothing from half.
        useful = heavy | self._upstream(_operands(heavy), self._may_be_half)

        #: The nodes to run in half.
        self.nodes: set[ir.Node] = set()
        for node in nodes:
            if node in learned or (node in useful and self._gets_half(node)):
                self.nodes.add(node)
        #: Weights to store in half for a node that stays float32.
        self.stored = {
            (node, position)
            for node in nodes
            for position in _STORED_IN_HALF.get(node.op_type, ())
            if (value := data_operands(node).get(position))
            and is_weight(value)
            and self._fits(value)
        }

    def _upstream(
        self, start: Iterable[ir.Value], admits: Callable[[ir.Node], bool]
    ) -> set[ir.Node]:
        """The nodes whose float results flow into `start` through admitted nodes alone."""
        found: set[ir.Node] = set()
        seen: set[ir.Value] = set()
        waiting = list(start)
        while waiting:
            value = waiting.pop()
            if value in seen or not (value.dtype and value.dtype.is_floating_point()):
                continue
            seen.add(value)
            if value in self._passed_from:
                waiting += self._passed_from[value]
            elif (node := value.producer()) and node not in found and admits(node):
                found.add(node)
                waiting += filter(None, node.inputs)
        return found

    def _may_be_half(self, node: ir.Node) -> bool:
        if node.domain or node in self._geometry or node.outputs[0].dtype != ir.DataType.FLOAT:
            return False
        if (
            node.op_type not in _PRODUCTS
            and node.op_type not in _LAYOUT
            and not self._is_tame(node)
        ):
            return False
        operands = {i: _weight_behind(value) or value for i, value in data_operands(node).items()}
        return bool(operands) and all(
            self._fits(value, may_vanish=position >= 2 and node.op_type in _WITH_BIAS)
            for position, value in operands.items()
            if value.const_value is not None
        )

    def _is_tame(self, node: ir.Node) -> bool:
        is_geometry = node.op_type in _ARITHMETIC and node.meta.get(PADDLE_OP) in self._geometry_ops
        if node.op_type not in _TAME or is_geometry:
            return False
        if node.op_type == "Mul":
            return node.inputs[0] is not node.inputs[1]  # Squares overflow from 256.
        if node.op_type in ("BatchNormalization", "Div"):
            return all(value and value.const_value is not None for value in node.inputs[1:]) and (
                len(node.outputs) == 1
            )
        return node.op_type != "LayerNormalization" or len(node.outputs) == 1

    def _fits(self, constant: ir.Value, may_vanish: bool = False) -> bool:
        """Neither a mask's -1e9 nor an epsilon survives in half. A tiny bias may vanish."""
        peak = self._peak(constant)
        return peak <= float(_HALF.max) and (may_vanish or not 0 < peak < float(_HALF.tiny))

    def _gets_half(self, node: ir.Node) -> bool:
        """Only a product is worth narrowing an input for."""
        operands = data_operands(node).values()
        are_half = [
            value.producer() in self.nodes for value in operands if value.const_value is None
        ]
        if not are_half:  # A weight that is re-laid at run time.
            return node.op_type in _LAYOUT and any(map(is_weight, operands))
        return any(are_half) if node.op_type in _PRODUCTS else all(are_half)


def _peak(constant: ir.Value) -> float:
    array = contents(constant)
    return float(np.maximum(array.max(initial=0), -array.min(initial=0)))


def _operands(nodes: Iterable[ir.Node]) -> Iterator[ir.Value]:
    return (value for node in nodes for value in data_operands(node).values())


def _exact_operands(node: ir.Node) -> Iterator[ir.Value]:
    positions = _EXACT_OPERANDS.get(node.op_type, ())
    if node.op_type == "Cast" and node.outputs[0].dtype and node.outputs[0].dtype.is_integer():
        positions = (0,)
    return (value for i, value in enumerate(node.inputs) if value and i in positions)


def _weight_behind(value: ir.Value | None) -> ir.Value | None:
    """The weight that `value` is, perhaps re-laid at run time."""
    while value and (node := value.producer()) and node.op_type in _LAYOUT:
        if node.op_type.startswith("Gather"):
            return None
        value = node.inputs[0]
    return value if value and is_weight(value) and value.const_value is not None else None


def _has_filter(node: ir.Node) -> bool:
    return node.op_type in _PRODUCTS and any(map(_weight_behind, node.inputs[:2]))


def _is_learned_layer(node: ir.Node) -> bool:
    """A stored vector, or a matrix on the left, is rather a basis in which points are given."""
    if node.op_type == "DeformConv":
        return True
    weight = _weight_behind(node.inputs[1]) if node.op_type in _PRODUCTS else None
    return bool(weight and weight.shape and sum(size != 1 for size in weight.shape) > 1)


def _embeds(node: ir.Node) -> bool:
    table = node.inputs[0] if node.op_type == "Gather" else None
    if not (table and is_weight(table) and table.shape and len(table.shape) == 2):
        return False
    return table.shape.numpy()[1] >= _NARROWEST_EMBEDDING


def _subgraph_boundaries(nodes: Iterable[ir.Node]) -> dict[ir.Value, list[ir.Value]]:
    """A subgraph's input, or a result of If or Loop -> the values that it can be."""
    passed_from: dict[ir.Value, list[ir.Value]] = {}

    def link(targets: Iterable[ir.Value], sources: Iterable[ir.Value | None]) -> None:
        for target, source in zip(targets, sources, strict=False):
            passed_from.setdefault(target, []).extend(filter(None, [source]))

    for node in nodes:
        if node.op_type == "If":
            for branch in node.attributes.values():
                link(node.outputs, branch.as_graph().outputs)
        elif node.op_type == "Loop":
            body = node.attributes["body"].as_graph()
            for targets in (node.outputs, body.inputs[2:]):
                link(targets, node.inputs[2:])
                link(targets, body.outputs[1:])
    return passed_from
