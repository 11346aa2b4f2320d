"""The points at which the emitter lets its caller change what is emitted. legalize/ fills them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.builder.value import Value

if TYPE_CHECKING:
    from p2o_ext.builder.emitter import Emitter


class Hooks:
    """These change nothing."""

    def attached(self, g: Emitter) -> Self:
        """The hooks as they serve this emitter."""
        return self

    @property
    def state(self) -> frozenset[object]:
        """Two equal nodes are shared only if they were asked for in the same state."""
        return frozenset()

    def simplified(
        self, op_type: str, inputs: Sequence[Value | None], attributes: Mapping[str, Any]
    ) -> Value | None:
        """A cheaper way to the result, before the node is checked."""
        return None

    def replaced(self, node: NodeSpec) -> Sequence[Value] | None:
        """The results by other nodes, or None if this one is to be added as it is."""
        return None

    @contextmanager
    def never_decomposing(self, op_type: str) -> Iterator[None]:
        yield

    def with_padding(self, value: Value) -> Value:
        return value

    def copying_node(self, value: Value) -> tuple[str, list[Value]]:
        """The op type and inputs of a node whose result is a copy."""
        return "Identity", [value]

    def iteration(self, number: Value) -> Value:
        """A Loop's iteration number, as its body is to read it."""
        return number

    def loop_inputs(
        self, trips: Value | None, initial: Sequence[Value], stacks: bool
    ) -> list[Value]:
        return list(initial)

    def subgraph_results(self, op_type: str, results: Sequence[Value]) -> list[Value]:
        return list(results)
