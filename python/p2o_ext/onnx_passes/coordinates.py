"""Find the nodes that compute coordinates, which neither int8 nor float16 can hold."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

import onnx_ir as ir

from p2o_ext import _core
from p2o_ext.builder.emitter import PADDLE_OP
from p2o_ext.onnx_passes.constants import is_weight

PRODUCTS = frozenset("Conv ConvTranspose Gemm MatMul".split())
LAYOUT = frozenset(
    """Concat DepthToSpace Expand Flatten Gather GatherElements GatherND Identity Pad Reshape Slice
    SpaceToDepth Split Squeeze Tile Transpose Unsqueeze Where""".split()
)
#: Op type -> its operands that are coordinates, sizes or phases.
EXACT_OPERANDS = {
    **dict.fromkeys("AffineGrid Ceil Cos Floor Mod Round Sin".split(), (0,)),
    **dict.fromkeys("GridSample MaxRoiPool RoiAlign Upsample".split(), (1,)),
    "DeformConv": (2,),
    "NonMaxSuppression": (0, 1),
    "Range": (0, 1, 2),
    "Resize": (1, 2),
}


class Coordinates:
    def __init__(self, graph: ir.Graph) -> None:
        self.graph, nodes = graph, list(graph.all_nodes())
        self._passed_from = _subgraph_boundaries(nodes)
        self._sampling_ops = {op for op, entry in _core.table().items() if entry.in_float32}
        exact = [value for node in nodes for value in _exact_operands(node)]
        #: From the layers that predict coordinates, which are not among them, to their use.
        self.nodes = self.upstream(exact, lambda node: not _is_learned_layer(node))
        read = [*exact, *(value for node in self.nodes for value in node.inputs if value)]
        #: Those layers.
        self.predictors = {
            node for value in read if (node := value.producer()) and _is_learned_layer(node)
        }
        layers = [node for node in graph if _is_learned_layer(node)]
        #: The nodes whose results reach some layer.
        self.hidden = self.upstream(
            (x for node in layers for x in node.inputs if x), lambda _: True
        )
        #: The layers whose results reach no other.
        self.heads = [node for node in layers if node not in self.hidden]
        #: The steps that prepare a picture. Their result is no coordinate.
        self.preprocessing = {node for node in nodes if node.meta.get(PADDLE_OP) == "preprocess"}

    def is_part_of_sampling(self, node: ir.Node) -> bool:
        """Whether it belongs to a Paddle op that works with coordinates."""
        return node.meta.get(PADDLE_OP) in self._sampling_ops

    def upstream(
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


def _exact_operands(node: ir.Node) -> Iterator[ir.Value]:
    positions = EXACT_OPERANDS.get(node.op_type, ())
    if node.op_type == "Cast" and node.outputs[0].dtype and node.outputs[0].dtype.is_integer():
        positions = (0,)
    return (value for i, value in enumerate(node.inputs) if value and i in positions)


def weight_behind(value: ir.Value | None) -> ir.Value | None:
    """The weight that `value` is, perhaps re-laid at run time."""
    while value and (node := value.producer()) and node.op_type in LAYOUT:
        if node.op_type.startswith("Gather"):
            return None
        value = node.inputs[0]
    return value if value and is_weight(value) and value.const_value is not None else None


def _is_learned_layer(node: ir.Node) -> bool:
    """A stored vector, or a matrix on the left, is rather a basis in which points are given."""
    if node.op_type == "DeformConv":
        return True
    weight = weight_behind(node.inputs[1]) if node.op_type in PRODUCTS else None
    return bool(weight and weight.shape and sum(size != 1 for size in weight.shape) > 1)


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
