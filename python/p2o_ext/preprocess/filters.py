"""Which pixels of a line each new pixel mixes, and in what parts, as OpenCV and Pillow choose them.

ONNX's Resize serves only the linear filter, from opset 11: it has no antialiasing below opset 18,
no way to round the size apart from the scale, and a cubic filter that many runtimes lack.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from p2o_ext.preprocess.expr import Expr
from p2o_ext.preprocess.ratio import Ratio


class Taps(NamedTuple):
    #: Both are [new pixels, taps]. A position may lie outside the line.
    positions: Expr
    weights: Expr


class Axis(NamedTuple):
    old_size: Expr
    new_size: Expr
    #: So many old pixels make so many new ones. These are the sizes, unless they were rounded.
    old: Expr
    new: Expr

    @classmethod
    def of(cls, old_size: Expr, new_size: Expr) -> Axis:
        return cls(old_size, new_size, old_size, new_size)

    @property
    def stays(self) -> bool:
        return self.old.known is not None and self.old.known == self.new.known


def _triangle(distance: Expr) -> Expr:
    return (1 - distance).at_least(0)


def _cubic(a: float) -> Callable[[Expr], Expr]:
    def weight(x: Expr) -> Expr:
        near, far = x.at_most(1), x.at_least(1).at_most(2)  # Each piece is 0 at these bounds.
        inner = ((a + 2) * near - (a + 3)) * near * near + 1
        return inner + a * (far - 1) * (far - 2) * (far - 2)

    return weight


def _lanczos(lobes: int) -> Callable[[Expr], Expr]:
    def weight(distance: Expr) -> Expr:
        angle = distance.at_least(1e-4).at_most(lobes) * math.pi
        return angle.apply("Sin") / angle * ((angle / lobes).apply("Sin") / angle) * lobes

    return weight


#: The weight at a distance, and the distance at which it ends.
_KERNELS = {
    "opencv_linear": (_triangle, 1),
    "opencv_cubic": (_cubic(-0.75), 2),
    "opencv_lanczos": (_lanczos(4), 4),
    "pillow_linear": (_triangle, 1),
    "pillow_cubic": (_cubic(-0.5), 2),
    "pillow_lanczos": (_lanczos(3), 3),
}


def overshoots(interpolation: str) -> bool:
    return interpolation.endswith(("cubic", "lanczos"))


def resize_taps(axis: Axis, other: Axis, interpolation: str) -> Taps:
    if interpolation == "opencv_nearest":
        first = _first_covered(axis)
        return Taps(first, (first * 0 + 1).as_float())
    if interpolation == "opencv_area":
        return _area_taps(axis, other)
    kernel, support = _KERNELS[interpolation]
    unit = 2 * axis.new
    # The centre of each new pixel, plus 1 to keep it positive.
    centre = (2 * axis.new_size.arange().column() + 1) * axis.old + axis.new
    # Pillow widens the kernel when it shrinks, and leaves out what lies past the edge.
    is_pillow = interpolation.startswith("pillow")
    span = axis.old.at_least(axis.new)
    reach = (support * span).ceil_div(axis.new) if is_pillow else unit.like(support)
    offsets = (2 * reach).arange() - reach
    positions = centre // unit + offsets
    distances = ((offsets + 1).as_float() - centre % unit / unit).apply("Abs")
    if is_pillow:
        weights = kernel(distances * (axis.new / span))
        return _normalized(without_outside(Taps(positions, weights), axis.old_size))
    taps = Taps(positions, kernel(distances))
    return _normalized(taps) if interpolation == "opencv_lanczos" else taps


def fixed_point_taps(old: Expr, new: Expr) -> tuple[Taps, Taps]:
    """The two pixels of OpenCV's linear filter for uint8, with whole weights that make 2048."""
    centre = (2 * new.arange().column() + 1) * old + new
    position = (centre // (2 * new) - 1).as_float() + centre % (2 * new) / (2 * new)
    first = position.apply("Floor")
    weight = first.of(first.emitter.build.round(((position - first) * 2048).value))
    return Taps(first.as_int(), 2048 - weight), Taps(first.as_int() + 1, weight)


def without_outside(taps: Taps, size: Expr) -> Taps:
    inside = (taps.positions > -1).as_float() * (taps.positions < size).as_float()
    return Taps(taps.positions, taps.weights * inside)


def _normalized(taps: Taps) -> Taps:
    return Taps(taps.positions, taps.weights / taps.weights.row_sums(keep_axis=True))


def _first_covered(axis: Axis) -> Expr:
    scale = Ratio.of(axis.new, axis.old).inverse()
    return scale.times(axis.new_size.arange(), "down").column()


def _area_taps(axis: Axis, other: Axis) -> Taps:
    """The mean of what a new pixel covers. If either axis grows, OpenCV mixes only two pixels."""
    first, offsets = _first_covered(axis), (axis.old.ceil_div(axis.new) + 1).arange()
    positions = first + offsets
    start = axis.new_size.arange().column() * axis.old
    end = start + axis.old
    covered = ((positions + 1) * axis.new).at_most(end) - (positions * axis.new).at_least(start)
    mean = _normalized(without_outside(Taps(positions, covered.at_least(0) / 1), axis.old_size))
    second_part = (end - (first + 1) * axis.new).at_least(0) % axis.old / axis.old
    two = _triangle((offsets.as_float() - second_part).apply("Abs"))
    grows = (axis.new - axis.old).at_least(other.new - other.old) > 0
    return Taps(positions, grows.choose(two, mean.weights))


def warp_taps(whole: Expr, part: Expr, size: Expr) -> Taps:
    """For the positions `whole + part`, in half pixels. Outside the picture it is black.

    OpenCV 4.10's warpAffine, which PaddleX pins, rounds them to 1/1024 of a pixel and then to 1/32.
    """
    fine = (part * 512 + 0.5).apply("Floor")
    position = (whole.as_float() / 2 + ((fine + 16) / 32).apply("Floor") / 32).column()
    pixels = position.apply("Floor") + position.like([0, 1])
    weights = _triangle((pixels - position).apply("Abs"))
    return without_outside(Taps(pixels.as_int(), weights), size)
