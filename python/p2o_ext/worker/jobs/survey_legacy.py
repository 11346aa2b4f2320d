"""Job: list a legacy program's ops, and those that the installed Paddle has since redefined."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import paddle
from paddle.base.proto import framework_pb2

_PADDLE_3 = 3_000_000
#: A slicing op -> the attribute that holds its steps.
_STEPS = {"strided_slice": "strides", "set_value": "steps"}


def run(program: str) -> dict[str, Any]:
    """Each of the `redefined` has a `kind`, `operands`, and the `columns` of outputs after it."""
    # Paddle's own ProgramDesc reports another version than the file has.
    parsed = framework_pb2.ProgramDesc.FromString(Path(program).read_bytes())
    types = sorted({op.type for block in parsed.blocks for op in block.ops})
    redefined = []
    if parsed.version.version < _PADDLE_3 and not paddle.__version__.startswith("2."):
        for block in parsed.blocks:
            fills = {_written(op)[0]: op for op in block.ops if op.type == "fill_constant"}
            for op in block.ops:
                if found := _redefinition(op, fills):
                    # A value inside a loop or branch cannot be fetched.
                    operands = [] if block.idx else found.pop("operands")
                    columns = _outputs_after(parsed, set(_written(op)))
                    redefined.append({**found, "operands": operands, "columns": columns})
    return {"types": types, "redefined": redefined}


def _redefinition(op: Any, fills: dict[str, Any]) -> dict[str, Any] | None:
    attributes = _attributes(op)
    if op.type in _STEPS:
        pairs = zip(_bounds(op, "ends", fills), _bounds(op, _STEPS[op.type], fills), strict=False)
        if any(end == -1 and (step or 0) < 0 for end, step in pairs):
            return {"kind": "backward slice", "operands": []}
    elif op.type == "round":
        return {"kind": "round", "operands": _slot(op, "X")}
    elif op.type == "hard_shrink":
        threshold = attributes["threshold"].f if "threshold" in attributes else 0.5
        return {"kind": "hardshrink", "operands": _slot(op, "X"), "threshold": threshold}
    elif op.type == "grid_sampler" and "mode" in attributes and attributes["mode"].s == "nearest":
        return {
            "kind": "grid_sample",
            "operands": [*_slot(op, "X"), *_slot(op, "Grid")],
            "align_corners": "align_corners" not in attributes or attributes["align_corners"].b,
        }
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


def _outputs_after(program: Any, changed: set[str]) -> list[int]:
    """The columns of the outputs that depend on the `changed` variables."""
    ops = [op for block in program.blocks for op in block.ops if op.type != "fetch"]
    known = 0
    while known < len(changed):
        known = len(changed)
        for op in ops:
            if any(changed.intersection(slot.arguments) for slot in op.inputs):
                changed.update(_written(op))
    fetches = [op for op in program.blocks[0].ops if op.type == "fetch"]
    return [_attributes(op)["col"].i for op in fetches if _slot(op, "X")[0] in changed]


def _attributes(op: Any) -> dict[str, Any]:
    return {attribute.name: attribute for attribute in op.attrs}


def _slot(op: Any, name: str) -> list[str]:
    return [item for slot in op.inputs if slot.parameter == name for item in slot.arguments]


def _written(op: Any) -> list[str]:
    return [name for slot in op.outputs for name in slot.arguments]
