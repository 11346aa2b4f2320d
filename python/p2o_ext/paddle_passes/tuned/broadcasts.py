"""Elementwise arithmetic of a large tensor with a small one."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from itertools import permutations

import numpy as np
from onnx_ir import DataType

from p2o_ext.builder.sizes import Dims
from p2o_ext.paddle_passes.fusion.replacement import Candidate, Replacement, fuse, source_of
from p2o_ext.paddle_passes.rewriter import ProgramRewriter, tensor_type
from p2o_ext.program import Op, Var

_ARITHMETIC = ("add", "subtract", "multiply", "divide")
#: onnxruntime calls its kernel once for each run of elements along which nothing is broadcast.
_LONGEST_SLOW_RUN, _SHORTEST_FAST_RUN = 4, 16
#: A tiled operand is at least this many times smaller than the result.
_LEAST_RATIO = 4
#: A result with fewer elements along its known axes may be too small to be worth a node.
_FEWEST_ELEMENTS = 128


def factor_out_gated_input(rewriter: ProgramRewriter) -> None:
    """x + x * gate is x * (gate + 1), which goes over the map once. Squeeze-excite has this."""

    def find(op: Op) -> Iterator[Candidate]:
        for x, gated in permutations(op.operands, 2):
            product = source_of(rewriter, gated, "multiply")
            for same, gate in permutations(product.operands, 2) if product else ():
                if product and x and gate and same is x and _is_smaller(gate, x):
                    yield [op, product], partial(_write_gated, x, gate)

    fuse(rewriter, find, "add")


def _is_smaller(gate: Var, x: Var) -> bool:
    ours, theirs = _float_dims(gate), _float_dims(x)
    return len(ours) == len(theirs) and ours.count(1) > theirs.count(1)


def _write_gated(x: Var, gate: Var, new: Replacement) -> Var:
    return new.op("multiply", x, new.op("add", gate, new.floats(np.ones(1))))


def lengthen_broadcasts(rewriter: ProgramRewriter) -> None:
    """Tile an operand such as [n, 1, 4, 1, 2] a little, so that its runs are no longer pairs."""

    def find(op: Op) -> Iterator[Candidate]:
        if len(op.operands) != 2:
            return
        whole, shapes = _float_dims(op.results[0]), list(map(_float_dims, op.operands))
        for position in (0, 1):
            if repeats := _repeats(shapes[position], shapes[1 - position], whole):
                yield [op], partial(_write_tiled, op, position, repeats)

    if rewriter.target.has_fast("Tile"):
        fuse(rewriter, find, *_ARITHMETIC)


def _repeats(small: Dims, large: Dims, whole: Dims) -> list[int] | None:
    """How often to repeat `small` along each axis, if that pays."""
    known = [size for size in whole if isinstance(size, int)]
    if not len(small) == len(large) == len(whole) or math.prod(known) < _FEWEST_ELEMENTS:
        return None
    repeats, run, axis = [1] * len(whole), 1, len(whole)
    while run < _SHORTEST_FAST_RUN and axis:
        axis -= 1
        size = large[axis]
        if not isinstance(size, int) or size != whole[axis] or small[axis] not in (1, size):
            return None
        if small[axis] != size:
            if max(repeats) == 1 and not 1 < run <= _LONGEST_SLOW_RUN:
                return None
            repeats[axis] = size
        run *= size
    outer = zip(small[:axis], large[:axis], strict=True)
    ratio = math.prod(size for own, size in outer if own == 1 and isinstance(size, int))
    return repeats if max(repeats, default=1) > 1 and ratio >= _LEAST_RATIO else None


def _write_tiled(op: Op, position: int, repeats: list[int], new: Replacement) -> Var:
    operands = list(op.operands)
    operands[position] = new.op("tile", operands[position], repeats)
    return new.op(op.name, *operands, **op.attributes)


def _float_dims(var: Var | None) -> Dims:
    found = tensor_type(var)
    return found.dims if found and found.dtype == DataType.FLOAT else ()
