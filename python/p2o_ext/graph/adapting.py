"""Fit a node to the target: go round the runtime's faults, and respell what it lacks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from p2o_ext._core import Unsupported
from p2o_ext.graph.request import Request
from p2o_ext.graph.respellings import RESPELLINGS, in_float32
from p2o_ext.graph.value import Value
from p2o_ext.graph.workarounds import WORKAROUNDS

if TYPE_CHECKING:
    from p2o_ext.graph.emitter import Emitter


class Adapter:
    def __init__(self, emitter: Emitter) -> None:
        self._emitter = emitter
        #: The routes being taken. A route may emit the very op that it stands for.
        self._under_way: set[object] = set()

    @property
    def routes(self) -> frozenset[object]:
        return frozenset(self._under_way)

    @contextmanager
    def never_respelling(self, op_type: str) -> Iterator[None]:
        self._under_way.add(RESPELLINGS.get(op_type))
        try:
            yield
        finally:
            self._under_way.remove(RESPELLINGS.get(op_type))

    def adapted(self, node: Request, is_refused: bool) -> Sequence[Value] | None:
        """The node's results by another route, or None if it is to be taken as it is."""
        g = self._emitter
        if is_refused and (respelling := RESPELLINGS.get(node.op_type)):
            with suppress(Unsupported), g.atomically():  # The op that was asked for tells more.
                if made := self._by(respelling, lambda: _listed(respelling(g, node))):
                    return made
        if is_refused and g.has_fault("narrow_numbers") and (made := in_float32(g, node)):
            return made
        for fault, workaround in WORKAROUNDS.get(node.op_type, ()):
            if g.target.has_fault(fault, node.op_type) and (
                made := self._by(workaround, partial(workaround, g, node))
            ):
                return made
        return None

    def _by(
        self, route: object, emit: Callable[[], Sequence[Value] | None]
    ) -> Sequence[Value] | None:
        if route in self._under_way:
            return None
        self._under_way.add(route)
        try:
            return emit()
        finally:
            self._under_way.remove(route)


def _listed(made: Value | Sequence[Value]) -> Sequence[Value]:
    return [made] if isinstance(made, Value) else made
