"""An ONNX value, with all that is known about it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import onnx_ir as ir
from numpy.typing import NDArray

from p2o_ext._core import Unsupported
from p2o_ext.builder.sizes import Dims, Size

Array = NDArray[Any]

#: The ops whose result holds the numbers of their input, in the same order.
RELABELLING = ("Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze")


@dataclass(frozen=True)
class Padded:
    #: The real entries come first on each axis. The others may hold anything, NaN included.
    data: Value
    #: Each padded axis -> the number of its real entries, as int64 [1].
    counts: Mapping[int, Value]


class Value(ir.Value):
    dtype: ir.DataType  # Never None, as an ir.Value's may be.

    __slots__ = ("const_array", "dims", "is_weight", "padded", "sizes", "varies")

    def __init__(self, dtype: ir.DataType, dims: Dims | None, name: str | None = None) -> None:
        super().__init__(name=name, type=ir.TensorType(dtype))
        #: None if even the rank is known only at run time.
        self.dims: Dims | None = dims
        #: The contents, if they are constant and in memory. Large weights stay on disk.
        self.const_array: Array | None = None
        #: For a short integer tensor, such as a shape: what is known of each element.
        self.sizes: tuple[Size | None, ...] | None = None
        #: Whether it is one of the model's weights, or is computed from them alone.
        self.is_weight = False
        #: Whether its contents can depend on those of the model's inputs.
        self.varies = True
        #: With static shapes, a value whose size depends on the data has no node, but this.
        self.padded: Padded | None = None

    @property
    def rank(self) -> int:
        if self.dims is None:
            raise Unsupported("the rank of an operand is known only at run time")
        return len(self.dims)

    @property
    def is_constant(self) -> bool:
        return self.const_array is not None or self.const_value is not None

    def contents(self) -> Array | None:
        if self.const_array is None and self.const_value is not None:
            return self.const_value.numpy()
        return self.const_array

    def elements(self) -> list[Any] | None:
        """The contents as a flat list, for the mappers."""
        return None if self.const_array is None else list(self.const_array.ravel().tolist())


def original(value: Value) -> Value:
    """The value that this one only gives another shape or integer dtype."""
    while (node := value.producer()) and node.op_type in RELABELLING:
        source = node.inputs[0]
        if not (isinstance(source, Value) and source.dtype.is_integer()):
            break
        value = source
    return value


def is_zeros(value: Value) -> bool:
    """Whether it is known to hold only zeros, whatever its shape."""
    if value.const_array is not None:
        return not value.const_array.any()
    node = value.producer()
    if node and node.op_type == "ConstantOfShape":
        fill = node.attributes.get_tensor("value")
        return fill is None or not fill.numpy().any()
    if node and node.op_type in (*RELABELLING, "Expand", "Gather", "Slice", "Split", "Transpose"):
        return isinstance(source := node.inputs[0], Value) and is_zeros(source)
    return False
