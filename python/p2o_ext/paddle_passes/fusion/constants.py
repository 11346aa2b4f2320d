"""The values of a program that its weights and literals decide."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from onnx_ir import DataType

from p2o_ext.program import Op, TensorType

Array = NDArray[Any]

#: Larger constants are read only when the model is written.
MOST_ELEMENTS_READ = 1 << 16


class Stored(Protocol):
    @property
    def dtype(self) -> DataType: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    def read(self) -> Array: ...


@dataclass(frozen=True, eq=False)
class Constant:
    dtype: DataType
    shape: tuple[int, ...]
    #: Gives the elements in order, in any shape. They are not to be changed.
    source: Callable[[], Array]

    @classmethod
    def of(cls, array: Array) -> Constant:
        return cls(DataType.from_numpy(array.dtype), array.shape, lambda: array)

    @property
    def is_small(self) -> bool:
        return math.prod(self.shape) <= MOST_ELEMENTS_READ

    def read(self) -> Array:
        return self.source().reshape(self.shape)


_ARITHMETIC: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
}
_RESHAPING = ("assign", "reshape", "unsqueeze")
_LITERALS = ("full", "full_int_array", "assign_value")
OPS = frozenset((*_ARITHMETIC, *_RESHAPING, *_LITERALS, "scale", "cast"))
_DTYPES = (DataType.FLOAT, DataType.DOUBLE, DataType.INT32, DataType.INT64)


def evaluate(op: Op, operands: Sequence[Constant]) -> Constant | None:
    """The result of one of OPS, unless it is large or Paddle might compute it otherwise."""
    declared = op.results[0].type
    if not isinstance(declared, TensorType) or declared.dtype not in _DTYPES:
        return None
    found: Constant | None
    try:
        with np.errstate(all="ignore"):
            if op.name in _RESHAPING:
                found = _reshaped(op, *operands)
            elif op.name in _LITERALS:
                found = _literal(op, declared.dtype)
            else:
                found = _computed(op, operands, declared.dtype)
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return None  # The op is malformed, which its mapper will report.
    return found if found and found.dtype == declared.dtype else None


def _reshaped(op: Op, x: Constant, *given: Constant) -> Constant:
    if op.name == "assign":
        return x
    [numbers] = (operand.read().ravel().tolist() for operand in given)
    view = np.broadcast_to(np.False_, x.shape)
    if op.name == "reshape":
        sizes = [size or x.shape[axis] for axis, size in enumerate(numbers)]
        return replace(x, shape=view.reshape(sizes).shape)
    for axis in numbers:  # Paddle inserts them one after the other.
        view = np.expand_dims(view, axis)
    return replace(x, shape=view.shape)


def _literal(op: Op, dtype: DataType) -> Constant | None:
    given = op.attributes
    if op.name == "full_int_array":
        return Constant.of(np.array(given["value"], dtype.numpy()))
    if math.prod(given["shape"]) > MOST_ELEMENTS_READ:
        return None
    if op.name == "full":
        return Constant.of(
            np.broadcast_to(np.array(given["value"]).astype(dtype.numpy()), given["shape"])
        )
    return Constant.of(np.array(given["values"], dtype.numpy()).reshape(given["shape"]))


def _computed(op: Op, operands: Sequence[Constant], dtype: DataType) -> Constant | None:
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    if not dtype.is_floating_point() or math.prod(shape) > MOST_ELEMENTS_READ:
        return None
    arrays = [operand.read() for operand in operands]
    if op.name == "cast":
        result = arrays[0].astype(dtype.numpy())
    elif op.name == "scale":
        x, factor = arrays[0], arrays[1].reshape(()).astype(arrays[0].dtype)
        bias = x.dtype.type(op.attributes["bias"])
        result = x * factor + bias if op.attributes["bias_after_scale"] else (x + bias) * factor
    else:
        result = _ARITHMETIC[op.name](*arrays)
    return Constant.of(np.asarray(result))
