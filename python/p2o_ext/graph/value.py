"""An ONNX value, with all that the walk knows about it."""

from __future__ import annotations

from typing import Any

import onnx_ir as ir
from numpy.typing import NDArray

from p2o_ext._core import Unsupported
from p2o_ext.graph.sizes import Dims, Size

Array = NDArray[Any]


class Value(ir.Value):
    __slots__ = ("dims", "element", "is_weight", "known", "sizes")

    def __init__(self, element: ir.DataType, dims: Dims | None, name: str | None = None) -> None:
        super().__init__(name=name, type=ir.TensorType(element))
        self.element = element
        #: None if even the rank is known only at run time.
        self.dims = dims
        #: The contents, if they are constant and in memory. Large weights stay on disk.
        self.known: Array | None = None
        #: For a short integer tensor, such as a shape: what is known of each element.
        self.sizes: tuple[Size | None, ...] | None = None
        #: Whether it is one of the model's weights, or is computed from them alone.
        self.is_weight = False

    @property
    def rank(self) -> int:
        if self.dims is None:
            raise Unsupported("the rank of an operand is known only at run time")
        return len(self.dims)

    @property
    def is_constant(self) -> bool:
        return self.known is not None or self.const_value is not None

    def contents(self) -> Array | None:
        if self.known is None and self.const_value is not None:
            return self.const_value.numpy()
        return self.known

    def elements(self) -> list[Any] | None:
        """The contents as a flat list, for the mappers."""
        return None if self.known is None else list(self.known.ravel().tolist())
