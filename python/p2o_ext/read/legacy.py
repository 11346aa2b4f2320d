"""Read Paddle 2's model.pdmodel by having Paddle translate it into a model.json document."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from p2o_ext.errors import ExportError
from p2o_ext.program import Json
from p2o_ext.read import pir
from p2o_ext.worker.client import JobFailed, shared_worker

#: A custom op's name -> its input and output slots in their declared order, if a rule gives them.
SlotOrder = Callable[[str], tuple[Sequence[str], Sequence[str]] | None]


def translate(path: Path, scratch: Path, slot_order: SlotOrder) -> tuple[Json, list[str]]:
    """The document, and the names of all saved weights: translation drops the unused ones."""
    translated = scratch / "translated.json"
    try:
        reply = shared_worker.run("translate", source=str(path), target=str(translated))
    except JobFailed as error:
        raise ExportError(
            f"{path} is damaged or truncated, or Paddle 3.3 cannot read it: {error}. "
            "Copy or save the model again."
        ) from None
    document = pir.load_document(translated, shown_as=path)
    if reply["stand_ins"]:
        restorer = _StandIns(reply["stand_ins"], reply["marker"], slot_order, path)
        for block in pir.all_blocks(pir.top_block(document)):
            restorer.restore(block)
    return document, reply["weights"]


def _typed(value: Any) -> Json:
    if isinstance(value, list):
        return {"#": "0.a_array", "D": [_typed(item) for item in value]}
    kind = {bool: "bool", int: "i32", float: "f32"}.get(type(value), "str")
    if kind == "i32" and not -(2**31) <= value < 2**31:
        kind = "i64"
    return {"#": f"0.a_{kind}", "D": value}


class _StandIns:
    """Turns the meshgrid ops that carried custom ops through translation back into those ops.

    A stand-in takes all inputs as one list, in the order of its description, and returns all
    outputs and then a marker, whose shape is [marker, number of the description].
    """

    def __init__(self, described: list[Json], marker: int, order: SlotOrder, path: Path) -> None:
        self._described, self._marker, self._order, self._path = described, marker, order, path
        self._spare_id = 2**40

    def restore(self, block: Json) -> None:
        lists = {op["O"][0]["%"]: op["I"] for op in block["ops"] if op["#"] == "0.combine"}
        block["ops"] = [made for op in block["ops"] for made in self._restored(op, lists)]

    def _restored(self, op: Json, lists: dict[int, list[Json]]) -> list[Json]:
        if op["#"] != "1.meshgrid":
            return [op]
        types = op["O"][0]["TT"]["D"]
        last_shape = types[-1]["D"][1]
        if len(last_shape) != 2 or last_shape[0] != self._marker:
            return [op]
        custom = self._described[last_shape[1]]
        given = _by_slot(custom["inputs"], lists.get(op["I"][0]["%"], []))
        made = [self._new_value(typed) for typed in types[:-1]]
        returned = _by_slot(custom["outputs"], made)
        input_order, output_order = self._declared_order(custom)

        before: list[Json] = []
        after: list[Json] = []
        operands = [self._operand(slot, given.get(slot, []), before) for slot in input_order]
        results = [self._result(slot, returned.get(slot, []), after) for slot in output_order]
        attributes = [
            {"N": key, "AT": _typed(value)} for key, value in custom["attributes"].items()
        ]
        attributes += [item for item in op["A"] if item["N"] == "struct_name"]
        restored = _op(f"{pir.CUSTOM_DIALECT}.{custom['type']}", operands, results, attributes)
        # The ops that pick outputs from the stand-in's list stay, and read this one instead.
        as_list = {"%": op["O"][0]["%"], "TT": {"#": "0.t_vec", "D": types[:-1]}}
        return [*before, restored, *after, _op("0.combine", made, [as_list])]

    def _declared_order(self, custom: Json) -> tuple[Sequence[str], Sequence[str]]:
        stored = list(custom["inputs"]), list(custom["outputs"])
        declared = self._order(custom["type"])
        if declared is None:
            return stored
        order = []
        for kind, slots, listed in zip(("inputs", "outputs"), stored, declared, strict=True):
            # Paddle suffixes the names of list and optional slots: "X@VECTOR".
            by_name = {slot.partition("@")[0]: slot for slot in slots}
            if not listed and len(slots) <= 1:
                listed = list(by_name)
            if set(by_name) - set(listed):
                raise ExportError(
                    f"{self._path} gives {custom['type']} the {kind} {sorted(by_name)}, and its "
                    f"rule lists {list(listed)}. A legacy model stores them by name, so pass "
                    f"register_mapper `{kind}=[...]` with every name, in the op's declared order."
                )
            order.append([by_name.get(name, name) for name in listed])
        return order[0], order[1]

    def _new_value(self, typed: Json) -> Json:
        self._spare_id += 1
        return {"%": self._spare_id, "TT": typed}

    def _operand(self, slot: str, values: list[Json], ops: list[Json]) -> Json:
        if not _is_list(slot, values):
            return values[0] if values else {"%": 0}
        as_list = self._new_value({"#": "0.t_vec", "D": []})
        ops.append(_op("0.combine", values, [as_list]))
        return as_list

    def _result(self, slot: str, values: list[Json], ops: list[Json]) -> Json:
        if not _is_list(slot, values):
            return values[0] if values else self._new_value({"#": "NULL"})
        as_list = self._new_value({"#": "0.t_vec", "D": [value["TT"] for value in values]})
        ops.append(_op("0.split", [as_list], values))
        return as_list


def _is_list(slot: str, values: list[Json]) -> bool:
    return "@VECTOR" in slot or len(values) > 1


def _by_slot(counts: dict[str, int], values: list[Json]) -> dict[str, list[Json]]:
    remaining = iter(values)
    return {slot: [next(remaining) for _ in range(count)] for slot, count in counts.items()}


def _op(
    name: str, inputs: list[Json], results: list[Json], attributes: Sequence[Json] = ()
) -> Json:
    operands = [{"%": value["%"]} for value in inputs]
    return {"#": name, "A": list(attributes), "I": operands, "O": results, "OA": []}
