"""A standard ONNX node that has been asked for, and is not yet in the graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from p2o_ext.graph.value import Value


@dataclass(frozen=True)
class Request:
    op_type: str
    inputs: Sequence[Value | None]
    attributes: Mapping[str, Any]
    #: Their types. No node makes them yet.
    outputs: Sequence[Value]
    is_in_subgraph: bool = False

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

    def with_input(self, position: int, value: Value) -> Request:
        return replace(self, inputs=[*self.inputs[:position], value, *self.inputs[position + 1 :]])
