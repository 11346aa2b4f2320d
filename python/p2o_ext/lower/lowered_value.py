"""What a Paddle value stands for once it is lowered."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from onnx_ir import DataType

from p2o_ext._core import Unsupported
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.sizes import fixed
from p2o_ext.builder.value import Value
from p2o_ext.lower.tensor_array import TensorArray
from p2o_ext.program import ArrayType, ListType, TensorType, Type

#: A complex dtype -> that of its parts.
PART_DTYPES = {DataType.COMPLEX64: DataType.FLOAT, DataType.COMPLEX128: DataType.DOUBLE}


class Complex(NamedTuple):
    """A complex tensor, or a list of them."""

    real: Value | list[Value]
    imaginary: Value | list[Value]


Operand = Value | list[Value] | None
LoweredValue = Operand | TensorArray | Complex


def tensor(lowered: LoweredValue) -> Value:
    if not isinstance(lowered, Value):
        raise Unsupported("it has a list, an array or nothing where a tensor is expected")
    return lowered


def without_arrays(operands: list[LoweredValue]) -> list[Operand]:
    plain = [operand for operand in operands if not isinstance(operand, TensorArray | Complex)]
    if len(plain) < len(operands):
        raise Unsupported("it is applied to a tensor array or a complex tensor")
    return plain


def placeholder(emitter: Emitter, declared: Type) -> LoweredValue:
    """A value that no node computes yet, of the type that the file declares."""
    if isinstance(declared, TensorType):
        dims = emitter.symbols.fill(declared.shape)
        if part := PART_DTYPES.get(declared.dtype):
            return Complex(Value(part, dims), Value(part, dims))
        return Value(declared.dtype, dims)
    if isinstance(declared, ListType):
        items = [placeholder(emitter, item) for item in declared.items]
        return [item for item in items if isinstance(item, Value)]
    if isinstance(declared, ArrayType):
        return TensorArray.placeholder(emitter, declared.element)
    return None


def with_declared_rank(emitter: Emitter, value: Value, declared: TensorType) -> Value:
    """Paddle's versions and ops disagree on whether a single number is 0-D or 1-D."""
    shape = fixed(value.dims)
    if shape is None or math.prod(shape) != 1 or len(shape) == len(declared.shape):
        return value
    return emitter.op("Reshape", value, emitter.constant(np.ones(len(declared.shape), np.int64)))
