"""Tensor arrays: lists that a program fills as it runs.

An array whose length is known is a Python list of values. Otherwise it is packed into three
tensors, because a Loop cannot carry an ONNX sequence below opset 13, and many runtimes have none.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from onnx_ir import DataType

from p2o_ext._core import Unsupported
from p2o_ext.graph.emitter import Emitter
from p2o_ext.graph.subgraphs import LOWEST_OPSET
from p2o_ext.graph.value import Value
from p2o_ext.program import TensorType

_END = 2**63 - 1


def merge_types(first: TensorType | None, second: TensorType | None) -> TensorType | None:
    """The type of an array's elements, given those of two parts. None: there are no elements."""
    if first is None or second is None:
        return first or second
    if first.dtype != second.dtype or len(first.shape) != len(second.shape):
        raise Unsupported(
            "a tensor array whose length varies holds tensors of different dtypes or ranks"
        )
    shape = tuple(a if a == b else None for a, b in zip(first.shape, second.shape, strict=True))
    return TensorType(first.dtype, shape)


def _type_of(value: Value) -> TensorType:
    if value.dims is None:
        raise Unsupported("the rank of a tensor array's element is known only at run time")
    return TensorType(value.element, tuple(n if isinstance(n, int) else None for n in value.dims))


@dataclass(frozen=True)
class Packed:
    data: Value  # All elements, flattened, end to end.
    bounds: Value  # Where each element starts in `data`, and where the last one ends.
    shapes: Value  # The elements' shapes, end to end.
    element: TensorType | None

    @property
    def tensors(self) -> list[Value]:
        return [self.data, self.bounds, self.shapes]


@dataclass(frozen=True)
class TensorArray:
    emitter: Emitter
    declared: TensorType  # Of the elements. It counts only while nothing has been written.
    content: tuple[Value, ...] | Packed = ()

    @classmethod
    def placeholder(cls, emitter: Emitter, element: TensorType) -> TensorArray:
        dtypes = (element.dtype, DataType.INT64, DataType.INT64)
        data, bounds, shapes = (Value(dtype, (emitter.symbols.new(),)) for dtype in dtypes)
        return cls(emitter, element, Packed(data, bounds, shapes, element))

    @property
    def element(self) -> TensorType | None:
        if isinstance(self.content, Packed):
            return self.content.element
        return reduce(merge_types, map(_type_of, self.content), None)

    def holding(self, content: tuple[Value, ...] | Packed) -> TensorArray:
        return TensorArray(self.emitter, self.declared, content)

    def packed(self) -> Packed:
        if self.emitter.opset < LOWEST_OPSET:
            raise Unsupported(f"a tensor array whose length varies needs opset {LOWEST_OPSET}")
        if isinstance(self.content, Packed):
            return self.content
        dtype = (self.element or self.declared).dtype
        nothing = self.emitter.constant(np.zeros(0, dtype.numpy()))
        packed = Packed(nothing, self._ints(0), self._ints(), None)
        for position, item in enumerate(self.content):
            packed = self._write_packed(packed, self._ints(position), item)
        return packed

    def length(self) -> Value:
        """Of shape [1]."""
        if isinstance(self.content, Packed):
            return self._op("Sub", self._op("Shape", self.content.bounds), self._ints(1))
        return self._ints(len(self.content))

    def read(self, index: Value) -> Value:
        known = self._position(index).elements()
        if isinstance(self.content, tuple) and known and 0 <= known[0] < len(self.content):
            return self.content[int(known[0])]
        packed, at = self.packed(), self._position(index)
        start, end = self._gather(packed.bounds, at), self._gather(packed.bounds, self._next(at))
        flat = self._op("Slice", packed.data, start, end)
        return self._shaped(flat, self._shape_at(packed, at), self._element_shape())

    def write(self, index: Value, item: Value) -> TensorArray:
        at = self._position(index)
        known = at.elements()
        if isinstance(self.content, tuple) and known and 0 <= known[0] <= len(self.content):
            return self.holding((*self.content[: known[0]], item, *self.content[known[0] + 1 :]))
        return self.holding(self._write_packed(self.packed(), at, item))

    def slice(self, begin: Value, end: Value) -> TensorArray:
        first, last = self._clamped(begin), self._clamped(end)
        last = self._op("Where", self._op("Greater", first, last), first, last)
        known = (first.elements() or []) + (last.elements() or [])
        if isinstance(self.content, tuple) and len(known) == 2:
            return self.holding(self.content[known[0] : known[1]])
        packed, rank = self.packed(), self._ints(len(self._element_shape()))
        start, stop = self._gather(packed.bounds, first), self._gather(packed.bounds, last)
        bounds = self._op("Slice", packed.bounds, first, self._next(last))
        shapes = self._op(
            "Slice", packed.shapes, *(self._op("Mul", i, rank) for i in (first, last))
        )
        data = self._op("Slice", packed.data, start, stop)
        return self.holding(Packed(data, self._op("Sub", bounds, start), shapes, packed.element))

    def without(self, index: Value) -> TensorArray:
        at = self._position(index)
        head, tail = self.slice(self._ints(0), at), self.slice(self._next(at), self._ints(_END))
        if isinstance(head.content, tuple) and isinstance(tail.content, tuple):
            return self.holding(head.content + tail.content)
        return self.holding(self._joined(head.packed(), tail.packed()))

    def sizes_along(self, axis: int) -> Value:
        """Each element's size on an axis."""
        rank = len(self._element_shape())
        if not -rank <= axis < rank:
            return self._op("Expand", self._ints(1), self.length())
        bounds = (self._ints(axis % rank), self._ints(_END), self._ints(0), self._ints(rank))
        return self._op("Slice", self.packed().shapes, *bounds)

    def concatenated(self, axis: int, stack: bool) -> Value:
        """An empty array, on which Paddle fails, gives an empty tensor."""
        if isinstance(self.content, tuple) and self.content:
            items = [self._unsqueezed(item, axis) if stack else item for item in self.content]
            return self.emitter.op("Concat", *items, axis=axis % len(items[0].dims or (1,)))
        packed, sizes = self.packed(), self._element_shape()
        rank = len(sizes) + stack
        if not -rank <= axis < rank:
            raise Unsupported(f"axis {axis} does not exist in a {rank}-D tensor")
        axis %= rank
        fallback = self._ints(*(size or 0 for size in sizes))
        padded = Packed(packed.data, packed.bounds, self._concat(packed.shapes, fallback), None)
        first = self._shape_at(padded, self._ints(0))
        if stack:
            stacked = self._shaped(packed.data, self._concat(self.length(), first), (None, *sizes))
            order = [*range(1, axis + 1), 0, *range(axis + 1, rank)]
            return self.emitter.op("Transpose", stacked, perm=order) if axis else stacked
        joined = (*sizes[:axis], None, *sizes[axis + 1 :])
        before = self._op("Slice", first, self._ints(0), self._ints(axis))
        after = self._op("Slice", first, self._ints(axis + 1), self._ints(_END))
        if axis == 0:
            running = self._op(
                "CumSum", self._concat(self._ints(0), self.sizes_along(0)), self._int(0)
            )
            return self._shaped(
                packed.data, self._concat(self._gather(running, self.length()), after), joined
            )
        zero = np.zeros(1, packed.data.element.numpy())
        nothing = self.emitter.op(
            "ConstantOfShape", self._concat(before, self._ints(0), after), value=zero
        )

        def append(iteration: Value, carried: list[Value]) -> list[Value]:
            longer = self.emitter.op("Concat", carried[0], self.read(iteration), axis=axis)
            return [self.emitter.constant(np.array(True)), longer]

        return self.emitter.loop(
            self._gather(self.length(), self._int(0)), None, [nothing], append
        )[0]

    def _write_packed(self, packed: Packed, at: Value, item: Value) -> Packed:
        element = merge_types(packed.element, _type_of(item))
        assert element
        data = packed.data
        if packed.element is None:
            data = self.emitter.op("Cast", data, to=int(item.element))
        array = self.holding(Packed(data, packed.bounds, packed.shapes, element))
        flat = self._op("Reshape", item, self._ints(-1))
        bounds = self._concat(self._ints(0), self._op("Shape", flat))
        single = Packed(flat, bounds, self._op("Shape", item), element)
        head = array.slice(self._ints(0), at).packed()
        tail = array.slice(self._next(at), self._ints(_END)).packed()
        # Writing past the end leaves a gap, which later writes may fill.
        missing = self._op("Sub", at, self.holding(head).length())
        gap = Packed(
            self._op("Slice", flat, self._ints(0), self._ints(0)),
            self._zeros(self._next(missing)),
            self._zeros(self._op("Mul", missing, self._ints(len(element.shape)))),
            element,
        )
        return reduce(self._joined, (head, gap, single, tail))

    def _joined(self, head: Packed, tail: Packed) -> Packed:
        starts = self._op("Slice", head.bounds, self._ints(0), self._ints(-1))
        shifted = self._op("Add", tail.bounds, self._op("Shape", head.data))
        return Packed(
            self._concat(head.data, tail.data),
            self._concat(starts, shifted),
            self._concat(head.shapes, tail.shapes),
            merge_types(head.element, tail.element),
        )

    def _shaped(self, flat: Value, shape: Value, sizes: Sequence[int | None]) -> Value:
        """Reshape, for a shape that may hold zeros: Reshape reads those as "keep this size"."""
        if sizes[1:].count(None) == 0 and 0 not in sizes:
            return self._op("Reshape", flat, self._ints(*(size or -1 for size in sizes)))
        zero = np.zeros(1, flat.element.numpy())
        shaped = self.emitter.branch(
            self._op("Equal", self._op("Size", flat), self._int(0)),
            lambda: [self.emitter.op("ConstantOfShape", shape, value=zero)],
            lambda: [self._op("Reshape", flat, shape)],
        )[0]
        if shaped.known is None:
            shaped.dims = self.emitter.symbols.fill(sizes)
        return shaped

    def _element_shape(self) -> tuple[int | None, ...]:
        return self.element.shape if self.element else (None,) * len(self.declared.shape)

    def _shape_at(self, packed: Packed, at: Value) -> Value:
        rank = len(self._element_shape())
        start = self._op("Mul", at, self._ints(rank))
        return self._gather(packed.shapes, self._op("Add", start, self._ints(*range(rank))))

    def _position(self, index: Value) -> Value:
        """As int64 of shape [1], counted from the front."""
        at = self._op(
            "Reshape", self.emitter.op("Cast", index, to=int(DataType.INT64)), self._ints(1)
        )
        if at.known is not None and at.known[0] >= 0:
            return at
        negative = self._op("Greater", self._ints(0), at)
        return self._op("Where", negative, self._op("Add", at, self.length()), at)

    def _clamped(self, index: Value) -> Value:
        at, zero, length = self._position(index), self._ints(0), self.length()
        at = self._op("Where", self._op("Greater", zero, at), zero, at)
        return self._op("Where", self._op("Greater", at, length), length, at)

    def _unsqueezed(self, item: Value, axis: int) -> Value:
        if self.emitter.opset >= 13:
            return self._op("Unsqueeze", item, self._ints(axis))
        return self.emitter.op("Unsqueeze", item, axes=[axis % (len(item.dims or ()) + 1)])

    def _op(self, op_type: str, *inputs: Value) -> Value:
        return self.emitter.op(op_type, *inputs)

    def _int(self, number: int) -> Value:
        return self.emitter.constant(np.array(number, np.int64))

    def _ints(self, *numbers: int) -> Value:
        return self.emitter.constant(np.array(numbers, np.int64))

    def _zeros(self, count: Value) -> Value:
        return self.emitter.op("ConstantOfShape", count, value=np.zeros(1, np.int64))

    def _next(self, at: Value) -> Value:
        return self._op("Add", at, self._ints(1))

    def _gather(self, values: Value, at: Value) -> Value:
        return self._op("Gather", values, at)

    def _concat(self, *parts: Value) -> Value:
        return self.emitter.op("Concat", *parts, axis=0)
