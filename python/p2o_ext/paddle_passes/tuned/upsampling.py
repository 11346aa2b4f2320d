"""Convolve a map before it is enlarged, where each pixel is there only once.

The convolution may also read a concatenation of enlarged maps and others. It then becomes the sum
of two, one for each kind.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from p2o_ext.builder.value import Array
from p2o_ext.paddle_passes.fusion.replacement import (
    Candidate,
    Replacement,
    dims,
    fuse,
    require,
    source_of,
)
from p2o_ext.paddle_passes.linear import Window
from p2o_ext.paddle_passes.rewriter import ProgramRewriter, array_of
from p2o_ext.paddle_passes.tuned.convolution import Convolution, as_convolution
from p2o_ext.program import Constant, Op, Var

#: A larger one would store many more weights.
_STRIDE = 2
#: With fewer, ConvTranspose spends on scattering its results what it saves in multiplications.
_FEWEST_CHANNELS = 64


@dataclass(frozen=True)
class _Part:
    """A run of the channels that the convolution reads."""

    x: Var
    channels: range
    #: What has repeated each pixel an even number of times along both axes, if anything has.
    upsampling: Op | None


def convolve_before_upsampling(rewriter: ProgramRewriter) -> None:
    def find(op: Op) -> Iterator[Candidate]:
        joining, parts = _parts(rewriter, require(op.operands[0]))
        upsamplings = [part.upsampling for part in parts if part.upsampling]
        if not (upsamplings and (layer := as_convolution(op)) and layer.strides == (1, 1)):
            return
        if layer.is_pointwise or rewriter.target.has_fast("ConvTranspose"):
            yield [op, *joining, *upsamplings], partial(_write, layer, parts)

    fuse(rewriter, find, "conv2d")


def _parts(rewriter: ProgramRewriter, x: Var) -> tuple[list[Op], list[_Part]]:
    """The ops that join them, and the parts. No parts, if their channels are not known."""
    concat = source_of(rewriter, x, "concat")
    listing = concat and source_of(rewriter, concat.operands[0], "builtin.combine")
    joining, maps = list[Op](), [x]
    if concat and listing:
        axis = array_of(concat.operands[1])
        if axis is not None and axis.item() in (1, -3):
            joining, maps = [concat, listing], list(filter(None, listing.operands))
    parts, start = [], 0
    for each in maps:
        count = dims(each)[1] if len(dims(each)) == 4 else None
        if not (count and isinstance(count, int)):
            return [], []
        parts.append(_Part(each, range(start, start + count), _upsampling(rewriter, each)))
        start += count
    return joining, parts


def _upsampling(rewriter: ProgramRewriter, x: Var) -> Op | None:
    op = source_of(rewriter, x, "nearest_interp")
    if not op or any(op.operands[1:]) or len(x.uses) > 1 or x.is_yielded:
        return None
    given = op.attributes
    is_plain = given["interp_method"] == "nearest" and not given["align_corners"]
    # With other factors, Paddle's rounding may repeat some pixels more often than others.
    is_even = len(given["scale"]) == 2 and set(given["scale"]) <= {2, 4, 8, 16, 32}
    return op if is_plain and is_even and given["data_format"] == "NCHW" else None


def _write(layer: Convolution, parts: Sequence[_Part], new: Replacement) -> Var:
    small = [part for part in parts if part.upsampling]
    large = [part for part in parts if not part.upsampling]
    require(parts[-1].channels.stop == layer.in_channels)
    first = _reading(layer, small, [_partly_upsampled(part, new) for part in small], new)
    if large:
        first = replace(first, bias=None)
    if layer.is_pointwise:
        require(layer.out_channels <= first.in_channels)
        result = _upsampled(require(small[0].upsampling), first.write(new), [_STRIDE] * 2, new)
    else:
        result = _transposed(first).write(new)
    if not large:
        return result
    rest = _reading(layer, large, [part.x for part in large], new)
    return new.op("add", rest.write(new), result)


def _upsampled(like: Op, x: Var, factors: list[float], new: Replacement) -> Var:
    return new.op(like.name, x, None, None, None, **like.attributes | {"scale": factors})


def _partly_upsampled(part: _Part, new: Replacement) -> Var:
    op = require(part.upsampling)
    x, factors = require(op.operands[0]), [factor / _STRIDE for factor in op.attributes["scale"]]
    return x if factors == [1, 1] else _upsampled(op, x, factors, new)


def _reading(
    layer: Convolution, parts: Sequence[_Part], maps: Sequence[Var], new: Replacement
) -> Convolution:
    """The layer's filter for these parts alone, on these maps in their place."""
    x = maps[0] if len(maps) == 1 else new.op("concat", new.op("builtin.combine", *maps), [1])
    channels = [channel for part in parts for channel in part.channels]
    shape = (layer.out_channels, len(channels), *layer.window.kernel)
    weight = Constant(layer.weight.dtype, shape, lambda: layer.weight.read().take(channels, 1))
    return replace(layer, x=x, weight=weight)


def _transposed(layer: Convolution) -> Convolution:
    """With the upsampling built in: the taps that would read copies of one pixel are added up."""
    window = layer.window
    height, width = window.kernel
    kernel = (height + _STRIDE - 1, width + _STRIDE - 1)
    before = (height - 1 - window.before[0], width - 1 - window.before[1])
    after = (height - 1 - window.after[0], width - 1 - window.after[1])
    require(min(*before, *after) >= 0 and min(height, width) >= 3)
    require(layer.in_channels >= _FEWEST_CHANNELS)
    shape = (layer.in_channels, layer.out_channels, *kernel)

    def compute() -> Array:
        flipped = layer.weight.read().swapaxes(0, 1)[:, :, ::-1, ::-1]
        total = np.zeros(shape, flipped.dtype)
        for row, column in np.ndindex(_STRIDE, _STRIDE):
            total[:, :, row : row + height, column : column + width] += flipped
        return total

    weight = Constant(layer.weight.dtype, shape, compute)
    cropped = Window(kernel, window.dilations, before, after)
    return Convolution(layer.x, weight, layer.bias, cropped, (_STRIDE, _STRIDE), is_transposed=True)
