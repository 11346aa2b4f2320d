"""Job: list a legacy program's ops, and those that the installed Paddle has since redefined."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import paddle
from paddle.base.proto import framework_pb2

#: As in read/versions.py, whose import would bring onnx into the worker.
_PADDLE_2_2, _PADDLE_2_6, _PADDLE_3 = 2_002_000, 2_006_000, 3_000_000
#: A slicing op -> the attribute that holds its steps.
_STEPS = {"strided_slice": "strides", "set_value": "steps"}
#: The attributes that Paddle no longer heeds, with the values that it takes in their place.
_DROPPED = {
    "swish": {"beta": 1},
    "relu6": {"threshold": 6},
    "hard_swish": {"threshold": 6, "scale": 6, "offset": 3},
}


def run(program: str) -> dict[str, Any]:
    """Each of the `redefined` has a `subject`, and the `variables` and output `columns` after it.

    The other redefined ops are found in p2o_ext's own program, in which these leave no mark.
    """
    # Paddle's own ProgramDesc reports another version than the file has.
    parsed = framework_pb2.ProgramDesc.FromString(Path(program).read_bytes())
    types = sorted({op.type for block in parsed.blocks for op in block.ops})
    fetches = [op for op in parsed.blocks[0].ops if op.type == "fetch"]
    redefined = []
    for block in parsed.blocks:
        fills = {_written(op)[0]: op for op in block.ops if op.type == "fill_constant"}
        for op in block.ops:
            if subject := _redefinition(op, fills, parsed.version.version):
                after = _variables_after(parsed, set(_written(op)))
                columns = [_attributes(x)["col"].i for x in fetches if _slot(x, "X")[0] in after]
                redefined.append({"subject": subject, "variables": [*after], "columns": columns})
    return {"types": types, "version": parsed.version.version, "redefined": redefined}


def _redefinition(op: Any, fills: dict[str, Any], version: int) -> str | None:
    attributes = _attributes(op)
    if op.type in _STEPS:
        steps = [step or 0 for step in _bounds(op, _STEPS[op.type], fills)]
        pairs = zip(_bounds(op, "ends", fills), steps, strict=False)
        is_emptied = version < _PADDLE_3 and not paddle.__version__.startswith("2.")
        if is_emptied and any(end == -1 and step < 0 for end, step in pairs):
            return "a backward slice such as x[::-1]"
        if op.type == "strided_slice" and version < _PADDLE_2_2 and min(steps, default=0) < -1:
            return "where a backward slice with a step starts"
    usual = _DROPPED.get(op.type, {}) if version < _PADDLE_2_6 else {}
    if any(name in attributes and attributes[name].f != value for name, value in usual.items()):
        return f"heeding the attributes of {op.type}"
    return None


def _bounds(op: Any, attribute: str, fills: dict[str, Any]) -> list[float | None]:
    if names := _slot(op, f"{attribute.capitalize()}TensorList"):
        return [_filled_with(fills[name]) if name in fills else None for name in names]
    found = _attributes(op).get(attribute)
    return [*found.ints, *found.longs] if found else []


def _filled_with(fill: Any) -> float | None:
    attributes = _attributes(fill)
    if "str_value" in attributes and attributes["str_value"].s:
        return float(attributes["str_value"].s)
    return attributes["value"].f if "value" in attributes else None


def _variables_after(program: Any, changed: set[str]) -> set[str]:
    """The `changed` variables, and those that depend on them."""
    ops = [op for block in program.blocks for op in block.ops if op.type != "fetch"]
    known = 0
    while known < len(changed):
        known = len(changed)
        for op in ops:
            if any(changed.intersection(slot.arguments) for slot in op.inputs):
                changed.update(_written(op))
    return changed


def _attributes(op: Any) -> dict[str, Any]:
    return {attribute.name: attribute for attribute in op.attrs}


def _slot(op: Any, name: str) -> list[str]:
    return [item for slot in op.inputs if slot.parameter == name for item in slot.arguments]


def _written(op: Any) -> list[str]:
    return [name for slot in op.outputs for name in slot.arguments]
