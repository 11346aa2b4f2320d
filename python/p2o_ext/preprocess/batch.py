"""A batch of pictures on its way through the steps, and the few things that can be done to it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from p2o_ext._core import Builder, Unsupported
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.value import Value
from p2o_ext.errors import OptionError
from p2o_ext.preprocess.expr import Expr
from p2o_ext.preprocess.filters import Axis, Taps, fixed_point_taps, overshoots, resize_taps

_HEIGHT, _WIDTH = 2, 3


@dataclass(frozen=True)
class Batch:
    #: As [batch, 3, height, width]. It stays uint8 for as long as it is only moved.
    stored: Expr
    #: A detector's inputs, as [2]: the size after resizing, and that over the original one.
    im_shape: Expr
    scale_factor: Expr
    #: Whether the toolkit still holds uint8. We clip as it does, but mostly do not round.
    is_uint8: bool = True

    @classmethod
    def of(cls, emitter: Emitter, image: Value) -> Batch:
        build = emitter.build
        size = Expr(emitter, build.concat([build.size(image, 1), build.size(image, 2)], 0))
        # Accelerators, and runtimes that compute in 32 bits, can do little with uint8 but cast it.
        if emitter.target.tuning.in_one_piece or emitter.has_quirk("narrow_numbers"):
            image = build.cast(image, ir.DataType.FLOAT)
        ones = emitter.constant(np.ones(2, np.float32))
        return cls(size.of(build.move_axis(image, 3, 1)), size, size.of(ones))

    @property
    def pixels(self) -> Expr:
        return self.stored.as_float()

    @property
    def _build(self) -> Builder:
        return self.stored.emitter.build

    def _size_of(self, axis: int) -> Expr:
        return self.stored.of(self._build.size(self.stored.value, axis))

    @property
    def count(self) -> Expr:
        return self._size_of(0)

    @property
    def height(self) -> Expr:
        return self._size_of(_HEIGHT)

    @property
    def width(self) -> Expr:
        return self._size_of(_WIDTH)

    @property
    def size(self) -> Expr:
        return self.height.beside(self.width)

    def side(self, which: str) -> Expr:
        height, width = self.height, self.width
        return height.at_least(width) if which == "long" else height.at_most(width)

    def _holding(self, value: Value) -> Batch:
        return replace(self, stored=self.stored.of(value))

    def per_channel(self, numbers: Sequence[float]) -> Expr:
        return self.pixels.like(np.reshape(numbers, (3, 1, 1)))

    def swap_channels(self) -> Batch:
        order = self.count.like([2, 1, 0]).value
        return self._holding(self._build.gather(self.stored.value, order, 1))

    def resize(
        self,
        size: Expr | tuple[Expr | int, Expr | int],
        interpolation: str = "opencv_linear",
        scale: tuple[Expr, Expr] | None = None,
    ) -> Batch:
        """`scale` is (new, old), for where the ratio of the sizes is not the one to sample by."""
        height, width = (self.count.like(side).at_least(1) for side in size)
        rows, columns = (
            Axis(old, new, scale[1], scale[0]) if scale else Axis.of(old, new)
            for old, new in ((self.height, height), (self.width, width))
        )
        is_plain = interpolation == "opencv_linear" and not scale
        batch = self._by_resize_op(rows, columns) if is_plain else None
        batch = batch or self._by_taps(rows, columns, interpolation)
        factor = self.scale_factor * (rows.new / rows.old).beside(columns.new / columns.old)
        return replace(batch, im_shape=height.beside(width), scale_factor=factor)

    def resize_in_fixed_point(self, height: Expr, width: Expr) -> Batch:
        """OpenCV's linear filter with its rounding too, which is several times as slow."""
        if not self.is_uint8:
            return self.resize((height, width))
        left, right = (self.resample(_WIDTH, x).pixels for x in fixed_point_taps(self.width, width))
        lines = (left + right).shifted(4)
        high = lines.shifted(8)  # In two parts, so that each product is exact in float32.
        parts = [replace(self, stored=part) for part in (high, lines - high * 256)]
        total = lines.like(2)
        for taps in fixed_point_taps(self.height, height):
            of_high, of_low = (part.resample(_HEIGHT, taps).pixels for part in parts)
            total += (of_high + of_low.shifted(8)).shifted(8)
        pixels = total.shifted(2)
        factor = self.scale_factor * (height.beside(width) / self.size)
        return Batch(pixels, height.beside(width), factor)

    def _by_resize_op(self, rows: Axis, columns: Axis) -> Batch | None:
        """Twice as fast as taps, where the target has it."""
        emitter = self.stored.emitter
        if emitter.opset < 11 or not emitter.has_fast("Resize"):
            return None
        if rows.stays and columns.stays:
            return self
        sizes = [self.count, self.count.like(3), rows.new_size, columns.new_size]
        shape = self._build.concat([size.value for size in sizes], 0)
        unused = None if emitter.opset >= 13 else emitter.constant(np.zeros(0, np.float32))
        with suppress(Unsupported), emitter.atomically():
            # OpenCV 4 does not know that half_pixel is the default.
            how = {"mode": "linear", "coordinate_transformation_mode": "half_pixel"}
            pixels = emitter.op("Resize", self.pixels.value, unused, unused, shape, **how)
            return self._holding(pixels)
        return None

    def _by_taps(self, rows: Axis, columns: Axis, interpolation: str) -> Batch:
        if not (interpolation.startswith("pillow") and overshoots(interpolation)):
            batch = self._resized(_HEIGHT, rows, columns, interpolation)
            batch = batch._resized(_WIDTH, columns, rows, interpolation)
            return batch._clipped() if overshoots(interpolation) else batch
        # Pillow clips after each pass, so their order shows. This is the order of Pillow 13.
        rows_first = rows.old - rows.new > (2 * (columns.old - columns.new)).at_least(0)
        between = rows_first.choose(rows.new, rows.old)
        batch = self._resized(
            _HEIGHT, Axis.of(rows.old, between), columns, interpolation
        )._clipped()
        batch = batch._resized(_WIDTH, columns, rows, interpolation)._clipped()
        return batch._resized(
            _HEIGHT, Axis.of(between, rows.new), columns, interpolation
        )._clipped()

    def _resized(self, number: int, axis: Axis, other: Axis, interpolation: str) -> Batch:
        if axis.stays:
            return self
        return self.resample(number, resize_taps(axis, other, interpolation))

    def _clipped(self) -> Batch:
        if not self.is_uint8:
            return self
        return self._holding(self._build.clamp(self.pixels.value, 0, 255))

    def resample(self, axis: int, taps: Taps) -> Batch:
        """Runtimes gather whole rows much faster than single numbers, so the axis goes first."""
        emitter, build = self.stored.emitter, self._build
        count, height, width = self.count, self.height, self.width
        positions = taps.positions.at_least(0).at_most(self._size_of(axis) - 1).value
        weights, length = build.unsqueeze(taps.weights.value, [1]), build.size(positions, 0)

        def mixed(x: Value, *sizes: Expr) -> Value:
            rows = build.reshape(x, [size.value for size in sizes])
            return emitter.op("MatMul", weights, build.gather(rows, positions, 1))

        if axis == _HEIGHT:
            result = mixed(self.pixels.value, count * 3, height, width)
            return self._holding(build.reshape(result, [count.value, 3, length, width.value]))
        result = mixed(build.move_axis(self.pixels.value, 3, 1), count, width, height * 3)
        result = build.reshape(result, [count.value, length, 3, height.value])
        return self._holding(build.move_axis(result, 1, 3))

    def warp(self, rows: Taps, columns: Taps) -> Batch:
        return self.resample(_HEIGHT, rows).resample(_WIDTH, columns)

    def crop(self, corner: Expr, height: int, width: int) -> Batch:
        build, pixels = self._build, self.pixels.value
        for axis, start, length in zip((_HEIGHT, _WIDTH), corner, (height, width), strict=True):
            pixels = build.slice(pixels, axis, start.value, (start + length).value)
        return self._holding(pixels).checked(height, width)

    def pad(
        self,
        size: Expr | tuple[Expr | int, Expr | int],
        fill: Sequence[float],
        centred: bool = False,
    ) -> Batch:
        """Up to `size`. A larger picture stays as it is."""
        before: list[Value | int] = [0, 0]
        after: list[Value | int] = [0, 0]
        for old, new in zip((self.height, self.width), map(self.count.like, size), strict=True):
            missing = (new - old).at_least(0)
            before.append((missing // 2).value if centred else 0)
            after.append((missing - missing // 2 if centred else missing).value)
        return self.add_border(before, after, fill)

    def add_border(
        self, before: Sequence[Value | int], after: Sequence[Value | int], fill: Sequence[float]
    ) -> Batch:
        pad = self._build.pad
        if not any(fill):
            return self._holding(pad(self.stored.value, before, after, 0))
        if len(set(fill)) == 1:
            return self._holding(pad(self.pixels.value, before, after, fill[0]))
        colour = self.per_channel(fill)
        padded = self.pixels.of(pad((self.pixels - colour).value, before, after, 0))
        return replace(self, stored=padded + colour)

    def checked(self, height: int, width: int) -> Batch:
        """Where the toolkit would stop at a picture of another size, the Reshape fails."""
        for found, wanted in ((self.height.known, height), (self.width.known, width)):
            if found not in (None, wanted):
                raise OptionError(
                    f"The pre-processing crops or pads to a side of {wanted} pixels, and cannot "
                    f"make that of {found}. Resize the picture in an earlier step."
                )
        sizes: list[Value | int] = [self.count.value, 3, height, width]
        return self._holding(self._build.reshape(self.pixels.value, sizes))
