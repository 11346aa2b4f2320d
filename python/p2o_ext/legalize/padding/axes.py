"""What the padder's rules are written in: axes that may be padded, and masks of their padding."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from onnx_ir import DataType

from p2o_ext import limits
from p2o_ext._core import Unsupported
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.sizes import fixed
from p2o_ext.builder.value import Padded, Value
from p2o_ext.legalize.padding.intervals import Intervals


@dataclass(frozen=True)
class Axis:
    """Both are int64 [1]. `size` follows from the shapes of the inputs."""

    size: Value
    #: How many entries are real, if not all are.
    count: Value | None = None

    @property
    def length(self) -> Value:
        return self.count or self.size


def number(size: Value) -> int | None:
    return None if size.const_array is None else int(size.const_array.item())


def data(value: Value) -> Value:
    return value.padded.data if value.padded else value


def counts(value: Value) -> dict[int, Value]:
    return dict(value.padded.counts) if value.padded else {}


def _are_same(first: Value, second: Value) -> bool:
    if first.const_array is not None:
        return number(first) == number(second)
    return first is second or (first.sizes == second.sizes and bool(first.sizes and first.sizes[0]))


class Padding:
    """The padded values of one graph."""

    def __init__(self, emitter: Emitter) -> None:
        self.g, self.b = emitter, emitter.build
        #: The symbol of each count -> its bound.
        self._bounds: dict[str, Value] = {}

    def varies(self, value: Value) -> bool:
        """A size that was read from a padded value's shape may still be of an ordinary axis."""
        if value.const_array is not None or not value.varies:
            return False
        if not value.sizes or None in value.sizes:
            return True
        return any(
            size in self._bounds or not self._bounds.keys().isdisjoint(size.split("*"))
            for size in value.sizes
            if isinstance(size, str)
        )

    def interval(self, value: Value) -> tuple[float, float]:
        low, high = Intervals(self._bounds).of(value).overall()
        return low.item(), high.item()

    def size(self, value: Value | int) -> Value:
        """As int64 [1]."""
        if isinstance(value, int):
            return self.g.constant(np.array([value], np.int64))
        return self.b.reshape(self.b.cast(value, DataType.INT64), [1])

    def elements(self, sizes: Value) -> list[Value]:
        shape = fixed(sizes.dims)
        if shape is None:
            raise Unsupported("the rank of its result is known only at run time")
        return [self.b.gather(sizes, self.size(i), 0) for i in range(math.prod(shape))]

    def axis_of_length(self, length: Value) -> Axis:
        length = self.size(length)
        if not self.varies(length):
            return Axis(length)
        if math.isfinite(most := self.interval(length)[1]):
            return Axis(self.size(max(int(most), 0)), length)
        bound = self._bounds.get(str(length.sizes[0])) if length.sizes else None
        if bound is not None and self.g.is_in_reach(bound):
            return Axis(bound, length)
        if not self.g.target.open_sizes:
            raise Unsupported(
                "with static_shapes, the size of its result needs a bound, and it has none: it "
                "follows from the numbers in an input, or from sizes that input_shapes leaves open"
            )
        return Axis(self._as_open_size(length))

    def _as_open_size(self, length: Value) -> Value:
        """Through a kernel, after which the runtime takes it for a size to wait for."""
        self.g.warn(
            "the size of its result has no bound, so it is not padded, and the runtime waits for "
            "the GPU to learn it, which costs time"
        )
        as_float = self.b.cast(length, DataType.FLOAT)
        passed, _ = self.g.ops("TopK", [as_float, self.size(1)], {"axis": 0}, 2)
        size = self.b.cast(passed, DataType.INT64)
        size.varies = False
        return size

    def axes(self, value: Value) -> list[Axis]:
        padded = counts(value)
        return [Axis(self.b.size(data(value), i), padded.get(i)) for i in range(value.rank)]

    def check_size(self, axes: Sequence[Axis]) -> None:
        total = math.prod(number(axis.size) or 1 for axis in axes)
        if total > limits.PADDED_ELEMENTS:
            raise Unsupported(
                f"with static_shapes, its result would be padded to {total:,} elements, and the "
                f"limit is {limits.PADDED_ELEMENTS:,}"
            )

    def wrap(self, tensor: Value, lengths: Mapping[int, Value | None]) -> Value:
        """The value that is the leading entries of `tensor` on each of these axes."""
        padded = {}
        for axis, count in lengths.items():
            if count is not None and not self.varies(count):
                tensor = self.b.slice(tensor, axis, 0, count)
            elif count is not None and tensor.dims and tensor.dims[axis] != 0:
                padded[axis] = count
        if not padded:
            return tensor
        self.check_size(self.axes(tensor))
        dims = list(tensor.dims or ())
        for axis, count in padded.items():
            dims[axis] = self._symbol(count, self.b.size(tensor, axis))
        value = Value(tensor.dtype, tuple(dims))
        value.padded = Padded(tensor, padded)
        return value

    def on_axes(self, tensor: Value, axes: Sequence[Axis]) -> Value:
        return self.wrap(tensor, dict(enumerate(axis.count for axis in axes)))

    def _symbol(self, count: Value, bound: Value) -> str:
        symbol = count.sizes[0] if count.sizes else None
        if not isinstance(symbol, str):
            symbol = self.g.symbols.new()
            count.sizes = (symbol,)
        self._bounds.setdefault(symbol, bound)
        return symbol

    def places(self, size: Value) -> Value:
        """0, 1 ... as int64."""
        return self.b.iota(size, DataType.INT64)

    def is_real(self, value: Value, on: Sequence[int] | None = None) -> Value | None:
        """False in the padding of the axes `on`, or of all. None if those have no padding."""
        masks = [
            self.b.unsqueeze(
                self.b.less(self.places(self.b.size(data(value), axis)), count),
                range(1, value.rank - axis),
            )
            for axis, count in counts(value).items()
            if on is None or axis in on
        ]
        return reduce(lambda a, b: self.g.op("And", a, b), masks) if masks else None

    def masked(self, value: Value, fill: float, on: Sequence[int] | None = None) -> Value:
        """Its tensor, with `fill` in the padding."""
        if (real := self.is_real(value, on)) is None:
            return data(value)
        filler = self.g.constant(np.array(fill).astype(value.dtype.numpy()))
        return self.b.where(real, data(value), filler)

    def joint(self, axes: Sequence[Axis]) -> Axis:
        """The axis to which these broadcast."""
        long = [axis for axis in axes if axis.count or number(axis.size) != 1] or [axes[0]]
        whole = [axis for axis in long if axis.count is None]
        if len(whole) == len(long) or any(axis.size.const_array is not None for axis in whole):
            return next((axis for axis in whole if axis.size.const_array is not None), whole[0])
        joint = long[0]
        for axis in long[1:]:
            if _are_same(axis.length, joint.length):
                joint = Axis(self._extreme(joint.size, axis.size, "Min"), joint.count)
            else:
                count = self.b.where(self.b.equal(joint.length, 1), axis.length, joint.length)
                joint = Axis(self._extreme(joint.size, axis.size, "Max"), count)
        return joint

    def _extreme(self, first: Value, second: Value, which: str) -> Value:
        if _are_same(first, second):
            return first
        return (self.b.minimum if which == "Min" else self.b.maximum)(first, second)

    def fitted(self, tensor: Value, position: int, own: Axis, joint: Axis) -> Value:
        """`tensor`, ready to broadcast to `joint` on one axis. A count of 1 broadcasts too."""
        if own.count is None and (joint.count is None or number(own.size) == 1):
            return tensor
        if _are_same(own.length, joint.length):
            return self.resized(tensor, position, joint.size)
        last = self.b.maximum(self.b.sub(own.length, 1), 0)
        return self.b.gather(tensor, self.b.minimum(self.places(joint.size), last), position)

    def resized(self, tensor: Value, axis: int, size: Value) -> Value:
        """Cut or padded at the end of an axis."""
        have = self.b.size(tensor, axis)
        if _are_same(have, size):
            return tensor
        after: list[Value | int] = [0] * tensor.rank
        after[axis] = self.b.maximum(self.b.sub(size, have), 0)
        longer = self.b.pad(tensor, [0] * tensor.rank, after, 0)
        return (
            longer
            if _are_same(self.b.size(longer, axis), size)
            else self.b.slice(longer, axis, 0, size)
        )

    def broadcast(
        self, values: Sequence[Value], apart: Sequence[int] = (), also: Sequence[Axis] = ()
    ) -> tuple[list[Value], dict[int, Axis]]:
        """Tensors that broadcast as the values do, and the joint axes, counted from the back.

        The axes `apart` are left alone. `also` is one more shape to broadcast against.
        """
        tensors = list(map(data, values))
        shapes = [*map(self.axes, values), also]
        joint = {}
        for back in range(-max(map(len, shapes)), 0):
            if back in apart:
                continue
            joint[back] = self.joint([shape[back] for shape in shapes if len(shape) >= -back])
            for i, shape in enumerate(shapes[:-1]):
                if len(shape) >= -back:
                    tensors[i] = self.fitted(
                        tensors[i], len(shape) + back, shape[back], joint[back]
                    )
        if any(axis.count for axis in joint.values()):
            self.check_size(list(joint.values()))
        return tensors, joint

    def on_back_axes(self, tensor: Value, axes: Mapping[int, Axis]) -> Value:
        return self.wrap(tensor, {tensor.rank + back: axis.count for back, axis in axes.items()})
