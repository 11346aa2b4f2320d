"""A grid_sample whose x depends only on the column, and whose y only on the row.

Mask R-CNN pastes its masks so. That is a product with one matrix for each axis, and needs no grid.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
from onnx_ir import DataType

from p2o_ext.paddle_passes.fusion.replacement import (
    Candidate,
    Extent,
    Replacement,
    dims,
    fuse,
    require,
    source_of,
)
from p2o_ext.paddle_passes.rewriter import ProgramRewriter, tensor_type
from p2o_ext.program import Op, Var

#: For each result, a product reads a whole row of the map, where sampling reads two pixels.
_LONGEST_SIDE = 64


def sample_axis_by_axis(rewriter: ProgramRewriter) -> None:
    def find(op: Op) -> Iterator[Candidate]:
        stack = source_of(rewriter, op.operands[1], "stack")
        if not (stack and stack.attributes["axis"] in (3, -1)):
            return
        listing = source_of(rewriter, stack.operands[0], "builtin.combine")
        if not (listing and len(listing.operands) == 2):
            return
        xs, ys = (source_of(rewriter, var, "expand") for var in listing.operands)
        if xs and ys:
            yield [op, stack, listing, xs, ys], partial(_write, op, xs, ys)

    fuse(rewriter, find, "grid_sample")


def _write(op: Op, xs: Op, ys: Op, new: Replacement) -> Var:
    given, image = op.attributes, require(op.operands[0])
    require((given["mode"], given["padding_mode"]) == ("bilinear", "zeros"))
    require(not given["align_corners"] and len(dims(image)) == 4)
    require(require(tensor_type(image)).dtype == DataType.FLOAT)
    _, channels, *sides = dims(image)
    # With one channel, making the grid costs as much as a product with a long side.
    require(
        all(side <= _LONGEST_SIDE if isinstance(side, int) else channels == 1 for side in sides)
    )
    rows = _shares(ys, 1, new.size(image, 2), new)
    columns = _shares(xs, 2, new.size(image, 3), new)
    return new.op("matmul", new.op("matmul", rows, image), columns)


def _shares(expand: Op, axis: int, side: Extent, new: Replacement) -> Var:
    """Each pixel's weight in each point: [n, 1, points, pixels] for axis 1, or else transposed."""
    points, other = require(expand.operands[0]), 3 - axis
    own, whole = dims(points), dims(expand.results[0])
    require(len(own) == len(whole) == 3 and own[other] == 1 and own[axis] == whole[axis])
    half, count = new.floats(np.array([0.5])), new.tensor(side)
    # Places are in pixels from the middle of the map.
    edge = new.op("multiply", new.op("cast", count, dtype="float32"), half)
    pixels = new.op("cast", new.op("arange", [0], count, [1], dtype="int64"), dtype="float32")
    centres = new.op("add", pixels, new.op("subtract", half, edge))
    if axis == 2:
        centres = new.op("unsqueeze", centres, [1])
    distances = new.op("abs", new.op("subtract", new.op("multiply", points, edge), centres))
    shares = new.op("hardsigmoid", distances, slope=-1.0, offset=1.0)
    return new.op("unsqueeze", shares, [1])
