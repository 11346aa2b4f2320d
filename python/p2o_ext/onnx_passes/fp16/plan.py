"""Choose the nodes that can run in half precision. docs/half-precision.md gives the rules."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Iterator

import numpy as np
import onnx_ir as ir

from p2o_ext.onnx_passes.constants import contents, is_weight
from p2o_ext.onnx_passes.coordinates import (
    EXACT_OPERANDS,
    LAYOUT,
    PRODUCTS,
    Coordinates,
    weight_behind,
)
from p2o_ext.onnx_passes.editing import known

_WITH_BIAS = PRODUCTS | {"LayerNormalization"}
_ARITHMETIC = frozenset("Abs Add Clip Div Max Min Mul Neg Relu Sigmoid Sub Sum".split())
#: Ops that neither sum many numbers in half precision nor magnify errors or values.
_TAME = _ARITHMETIC | frozenset(
    """AveragePool Elu Erf Gelu GlobalAveragePool GlobalMaxPool HardSigmoid
    HardSwish LayerNormalization LeakyRelu MaxPool PRelu Resize Tanh Upsample""".split()
)
#: Ops that stay float32, but whose weights are worth storing in half -> where those are.
_STORED_IN_HALF = {"DeformConv": (1,), "GRU": (1, 2), "LSTM": (1, 2), "RNN": (1, 2)}
#: A table with narrower rows may hold boxes or points.
_NARROWEST_EMBEDDING = 16
_HALF = np.finfo(np.float16)


def data_operands(node: ir.Node) -> dict[int, ir.Value]:
    """The float32 inputs, by position, that are half when the node is."""
    exact = EXACT_OPERANDS.get(node.op_type, ())
    return {
        position: value
        for position, value in enumerate(node.inputs)
        if value is not None and value.dtype == ir.DataType.FLOAT and position not in exact
    }


class Fp16Plan:
    def __init__(
        self, graph: ir.Graph, at_risk: Collection[ir.Node] = (), harmful: Collection[ir.Node] = ()
    ) -> None:
        """Both kinds of node stay float32. Those `at_risk` of overflow may have half weights."""
        nodes = list(graph.all_nodes())
        self._peak = functools.cache(_peak)
        self._kept, self._coordinates = {*at_risk, *harmful}, Coordinates(graph)
        self._geometry = self._coordinates.nodes | self._coordinates.preprocessing
        upstream = self._coordinates.upstream

        #: The nodes with a filter or a table, whether or not they can be half.
        self.layers = [n for n in nodes if (_has_filter(n) or _embeds(n)) and data_operands(n)]
        learned = set(filter(self._may_be_half, self.layers))
        hidden = upstream(_operands(learned), lambda node: node not in self._geometry)
        heavy = learned | {n for n in hidden if n.op_type in PRODUCTS and self._may_be_half(n)}
        # What leads to no heavy node, such as a detector's decoding, gains nothing from half.
        useful = heavy | upstream(_operands(heavy), self._may_be_half)

        #: The nodes to run in half.
        self.nodes: set[ir.Node] = set()
        for node in nodes:
            if node in learned or (node in useful and self._gets_half(node)):
                self.nodes.add(node)
        #: Weights to store in half for a node that stays float32.
        overflowing = {n for n in self.layers if n in at_risk and n not in self._geometry}
        self.stored = {
            (node, position)
            for node in nodes
            for position in ((1,) if node in overflowing else _STORED_IN_HALF.get(node.op_type, ()))
            if (value := data_operands(node).get(position))
            and is_weight(value)
            and self._fits(value)
        }

    def is_for_coordinates(self, node: ir.Node) -> bool:
        return node in self._geometry

    def _may_be_half(self, node: ir.Node) -> bool:
        if node in self._kept or node in self._geometry:
            return False
        if node.domain or node.outputs[0].dtype != ir.DataType.FLOAT:
            return False
        if node.op_type not in PRODUCTS and node.op_type not in LAYOUT and not self._is_tame(node):
            return False
        operands = {i: weight_behind(value) or value for i, value in data_operands(node).items()}
        return bool(operands) and all(
            self._fits(value, may_vanish=position >= 2 and node.op_type in _WITH_BIAS)
            for position, value in operands.items()
            if value.const_value is not None
        )

    def _is_tame(self, node: ir.Node) -> bool:
        is_geometry = node.op_type in _ARITHMETIC and self._coordinates.is_part_of_sampling(node)
        if node.op_type not in _TAME or is_geometry:
            return False
        if node.op_type == "Mul":
            return node.inputs[0] is not node.inputs[1]  # Squares overflow from 256.
        if node.op_type == "Div":
            return known(node.inputs[1]) is not None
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
            return node.op_type in LAYOUT and any(map(is_weight, operands))
        return any(are_half) if node.op_type in PRODUCTS else all(are_half)


def _peak(constant: ir.Value) -> float:
    array = contents(constant)
    return float(np.maximum(array.max(initial=0), -array.min(initial=0)))


def _operands(nodes: Iterable[ir.Node]) -> Iterator[ir.Value]:
    return (value for node in nodes for value in data_operands(node).values())


def _has_filter(node: ir.Node) -> bool:
    return node.op_type in PRODUCTS and any(map(weight_behind, node.inputs[:2]))


def _embeds(node: ir.Node) -> bool:
    table = node.inputs[0] if node.op_type == "Gather" else None
    if not (table and is_weight(table) and table.shape and len(table.shape) == 2):
        return False
    return table.shape.numpy()[1] >= _NARROWEST_EMBEDDING
