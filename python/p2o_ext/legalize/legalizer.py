"""The emitter's hooks: which of this package's tables a node goes through, and in what order."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self

from p2o_ext._core import Unsupported
from p2o_ext.builder.constraints import refusal
from p2o_ext.builder.data_shapes import no_padded_form
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.hooks import Hooks
from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.builder.value import Value
from p2o_ext.legalize.decompositions import DECOMPOSITIONS, in_float32
from p2o_ext.legalize.padding import Padder
from p2o_ext.legalize.peepholes import PEEPHOLES
from p2o_ext.legalize.workarounds import WORKAROUNDS, control_flow

_Rewrite = Callable[[Emitter, NodeSpec], Value | Sequence[Value] | None]


class Legalizer(Hooks):
    _g: Emitter

    def __init__(self, peepholes: bool = False) -> None:
        #: With static shapes, it takes the nodes whose shapes would depend on the data.
        self.padder: Padder | None = None
        self._peepholes = PEEPHOLES if peepholes else {}
        #: The rewrites that are running. One may emit the very op that it replaces.
        self._running: set[object] = set()

    def attached(self, g: Emitter) -> Self:
        other = copy.copy(self)
        other._g = g
        if g.target.static_shapes:
            other.padder = copy.copy(self.padder) or Padder(g)
            other.padder.g, other.padder.b = g, g.build
        return other

    @property
    def state(self) -> frozenset[object]:
        return frozenset(self._running)

    def simplified(
        self, op_type: str, inputs: Sequence[Value | None], attributes: Mapping[str, Any]
    ) -> Value | None:
        # A workaround means each of its nodes.
        if (
            (peephole := self._peepholes.get(op_type))
            and not self._running
            and inputs
            and inputs[0]
        ):
            with suppress(Unsupported), self._g.atomically():
                return peephole(self._g, inputs[0], inputs[1:], attributes)
        return None

    def replaced(self, node: NodeSpec) -> Sequence[Value] | None:
        g = self._g
        if self.padder and (results := self.padder.convert(node)) is not None:
            return results
        first = len(g.nodes)
        rewritten = self._rewritten(node)
        for value, known in zip(rewritten or (), node.outputs, strict=rewritten is not None):
            if value.producer() in g.nodes[first:]:  # The other nodes may tell less of it.
                value.dims, value.sizes = known.dims, known.sizes
                value.const_array = known.const_array
        return rewritten

    def _rewritten(self, node: NodeSpec) -> Sequence[Value] | None:
        g = self._g
        if refusal(g.target, node):
            if decomposition := DECOMPOSITIONS.get(node.op_type):
                with suppress(Unsupported), g.atomically():  # The op that was asked for tells more.
                    if decomposed := self._apply(decomposition, node):
                        return decomposed
            if g.has_quirk("narrow_numbers") and (results := in_float32(g, node)):
                return results
        for quirk, workaround in WORKAROUNDS.get(node.op_type, ()):
            if g.target.has_quirk(quirk, node.op_type) and (safe := self._apply(workaround, node)):
                return safe
        return None

    def _apply(self, rewrite: _Rewrite, node: NodeSpec) -> Sequence[Value] | None:
        if rewrite in self._running:
            return None
        with self._marked(rewrite):
            results = rewrite(self._g, node)
        return [results] if isinstance(results, Value) else results

    @contextmanager
    def _marked(self, rewrite: object) -> Iterator[None]:
        self._running.add(rewrite)
        try:
            yield
        finally:
            self._running.remove(rewrite)

    @contextmanager
    def never_decomposing(self, op_type: str) -> Iterator[None]:
        with self._marked(DECOMPOSITIONS.get(op_type)):
            yield

    def with_padding(self, value: Value) -> Value:
        return self.padder.masked(value, 0) if self.padder else value

    def copying_node(self, value: Value) -> tuple[str, list[Value]]:
        if self._g.has_quirk("merged_outputs") and value.varies:
            return "Max", [value, value]
        return "Identity", [control_flow.computed_if_empty(self._g, value)]

    def iteration(self, number: Value) -> Value:
        is_listed = self._g.has_quirk("listed_iteration")
        return control_flow.as_scalar(self._g, number) if is_listed else number

    def loop_inputs(
        self, trips: Value | None, initial: Sequence[Value], stacks: bool
    ) -> list[Value]:
        g = self._g
        if self.padder and stacks and trips and self.padder.varies(trips):
            raise Unsupported(no_padded_form("Loop"))
        values = [control_flow.computed_if_empty(g, value) for value in initial]
        return control_flow.tied(g, values) if g.has_quirk("overwritten_loop_inputs") else values

    def subgraph_results(self, op_type: str, results: Sequence[Value]) -> list[Value]:
        values = [control_flow.secured(self._g, result) for result in results]
        needs_all = op_type == "Loop" and self._g.has_quirk("unused_loop_results")
        return control_flow.tied(self._g, values) if needs_all else values


def padder_of(g: Emitter) -> Padder | None:
    return g.hooks.padder if isinstance(g.hooks, Legalizer) else None
