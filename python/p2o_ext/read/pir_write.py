"""Write a small model.json, op by op."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from p2o_ext.program import Json, ListType, Op, TensorType, Type
from p2o_ext.read import dtypes

_PLACE = {"N": "place", "AT": {"#": "1.a_place", "D": [1, 0, ""]}}


class PirWriter:
    """A value is its number, and 0 is an absent operand."""

    def __init__(self) -> None:
        self._ops: list[Json] = []
        self._value_count = 0

    def text(self, version: int) -> str:
        block = {"#": "block_0", "args": [], "ops": self._ops}
        head = {"magic": "pir", "trainable": True, "version": version}
        regions = [{"#": "region_0", "blocks": [block]}]
        return json.dumps({"base_code": head, "program": {"regions": regions}})

    def op(self, op: Op, operands: Sequence[int], results: Sequence[Type]) -> list[int]:
        attributes = op.typed_attributes or [
            {"N": name, "AT": _guessed(name, value)} for name, value in op.attributes.items()
        ]
        return self._add(f"1.{op.name}", operands, results, attributes)

    def input(self, name: str, declared: TensorType) -> int:
        return self._source(
            "1.data", declared, _attribute("name", "0.a_str", name), _shape(declared)
        )

    def full(self, number: float, declared: TensorType) -> int:
        return self._source(
            "1.full", declared, _shape(declared), _attribute("value", "0.a_f64", number)
        )

    def int_array(self, numbers: Sequence[float], declared: TensorType) -> int:
        entries = [{"#": "0.a_i64", "D": number} for number in numbers]
        return self._source("1.full_int_array", declared, _attribute("value", "0.a_array", entries))

    def combine(self, items: Sequence[int], declared: ListType) -> int:
        return self._add("0.combine", items, [declared])[0]

    def split(self, value: int, declared: ListType) -> list[int]:
        return self._add("0.split", [value], declared.items)

    def fetch(self, name: str, value: int, declared: Type) -> None:
        attributes = [_attribute("name", "0.a_str", name), _attribute("col", "0.a_i32", 0)]
        self._add("1.fetch", [value], [declared], attributes)

    def _source(self, name: str, declared: TensorType, *attributes: Json) -> int:
        dtype = _attribute("dtype", "1.a_dtype", dtypes.NAME[declared.dtype])
        return self._add(name, [], [declared], [*attributes, dtype, _PLACE])[0]

    def _add(
        self,
        name: str,
        operands: Sequence[int],
        results: Sequence[Type],
        attributes: Sequence[Json] = (),
    ) -> list[int]:
        numbers = [self._value_count + i + 1 for i in range(len(results))]
        self._value_count += len(results)
        result = [{"%": n, "TT": _typed(t)} for n, t in zip(numbers, results, strict=True)]
        given = [{"%": number} for number in operands]
        self._ops.append({"#": name, "A": list(attributes), "I": given, "O": result, "OA": []})
        return numbers


def _attribute(name: str, kind: str, data: Any) -> Json:
    return {"N": name, "AT": {"#": kind, "D": data}}


def _guessed(name: str, value: Any) -> Json:
    """An op of a legacy file has no PIR types. These are the ones that most ops have."""
    if isinstance(value, list):
        return {"#": "0.a_array", "D": [_guessed(name, item) for item in value]}
    kind = {bool: "0.a_bool", int: "0.a_i32", float: "0.a_f32"}.get(type(value), "0.a_str")
    if kind == "0.a_i32" and not -(2**31) <= value < 2**31:
        kind = "0.a_i64"
    return {"#": "1.a_dtype" if name == "dtype" else kind, "D": value}


def _sizes(declared: TensorType) -> list[int]:
    return [-1 if size is None else size for size in declared.shape]


def _shape(declared: TensorType) -> Json:
    return _attribute("shape", "1.a_intarray", _sizes(declared))


def _typed(declared: Type) -> Json:
    if isinstance(declared, ListType):
        return {"#": "0.t_vec", "D": list(map(_typed, declared.items))}
    if isinstance(declared, TensorType):
        element = {"#": dtypes.PIR_TYPE[declared.dtype]}
        return {"#": "0.t_dtensor", "D": [element, _sizes(declared), "NCHW", [], 0]}
    return {"#": "NULL"}
