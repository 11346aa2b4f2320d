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
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.subgraphs import LOWEST_OPSET
from p2o_ext.builder.value import Value, original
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
    return TensorType(value.dtype, tuple(n if isinstance(n, int) else None for n in value.dims))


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
        if not self.content:
            nothing = self.emitter.constant(np.zeros(0, self.declared.dtype.numpy()))
            return Packed(nothing, self._ints(0), self._ints(), None)
        return reduce(self._joined, map(self._single, self.content))

    def packed_as(self, element: TensorType | None) -> Packed:
        """For a path on which other elements may be written. An empty array has any dtype."""
        packed = self.packed()
        data = self.emitter.build.cast(packed.data, (element or self.declared).dtype)
        return Packed(data, packed.bounds, packed.shapes, element)

    def length(self) -> Value:
        """Of shape [1]."""
        if isinstance(self.content, Packed):
            return self.emitter.build.sub(self.emitter.build.size(self.content.bounds, 0), 1)
        return self._ints(len(self.content))

    def read(self, index: Value) -> Value:
        b, at = self.emitter.build, self._position(index)
        known = at.elements()
        if isinstance(self.content, tuple) and known and 0 <= known[0] < len(self.content):
            return self.content[int(known[0])]
        packed = self.packed()
        start, end = (b.gather(packed.bounds, place, 0) for place in (at, b.add(at, 1)))
        flat = b.slice(packed.data, 0, start, end)
        return self._shaped(flat, self._shape_at(packed, at), self._element_shape())

    def write(self, index: Value, item: Value) -> TensorArray:
        at = self._position(index)
        known = at.elements()
        if isinstance(self.content, tuple) and known and 0 <= known[0] <= len(self.content):
            return self.holding((*self.content[: known[0]], item, *self.content[known[0] + 1 :]))
        b, element = self.emitter.build, merge_types(self.element, _type_of(item))
        assert element
        packed, single = self.packed_as(element), self._single(item)
        if original(at) is original(self.length()):
            return self.holding(self._joined(packed, single))
        head = self.holding(packed).slice(self._ints(0), at).packed()
        tail = self.holding(packed).slice(b.add(at, 1), self._ints(_END)).packed()
        # Writing past the end leaves a gap, which later writes may fill.
        missing = b.sub(at, self.holding(head).length())
        gap = Packed(
            b.slice(single.data, 0, 0, 0),
            b.full([b.add(missing, 1)], DataType.INT64, 0),
            b.full([b.mul(missing, len(element.shape))], DataType.INT64, 0),
            element,
        )
        return self.holding(reduce(self._joined, (head, gap, single, tail)))

    def slice(self, begin: Value, end: Value) -> TensorArray:
        b, first = self.emitter.build, self._clamped(begin)
        last = b.maximum(first, self._clamped(end))
        known = (first.elements() or []) + (last.elements() or [])
        if isinstance(self.content, tuple) and len(known) == 2:
            return self.holding(self.content[known[0] : known[1]])
        packed, rank = self.packed(), len(self._element_shape())
        start, stop = (b.gather(packed.bounds, place, 0) for place in (first, last))
        bounds = b.sub(b.slice(packed.bounds, 0, first, b.add(last, 1)), start)
        shapes = b.slice(packed.shapes, 0, b.mul(first, rank), b.mul(last, rank))
        data = b.slice(packed.data, 0, start, stop)
        return self.holding(Packed(data, bounds, shapes, packed.element))

    def without(self, index: Value) -> TensorArray:
        at = self._position(index)
        head = self.slice(self._ints(0), at)
        tail = self.slice(self.emitter.build.add(at, 1), self._ints(_END))
        if isinstance(head.content, tuple) and isinstance(tail.content, tuple):
            return self.holding(head.content + tail.content)
        return self.holding(self._joined(head.packed(), tail.packed()))

    def sizes_along(self, axis: int) -> Value:
        """Each element's size on an axis."""
        b, rank = self.emitter.build, len(self._element_shape())
        if not -rank <= axis < rank:
            return b.full([self.length()], DataType.INT64, 1)
        bounds = (self._ints(axis % rank), self._ints(_END), self._ints(0), self._ints(rank))
        return self.emitter.op("Slice", self.packed().shapes, *bounds)

    def concatenated(self, axis: int, stack: bool) -> Value:
        """An empty array, on which Paddle fails, gives an empty tensor."""
        b = self.emitter.build
        if isinstance(self.content, tuple) and self.content:
            return b.concat([b.unsqueeze(x, [axis] * stack) for x in self.content], axis)
        packed, sizes = self.packed(), self._element_shape()
        rank = len(sizes) + stack
        if not -rank <= axis < rank:
            raise Unsupported(f"axis {axis} does not exist in a {rank}-D tensor")
        axis %= rank
        fallback = b.concat([packed.shapes, self._ints(*(size or 0 for size in sizes))], 0)
        first = self._shape_at(Packed(packed.data, packed.bounds, fallback, None), self._ints(0))
        if stack:
            shape = b.concat([self.length(), first], 0)
            return b.move_axis(self._shaped(packed.data, shape, (None, *sizes)), 0, axis)
        before, after = b.slice(first, 0, 0, axis), b.slice(first, 0, axis + 1, _END)
        if axis == 0:
            lengths = b.concat([self._ints(0), self.sizes_along(0)], 0)
            shape = b.concat([b.reduce("ReduceSum", lengths, [0], True), after], 0)
            return self._shaped(packed.data, shape, (None, *sizes[1:]))
        if self.emitter.has_quirk("varying_loop_shapes"):
            raise Unsupported("for this target, a list of unknown length joins only on axis 0")
        nothing = self._zeros(b.concat([before, self._ints(0), after], 0), packed.data)

        def append(iteration: Value, carried: list[Value]) -> list[Value]:
            longer = b.concat([carried[0], self.read(iteration)], axis)
            return [self.emitter.constant(np.array(True)), longer]

        return self.emitter.loop(b.squeeze(self.length(), [0]), None, [nothing], append)[0]

    def _single(self, item: Value) -> Packed:
        b = self.emitter.build
        flat = b.reshape(item, [-1])
        bounds = b.concat([self._ints(0), b.size(flat, 0)], 0)
        return Packed(flat, bounds, self.emitter.op("Shape", item), _type_of(item))

    def _joined(self, head: Packed, tail: Packed) -> Packed:
        b = self.emitter.build
        shifted = b.add(tail.bounds, b.size(head.data, 0))
        return Packed(
            b.concat([head.data, tail.data], 0),
            b.concat([b.slice(head.bounds, 0, 0, -1), shifted], 0),
            b.concat([head.shapes, tail.shapes], 0),
            merge_types(head.element, tail.element),
        )

    def _shaped(self, flat: Value, shape: Value, sizes: Sequence[int | None]) -> Value:
        """Reshape, for a shape that may hold zeros: Reshape reads those as "keep this size"."""
        emitter = self.emitter
        if sizes[1:].count(None) == 0 and 0 not in sizes:
            return emitter.build.reshape(flat, [size or -1 for size in sizes])
        shaped = emitter.branch(
            emitter.build.equal(emitter.op("Size", flat), 0),
            lambda: [self._zeros(shape, flat)],
            lambda: [emitter.op("Reshape", flat, shape)],
        )[0]
        if shaped.const_array is None:
            shaped.dims = emitter.symbols.fill(sizes)
        return shaped

    def _zeros(self, shape: Value, like: Value) -> Value:
        return self.emitter.op("ConstantOfShape", shape, value=np.zeros(1, like.dtype.numpy()))

    def _element_shape(self) -> tuple[int | None, ...]:
        return self.element.shape if self.element else (None,) * len(self.declared.shape)

    def _shape_at(self, packed: Packed, at: Value) -> Value:
        b, rank = self.emitter.build, len(self._element_shape())
        return b.gather(packed.shapes, b.add(b.mul(at, rank), self._ints(*range(rank))), 0)

    def _position(self, index: Value) -> Value:
        """As int64 of shape [1], counted from the front."""
        b = self.emitter.build
        at = b.reshape(b.cast(index, DataType.INT64), [1])
        if (at.const_array is not None and at.const_array[0] >= 0) or original(at) is original(
            self.length()
        ):
            return at
        return b.where(b.less(at, 0), b.add(at, self.length()), at)

    def _clamped(self, index: Value) -> Value:
        return self.emitter.build.clamp(self._position(index), 0, self.length())

    def _ints(self, *numbers: int) -> Value:
        return self.emitter.constant(np.array(numbers, np.int64))
