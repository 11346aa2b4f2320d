"""Values with Python's operators, so that a rule for sizes reads as its formula."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike

from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.value import Value


@dataclass(frozen=True, eq=False)
class Expr:
    """An int64 or float32 tensor. A number takes the dtype of the tensor beside it."""

    emitter: Emitter
    value: Value

    def of(self, value: Value) -> Expr:
        return Expr(self.emitter, value)

    def like(self, other: Expr | ArrayLike) -> Expr:
        if isinstance(other, Expr):
            return other
        return self.of(self.emitter.constant(np.array(other, self.value.dtype.numpy(), ndmin=1)))

    @property
    def known(self) -> int | None:
        """Its one number, if that is known at export time."""
        array = self.value.const_array
        return None if array is None else int(array.item())

    def _with(self, method: Callable[[Value, Value], Value], other: Expr | float) -> Expr:
        return self.of(method(self.value, self.like(other).value))

    def __add__(self, other: Expr | float) -> Expr:
        return self._with(self.emitter.build.add, other)

    def __sub__(self, other: Expr | float) -> Expr:
        return self._with(self.emitter.build.sub, other)

    def __rsub__(self, other: float) -> Expr:
        return self.like(other) - self

    def __mul__(self, other: Expr | float) -> Expr:
        return self._with(self.emitter.build.mul, other)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Expr | float) -> Expr:
        divisor = other.as_float() if isinstance(other, Expr) else other
        return self.as_float()._with(self.emitter.build.div, divisor)

    def __floordiv__(self, other: Expr | int) -> Expr:
        """For integers that are not negative."""
        return self._with(self.emitter.build.div, other)

    def __mod__(self, other: Expr | int) -> Expr:
        return self - self // other * other

    def __lt__(self, other: Expr | float) -> Expr:
        return self._with(self.emitter.build.less, other)

    def __gt__(self, other: Expr | float) -> Expr:
        return self._with(self.emitter.build.greater, other)

    def __getitem__(self, index: int) -> Expr:
        return self.of(self.emitter.build.slice(self.value, 0, index, index + 1))

    def __iter__(self) -> Iterator[Expr]:
        """Over a height and a width."""
        return iter((self[0], self[1]))

    def ceil_div(self, other: Expr | int) -> Expr:
        return (self + (other - 1)) // other

    def at_least(self, other: Expr | float) -> Expr:
        return self._with(self.emitter.build.maximum, other)

    def at_most(self, other: Expr | float) -> Expr:
        return self._with(self.emitter.build.minimum, other)

    def choose(self, then: Expr, otherwise: Expr | float) -> Expr:
        """By this condition."""
        return self.of(self.emitter.build.where(self.value, then.value, then.like(otherwise).value))

    def as_int(self) -> Expr:
        return self.of(self.emitter.build.cast(self.value, ir.DataType.INT64))

    def as_float(self) -> Expr:
        return self.of(self.emitter.build.cast(self.value, ir.DataType.FLOAT))

    def apply(self, op_type: str) -> Expr:
        return self.of(self.emitter.op(op_type, self.value))

    def shifted(self, bits: int) -> Expr:
        """To the right, for whole numbers in float32."""
        return (self * 2.0**-bits).apply("Floor")

    def arange(self) -> Expr:
        return self.of(self.emitter.build.iota(self.value, ir.DataType.INT64))

    def column(self) -> Expr:
        return self.of(self.emitter.build.unsqueeze(self.value, [1]))

    def row_sums(self, keep_axis: bool = False) -> Expr:
        return self.of(self.emitter.build.reduce("ReduceSum", self.value, [1], keep_axis))

    def beside(self, other: Expr) -> Expr:
        return self.of(self.emitter.build.concat([self.value, other.value], 0))
