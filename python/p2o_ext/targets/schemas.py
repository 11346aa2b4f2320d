"""What an opset has, by ONNX's own schemas."""

from __future__ import annotations

import functools
from typing import NamedTuple

import onnx
import onnx_ir as ir


@functools.cache
def schema(op_type: str, opset: int) -> onnx.defs.OpSchema | None:
    """None if the opset does not have the op."""
    try:
        found = onnx.defs.get_schema(op_type, opset)
    except onnx.defs.SchemaError:
        return None
    return None if found.deprecated else found


class DataOperand(NamedTuple):
    position: int
    dtypes: frozenset[ir.DataType]


@functools.cache
def data_operand(op_type: str, opset: int) -> DataOperand:
    """The first input that may be of several dtypes, such as Where's second, or else the first."""
    found = schema(op_type, opset)
    choices = [
        frozenset(t for t in ir.DataType if f"tensor({t.name.lower()})" in formal.types)
        for formal in (found.inputs if found else ())
    ]
    position = next((i for i, dtypes in enumerate(choices) if len(dtypes) > 1), 0)
    return DataOperand(position, choices[position] if choices else frozenset(ir.DataType))
