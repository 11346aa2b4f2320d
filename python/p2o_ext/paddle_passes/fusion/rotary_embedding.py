"""Rotary embedding that is written by hand: x * cos + concat(-back, front) * sin."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from p2o_ext.builder.sizes import fixed
from p2o_ext.paddle_passes.fusion.layouts import PICKS, moves_into, picked
from p2o_ext.paddle_passes.fusion.matching import Match, Matcher, Tensor, call
from p2o_ext.paddle_passes.fusion.replacement import (
    Candidate,
    Replacement,
    dims,
    fuse,
    integers,
    require,
)
from p2o_ext.paddle_passes.op_types import RESHAPES
from p2o_ext.paddle_passes.rewriter import (
    ProgramRewriter,
    constant_of,
)
from p2o_ext.program import Op, Var

x, cos, sin, front, back, axis = map(Tensor, "x cos sin front back axis".split())
ROTATION = x * cos + call("concat", call("builtin.combine", -1 * back, front), axis) * sin

#: With the last axis's size unchanged, each row of their result comes from one row of their input.
_BY_ROW = RESHAPES | {"assign", "cast", "cos", "expand", "scale", "sin", "tile"}


def fuse_rotary_embedding(rewriter: ProgramRewriter) -> None:
    # With fp16 the op would stay in float32, where its steps need not.
    if rewriter.target.has_fast("RotaryEmbedding") and not rewriter.options.fp16:
        fuse(rewriter, partial(_find, rewriter, Matcher(rewriter)))


def _find(rewriter: ProgramRewriter, matcher: Matcher, last: Op) -> Iterator[Candidate]:
    for found in matcher.matches(ROTATION, last.results[0]):
        whole = found.tensors["x"]

        def is_pick(op: Op, whole: Var = whole) -> bool:
            return op.name in PICKS and whole not in op.results and op in rewriter.inferred_ops

        halves = [moves_into(found.tensors[name], is_pick) for name in ("front", "back")]
        if all(ops and values[0] is whole for ops, values in halves):
            steps = [*found.ops, *(op for ops, _ in halves for op in ops)]
            yield steps, partial(_write, rewriter, found, halves)


def _write(
    rewriter: ProgramRewriter,
    found: Match,
    halves: list[tuple[list[Op], list[Var]]],
    new: Replacement,
) -> Var:
    shape = dims(found.tensors["x"])
    require(len(shape) == 4 and 0 not in shape)
    width = shape[3] if isinstance(shape[3], int) else 1
    require(width % 2 == 0 and integers(found.tensors["axis"]) in ([-1], [3]))
    for number, (ops, values) in enumerate(halves):
        along, start, size = picked(ops[0], ops[1:], values[1:])
        is_slice = ops[0].name == "slice"
        require(len(ops) == 2 - is_slice and is_slice == (halves[0][0][0].name == "slice"))
        require(is_slice or ops[0] is halves[0][0][0])
        require((along % 4, size) == (3, width // 2) and len(dims(values[-1])) == 4)
        require(start == (number * width // 2 if is_slice else number))
    waves = [found.tensors[name] for name in ("cos", "sin")]
    require(all(_has_equal_halves(rewriter, wave, width) for wave in waves))
    return new.op("fused.rotate_halves", found.tensors["x"], *waves)


def _has_equal_halves(rewriter: ProgramRewriter, wave: Var | None, width: int) -> bool:
    """ONNX's op turns both elements of a pair by one angle, which the formula need not."""
    while wave and dims(wave)[-1:] == (width,):
        if constant := constant_of(wave):
            table = constant.read()
            return np.array_equal(table[..., : width // 2], table[..., width // 2 :])
        op = require(wave.producer)
        require(op in rewriter.inferred_ops)
        if op.name == "concat":
            first, *others = require(require(op.operands[0]).producer).operands
            return others == [first] and dims(first)[-1] == width // 2
        wave = _source_of_rows(op)
    return False


def _source_of_rows(op: Op) -> Var | None:
    """The operand that each row of the result comes from, if their lengths agree."""
    source, other, *_ = *op.operands, None, None
    if op.name == "embedding":
        return other
    rank = len(dims(source))
    if op.name in ("gather", "index_select"):
        axes = [op.attributes["axis"]] if "axis" in op.attributes else integers(op.operands[2])
    elif op.name == "gather_nd":
        axes = list(range(require(fixed(dims(other)[-1:]))[0]))
    elif op.name == "slice":
        axes = op.attributes["axes"]
    elif op.name == "transpose":
        axes = op.attributes["perm"][:-1]
    elif op.name in _BY_ROW or (op.name == "multiply" and dims(other) in ((), (1,))):
        axes = []
    else:
        return None
    return None if rank - 1 in (axis % rank for axis in axes) else source
