"""A program in which one op stands alone, for paddle2onnx to convert."""

from __future__ import annotations

import math
from collections.abc import Sequence

from onnx_ir import DataType

from p2o_ext._core import Unsupported
from p2o_ext.builder.value import Value
from p2o_ext.lower.lowered_value import Operand
from p2o_ext.program import ListType, Op, TensorType, Type
from p2o_ext.read.pir_write import PirWriter

_LONGEST_INLINE_LIST = 32


def output_name(result: int, item: int) -> str:
    return f"out{result}_{item}"


def actual_type(value: Value) -> TensorType:
    if value.dims is None:
        raise Unsupported("the rank of an operand is known only at run time")
    return TensorType(value.dtype, tuple(n if isinstance(n, int) else None for n in value.dims))


class IsolatedProgram:
    """Each operand is an input or, where paddle2onnx must see its value, a constant."""

    def __init__(
        self, op: Op, operands: Sequence[Operand], results: Sequence[Type], used: Sequence[bool]
    ) -> None:
        self.inputs: dict[str, Value] = {}
        self._writer = PirWriter()
        given = [self._operand(operand, position) for position, operand in enumerate(operands)]
        emitted = self._writer.op(op, given, results)
        for position, (number, declared) in enumerate(zip(emitted, results, strict=True)):
            if used[position]:
                self._fetch(position, number, declared)

    def text(self, version: int) -> str:
        return self._writer.text(version)

    def _operand(self, operand: Operand, position: int) -> int:
        if operand is None:
            return 0
        if isinstance(operand, list):
            items = [self._operand(item, position) for item in operand]
            return self._writer.combine(items, ListType(tuple(map(actual_type, operand))))
        declared = actual_type(operand)
        # Axes, sizes and bounds follow the first operand, and are short constants.
        numbers = operand.elements() if position and _is_short(operand) else None
        if numbers is not None and operand.dtype == DataType.INT64 and len(declared.shape) == 1:
            return self._writer.int_array(numbers, declared)
        if numbers is not None and len(numbers) == 1 and _fits_float32(numbers[0], operand):
            return self._writer.full(float(numbers[0]), declared)
        name = f"in{len(self.inputs)}"
        self.inputs[name] = operand
        return self._writer.input(name, declared)

    def _fetch(self, position: int, number: int, declared: Type) -> None:
        types = declared.items if isinstance(declared, ListType) else (declared,)
        items = self._writer.split(number, declared) if isinstance(declared, ListType) else [number]
        for index, item in enumerate(items):
            self._writer.fetch(output_name(position, index), item, types[index])


def _is_short(value: Value) -> bool:
    known = value.const_array
    return known is not None and known.ndim <= 1 and known.size <= _LONGEST_INLINE_LIST


def _fits_float32(number: float, value: Value) -> bool:
    """paddle2onnx reads a `full` through float32."""
    if value.dtype == DataType.FLOAT:
        return math.isfinite(number)
    return value.dtype in (DataType.INT32, DataType.INT64) and abs(number) <= 2**24
