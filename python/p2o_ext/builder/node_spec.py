"""A standard ONNX node that has been asked for, and is not yet in the graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import onnx_ir as ir

from p2o_ext.builder.value import Value


@dataclass(frozen=True)
class NodeSpec:
    op_type: str
    inputs: Sequence[Value | None]
    attributes: Mapping[str, Any]
    #: Their types. No node makes them yet.
    outputs: Sequence[Value]
    is_in_subgraph: bool = False

    @classmethod
    def of(cls, node: ir.Node, is_in_subgraph: bool = False) -> NodeSpec:
        """For a node that is in a graph. A pass must give it the builder's Values."""
        inputs = [x for x in node.inputs if isinstance(x, Value | None)]
        assert len(inputs) == len(node.inputs)
        attributes = {name: attribute.value for name, attribute in node.attributes.items()}
        outputs = [x for x in node.outputs if isinstance(x, Value)]
        return cls(node.op_type, inputs, attributes, outputs, is_in_subgraph)

    def __getitem__(self, position: int) -> Value:
        """An input that the op's schema requires."""
        value = self.inputs[position]
        assert value is not None
        return value

    def optional(self, position: int) -> Value | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def integers(self, name: str, position: int) -> list[int] | None:
        """Those that old opsets give in an attribute, and new ones in a constant input."""
        given = self.optional(position)
        return self.attributes.get(name) if given is None else given.elements()

    def axis(self, default: int) -> int:
        """Its attribute `axis`, counted from the front of its first input."""
        return int(self.attributes.get("axis", default)) % max(self[0].rank, 1)

    def with_input(self, position: int, value: Value) -> NodeSpec:
        return replace(self, inputs=[*self.inputs[:position], value, *self.inputs[position + 1 :]])
