"""What a Shortcut is shown of its place in the graph."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from onnx_ir import DataType

from p2o_ext import _core
from p2o_ext._core import Unsupported
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.sizes import Dims
from p2o_ext.builder.value import Value
from p2o_ext.lower.lowered_value import LoweredValue, Operand, tensor
from p2o_ext.program import Var


class Site:
    """The steps have been tried and taken back: their results have sizes, but no nodes."""

    def __init__(
        self, emitter: Emitter, lowered: Mapping[Var, LoweredValue], gone: Collection[Var]
    ) -> None:
        self.emitter = emitter
        #: Of the last op of the table that was converted.
        self.rung: int | None = None
        self._lowered, self._gone = lowered, gone

    def require(self, holds: bool) -> None:
        """Otherwise the steps are converted one by one."""
        if not holds:
            raise Unsupported("it is not the formula that it looks like")

    def value(self, var: Var | None) -> Value:
        self.require(var not in self._gone)
        return self._tensor(var)

    def dims(self, var: Var | None) -> Dims:
        dims = self._tensor(var).dims
        self.require(dims is not None)
        return dims or ()

    def integers(self, var: Var | None) -> list[int]:
        """Of a constant tensor, or of a list of them."""
        lists = [item.elements() for item in self._items(var)]
        self.require(None not in lists)
        return [int(number) for numbers in lists for number in numbers or ()]

    def integer_list(self, var: Var | None) -> Value:
        """A tensor or a list of them, as one int64 vector."""
        self.require(var not in self._gone)
        build = self.emitter.build
        items = [build.reshape(build.cast(x, DataType.INT64), [-1]) for x in self._items(var)]
        return build.concat(items, 0)

    def op(self, name: str, *operands: Operand, **attributes: Any) -> Value:
        """The first result of a Paddle op, by the table."""
        results, self.rung = _core.lower(self.emitter, name, list(operands), attributes, [True])
        return tensor(results[0])

    def _tensor(self, var: Var | None) -> Value:
        return tensor(self._lowered.get(var) if var else None)

    def _items(self, var: Var | None) -> list[Value]:
        lowered = self._lowered.get(var) if var else None
        return lowered if isinstance(lowered, list) else [tensor(lowered)]
