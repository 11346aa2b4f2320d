"""A tensor that the model's weights and literals decide."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray
from onnx_ir import DataType

from p2o_ext import limits


@dataclass(frozen=True, eq=False)
class Constant:
    dtype: DataType
    shape: tuple[int, ...]
    #: Gives the elements in order, in any shape. They are not to be changed.
    source: Callable[[], NDArray[Any]]

    @classmethod
    def of(cls, array: NDArray[Any]) -> Constant:
        return cls(DataType.from_numpy(array.dtype), array.shape, lambda: array)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_small(self) -> bool:
        return self.size <= limits.ELEMENTS_IN_MEMORY

    def read(self) -> NDArray[Any]:
        return self.source().reshape(self.shape)
