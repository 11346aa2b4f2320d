"""The ops on lists and tensor arrays, which have no mappers."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from onnx_ir import DataType

from p2o_ext._core import Unsupported
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.value import Value
from p2o_ext.lower.lowered_value import LoweredValue, tensor
from p2o_ext.lower.tensor_array import TensorArray
from p2o_ext.program import ArrayType, Op

Convert = Callable[[Emitter, Op, list[LoweredValue]], list[LoweredValue]]


def _list(lowered: LoweredValue) -> list[Value]:
    if not isinstance(lowered, list):
        raise Unsupported("its operand is not a list of tensors")
    return lowered


def _array(lowered: LoweredValue) -> TensorArray:
    if not isinstance(lowered, TensorArray):
        raise Unsupported("its operand is not a tensor array")
    return lowered


def _index(lowered: LoweredValue) -> Value:
    """Slices give their bounds as a tensor or as a list of one."""
    return tensor(lowered[0] if isinstance(lowered, list) and len(lowered) == 1 else lowered)


def _whole(op: Op, name: str) -> int:
    if not isinstance(number := op.attributes.get(name), int):
        raise Unsupported(f"its attribute {name} is missing, or no integer")
    return number


def _item(emitter: Emitter, op: Op, operands: list[LoweredValue]) -> list[LoweredValue]:
    items, index = _list(operands[0]), _whole(op, "index")
    if not 0 <= index < len(items):
        raise Unsupported(f"its list has no item {index}")
    return [items[index]]


def _create(emitter: Emitter, op: Op, operands: list[LoweredValue]) -> list[LoweredValue]:
    declared = op.results[0].type
    if not isinstance(declared, ArrayType):
        raise Unsupported("the dtype of its elements is unknown")
    return [TensorArray(emitter, declared.element)]


def _to_tensor(emitter: Emitter, op: Op, operands: list[LoweredValue]) -> list[LoweredValue]:
    array, axis, stack = _array(operands[0]), _whole(op, "axis"), bool(_whole(op, "use_stack"))
    whole = array.concatenated(axis, stack)
    if isinstance(array.content, tuple) and array.content:
        at = emitter.constant(np.array([axis % len(whole.dims or (1,))], np.int64))
        one = emitter.constant(np.ones(1, np.int64))
        shapes = [emitter.op("Concat", emitter.op("Shape", x), one, axis=0) for x in array.content]
        sizes = emitter.op("Concat", *(emitter.op("Gather", shape, at) for shape in shapes), axis=0)
    else:
        sizes = array.sizes_along(axis)
    return [whole, emitter.op("Cast", sizes, to=int(DataType.INT32))]


def _pop(emitter: Emitter, op: Op, operands: list[LoweredValue]) -> list[LoweredValue]:
    array, at = _array(operands[0]), emitter.constant(np.array(_whole(op, "index"), np.int64))
    return [array.without(at), array.read(at)]


def _read(emitter: Emitter, op: Op, operands: list[LoweredValue]) -> list[LoweredValue]:
    return [_array(operands[0]).read(_index(operands[1]))]


LIST_OPS: dict[str, Convert] = {
    "builtin.combine": lambda _, op, xs: [list(map(tensor, xs))],
    "builtin.split": lambda _, op, xs: list(_list(xs[0])),
    "builtin.slice": _item,
}
ARRAY_OPS: dict[str, Convert] = {
    "create_array": _create,
    "array_length": lambda _, op, xs: [_array(xs[0]).length()],
    "array_write": lambda _, op, xs: [_array(xs[0]).write(_index(xs[2]), tensor(xs[1]))],
    "array_read": _read,
    "array_pop": _pop,
    "array_to_tensor": _to_tensor,
    "assign_array": lambda _, op, xs: [_array(xs[0])],
    "slice_array": lambda _, op, xs: [_array(xs[0]).slice(_index(xs[1]), _index(xs[2]))],
    "slice_array_dense": _read,
}

_OPERAND_COUNTS = {
    **dict.fromkeys(("builtin.combine", "create_array"), 0),
    **dict.fromkeys(("array_read", "slice_array_dense"), 2),
    **dict.fromkeys(("array_write", "slice_array"), 3),
}


def convert(emitter: Emitter, op: Op, operands: list[LoweredValue]) -> list[LoweredValue]:
    if len(operands) < _OPERAND_COUNTS.get(op.name, 1):
        raise Unsupported("it has too few operands")
    return (LIST_OPS | ARRAY_OPS)[op.name](emitter, op, operands)
