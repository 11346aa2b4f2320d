"""What the audit of the host found: which ops it gets right, and which forms it does not.

Each file of ops/ has one table for each op of a family that is left to paddle2onnx:

    [erf]
    opset = 9                       # The lowest at which the audit's rows pass.
    dtypes = ["float32"]            # Optional: those that the first operand may have.
    limits = "..."                  # Optional: for the support table.
"""

from __future__ import annotations

import functools
import tomllib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from p2o_ext._core import Unsupported
from p2o_ext.graph.value import Value
from p2o_ext.lower.bound import Operand
from p2o_ext.program import Op, TensorType, Var
from p2o_ext.read import dtypes

Entry = dict[str, Any]

_QUANTISED = (
    "int8 quantised models are not supported; export the float model, and quantise the ONNX file"
)
_QUANTISING_OPS = (
    *("quantize_linear", "dequantize_linear", "dequantize_abs_max", "dequantize_log"),
    *("fake_quantize_", "fake_dequantize_", "fake_channel_wise_", "moving_average_abs_max_scale"),
    *("weight_quantize", "weight_dequantize", "weight_only_linear", "llm_int8_linear"),
)


@functools.cache
def checked_ops() -> dict[str, Entry]:
    """A Paddle op that is left to the host -> its entry, with all its limits under "limits"."""
    entries: dict[str, Entry] = {}
    for family in files(__package__).joinpath("ops").iterdir():
        if family.name.endswith(".toml"):
            entries |= tomllib.loads(family.read_text())
    return {name: entry | {"limits": _limits(entry)} for name, entry in sorted(entries.items())}


def refuse_known_faults(op: Op, operands: Sequence[Operand], opset: int) -> None:
    """Raise Unsupported for a form of the op that the host gets wrong."""
    if op.is_custom:
        return
    if op.name.startswith(_QUANTISING_OPS):
        raise Unsupported(_QUANTISED)
    if any(
        isinstance(x, list) and _is_tensor(v) for x, v in zip(operands, op.operands, strict=True)
    ):
        raise Unsupported("it is not converted for complex tensors")
    if (entry := checked_ops().get(op.name)) is None:
        return
    if opset < entry["opset"]:
        raise Unsupported(f"paddle2onnx converts it only from opset {entry['opset']}")
    for value in _first_tensors(operands) if "dtypes" in entry else ():
        if (dtype := dtypes.NAME[value.element]) not in entry["dtypes"]:
            allowed = entry["dtypes"][0]
            raise Unsupported(f"it is not converted for {dtype}; cast its operand to {allowed}")


def _limits(entry: Entry) -> str:
    parts = [entry.get("limits")]
    if "dtypes" in entry:
        parts.append(f"only {', '.join(entry['dtypes'])}")
    return "; ".join(filter(None, parts))


def _is_tensor(var: Var | None) -> bool:
    return var is not None and isinstance(var.type, TensorType)


def _first_tensors(operands: Sequence[Operand]) -> list[Value]:
    first = operands[0] if operands else None
    return [] if first is None else first if isinstance(first, list) else [first]
