"""Static shapes: a value whose size depends on the data is a padded tensor and a count.

Mappers see such a value as one of unknown size, and emit what they always do. The padder takes each
node that reads one or would make one, and emits nodes on the padded tensors in its place.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from p2o_ext._core import Unsupported
from p2o_ext.builder.data_shapes import no_padded_form, shape_depends_on_data
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.builder.value import Value
from p2o_ext.legalize.padding import arithmetic, indexing, layout
from p2o_ext.legalize.padding.axes import Padding

__all__ = ["Padder"]

_RULES = arithmetic.RULES | indexing.RULES | layout.RULES
_LOWEST_OPSET = 11
#: They stop the runtime if their second input is out of range.
_FRAGILE = frozenset("Div Gather GatherElements GatherND Mod ScatterElements".split())


class Padder(Padding):
    def __init__(self, emitter: Emitter) -> None:
        super().__init__(emitter)
        self._is_speculative = False

    @contextmanager
    def speculating(self, speculative: bool = True) -> Iterator[None]:
        """For nodes that run even when the program would not take their path."""
        earlier, self._is_speculative = self._is_speculative, speculative
        try:
            yield
        finally:
            self._is_speculative = earlier

    def convert(self, node: NodeSpec) -> list[Value] | None:
        """None for a node whose shapes are static as it is."""
        is_fragile = self._is_speculative and node.op_type in _FRAGILE and self.varies(node[1])
        reads_padding = any(value and value.padded for value in node.inputs)
        if not (
            is_fragile
            or reads_padding
            or shape_depends_on_data(node.op_type, node.inputs, self.varies)
        ):
            return None
        if self.g.opset < _LOWEST_OPSET:
            raise Unsupported(f"with static_shapes, it needs opset {_LOWEST_OPSET}")
        if node.op_type not in _RULES:
            raise Unsupported(no_padded_form(node.op_type))
        with self.speculating(False):
            results = _RULES[node.op_type](self, node)
        return [results] if isinstance(results, Value) else list(results)
