"""Write a model.json in which one op stands alone, for the host to convert."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from onnx_ir import DataType

from p2o_ext._core import Unsupported
from p2o_ext.graph.value import Value
from p2o_ext.lower.bound import Operand
from p2o_ext.program import Json, ListType, Op, TensorType, Type
from p2o_ext.read import dtypes

_LONGEST_INLINE_LIST = 32
_PLACE = {"N": "place", "AT": {"#": "1.a_place", "D": [1, 0, ""]}}


def output_name(result: int, item: int) -> str:
    return f"out{result}_{item}"


def actual_type(value: Value) -> TensorType:
    if value.dims is None:
        raise Unsupported("the rank of an operand is known only at run time")
    return TensorType(value.element, tuple(n if isinstance(n, int) else None for n in value.dims))


def _attribute(name: str, kind: str, data: Any) -> Json:
    return {"N": name, "AT": {"#": kind, "D": data}}


def _typed(declared: Type) -> Json:
    if isinstance(declared, ListType):
        return {"#": "0.t_vec", "D": list(map(_typed, declared.items))}
    if isinstance(declared, TensorType):
        shape = [-1 if size is None else size for size in declared.shape]
        return {
            "#": "0.t_dtensor",
            "D": [{"#": dtypes.PIR_TYPE[declared.dtype]}, shape, "NCHW", [], 0],
        }
    return {"#": "NULL"}


class IsolatedProgram:
    """Each operand is an input or, where the host must see its value, a constant."""

    def __init__(
        self, op: Op, operands: Sequence[Operand], results: Sequence[Type], used: Sequence[bool]
    ) -> None:
        self.inputs: dict[str, Value] = {}
        self._ops: list[Json] = []
        self._value_count = 0
        given = [self._operand(operand, position) for position, operand in enumerate(operands)]
        made = self._add(f"1.{op.name}", given, results, op.typed_attributes)
        for position, (number, declared) in enumerate(zip(made, results, strict=True)):
            if used[position]:
                self._fetch(position, number, declared)

    def document(self, version: int) -> Json:
        block = {"#": "block_0", "args": [], "ops": self._ops}
        return {
            "base_code": {"magic": "pir", "trainable": True, "version": version},
            "program": {"regions": [{"#": "region_0", "blocks": [block]}]},
        }

    def _add(
        self,
        name: str,
        operands: Sequence[int],
        results: Sequence[Type],
        attributes: Sequence[Json] = (),
    ) -> list[int]:
        numbers = [self._value_count + i + 1 for i in range(len(results))]
        self._value_count += len(results)
        made = [{"%": n, "TT": _typed(t)} for n, t in zip(numbers, results, strict=True)]
        given = [{"%": number} for number in operands]
        self._ops.append({"#": name, "A": list(attributes), "I": given, "O": made, "OA": []})
        return numbers

    def _operand(self, operand: Operand, position: int) -> int:
        if operand is None:
            return 0
        if isinstance(operand, list):
            items = [self._operand(item, position) for item in operand]
            return self._add("0.combine", items, [ListType(tuple(map(actual_type, operand)))])[0]
        declared = actual_type(operand)
        shape = _attribute("shape", "1.a_intarray", _typed(declared)["D"][1])
        common = [_attribute("dtype", "1.a_dtype", dtypes.NAME[operand.element]), _PLACE]
        # Axes, sizes and bounds follow the first operand, and are short constants.
        numbers = operand.elements() if position and _is_short(operand) else None
        if numbers is not None and operand.element == DataType.INT64 and len(declared.shape) == 1:
            entries = [{"#": "0.a_i64", "D": number} for number in numbers]
            name, given = "1.full_int_array", [_attribute("value", "0.a_array", entries)]
        elif numbers is not None and len(numbers) == 1 and _fits_float32(numbers[0], operand):
            name, given = "1.full", [shape, _attribute("value", "0.a_f64", float(numbers[0]))]
        else:
            input_name = f"in{len(self.inputs)}"
            self.inputs[input_name] = operand
            name, given = "1.data", [_attribute("name", "0.a_str", input_name), shape]
        return self._add(name, [], [declared], given + common)[0]

    def _fetch(self, position: int, number: int, declared: Type) -> None:
        types = declared.items if isinstance(declared, ListType) else (declared,)
        items = (
            self._add("0.split", [number], types) if isinstance(declared, ListType) else [number]
        )
        for index, item in enumerate(items):
            name = _attribute("name", "0.a_str", output_name(position, index))
            self._add("1.fetch", [item], [types[index]], [name, _attribute("col", "0.a_i32", 0)])


def _is_short(value: Value) -> bool:
    known = value.known
    return known is not None and known.ndim <= 1 and known.size <= _LONGEST_INLINE_LIST


def _fits_float32(number: float, value: Value) -> bool:
    """The host reads a `full` through float32."""
    if value.element == DataType.FLOAT:
        return math.isfinite(number)
    return value.element in (DataType.INT32, DataType.INT64) and abs(number) <= 2**24
