"""Append ops to a Program, and know which value each legacy variable holds at that point."""

from __future__ import annotations

import itertools
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from onnx_ir import DataType

from p2o_ext.errors import quoted
from p2o_ext.program import ArrayType, Block, ListType, Op, TensorType, Type, Var, make_label
from p2o_ext.read import dtypes
from p2o_ext.read.legacy.stored import Variable

_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class ProgramBuilder:
    def __init__(self, version: int, has_version: bool) -> None:
        self.version, self.has_version = version, has_version
        self.block = Block([], [], [])
        self.parameters: dict[Var, str] = {}
        #: The numbers that a value made by `constant` holds.
        self.constants: dict[Var | None, Any] = {}
        self.notes: list[str] = []
        self.held: ChainMap[Variable, Var] = ChainMap()
        self._weights: dict[Variable, Var] = {}
        self._overwritten: dict[Variable, Var] = {}
        self._ids, self._positions = itertools.count(1), itertools.count(1)

    def value(self, declared: Type = None, name: str = "") -> Var:
        return Var(next(self._ids), declared, name=name)

    def holds(self, variable: Variable) -> bool:
        return variable in self.held or variable.is_weight

    def read(self, variable: Variable) -> Var:
        if (var := self.held.get(variable)) is not None:
            return var
        if variable.is_weight and isinstance(variable.type, TensorType):
            if variable not in self._weights:
                self._weights[variable] = self.value(variable.type, variable.name)
                self.parameters[self._weights[variable]] = variable.name
            return self._weights[variable]
        if isinstance(variable.type, ArrayType):  # Declaring an array makes it.
            return self.emit("create_array", result=variable.type)
        reason = f"the model reads {quoted(variable.name)}, and no op has written a tensor to it"
        return self.refuse("variable", reason, [], [self.value(variable.type)]).results[0]

    def write(self, variable: Variable, var: Var) -> None:
        if variable in self._weights:
            self._overwritten[variable] = self._weights[variable]
        self.held[variable] = var

    def last_values(self) -> dict[Var, Var]:
        """Each weight that has been read and then overwritten -> what its variable now holds."""
        return {var: self.held.get(variable, var) for variable, var in self._overwritten.items()}

    @contextmanager
    def inside(self, block: Block, held: dict[Variable, Var]) -> Iterator[None]:
        """Ops go to `block`, and what they write goes to `held`."""
        outer = self.block, self.held
        self.block, self.held = block, self.held.new_child(held)
        yield
        self.block, self.held = outer

    def add(self, op: Op, known_as: str = "") -> Op:
        weights = (self.parameters[var] for var in op.operands if var in self.parameters)
        op.label = make_label(op.name, next(self._positions), next(weights, known_as))
        self.block.ops.append(op)
        return op

    def emit(
        self, name: str, /, *operands: Var | None, result: Type = None, **attributes: Any
    ) -> Var:
        return self.add(Op(name, list(operands), [self.value(result)], attributes)).results[0]

    def refuse(self, kind: str, reason: str, operands: Sequence[Var], results: list[Var]) -> Op:
        """An op that blocks the export, if an output depends on it. No rule has its name."""
        op = Op(f"legacy.{kind}", list(operands), results, refusal=reason)
        return self.add(op, results[0].name if results else "")

    def combine(self, items: Sequence[Var]) -> Var:
        return self.emit("builtin.combine", *items, result=ListType(tuple(x.type for x in items)))

    def constant(self, numbers: float | list[int]) -> Var:
        """As PIR gives an op its axes, sizes and single numbers."""
        if isinstance(numbers, list):
            declared = TensorType(DataType.INT64, (len(numbers),))
            var = self.emit("full_int_array", result=declared, value=numbers, dtype="int64")
        else:
            dtype = _dtype_that_holds(numbers)
            declared, name = TensorType(dtype, (1,)), dtypes.NAME[dtype]
            if fits_double(numbers):
                var = self.emit("full", result=declared, shape=[1], dtype=name, value=numbers)
            else:
                var = self.emit(
                    "assign_value", result=declared, shape=[1], dtype=name, values=[numbers]
                )
        self.constants[var] = numbers
        return var


def fits_double(number: float) -> bool:
    return isinstance(number, float) or abs(number) <= 2**53


def _dtype_that_holds(number: float) -> DataType:
    if isinstance(number, int):
        return DataType.INT64
    is_single = abs(number) <= _LARGEST_FLOAT32 and float(np.float32(number)) == number
    return DataType.FLOAT if is_single else DataType.DOUBLE
