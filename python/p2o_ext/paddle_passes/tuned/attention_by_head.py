"""Long attention, one head at a time: its scores then take less memory, and may stay in cache."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from p2o_ext.builder.sizes import Size
from p2o_ext.paddle_passes.fusion.attention import UNMASKED_ATTENTION
from p2o_ext.paddle_passes.fusion.matching import Match, Matcher
from p2o_ext.paddle_passes.fusion.replacement import (
    Candidate,
    Replacement,
    dims,
    fuse,
    require,
    source_of,
)
from p2o_ext.paddle_passes.rewriter import ProgramRewriter
from p2o_ext.program import Op, Var

#: Each head adds nodes.
_MOST_HEADS = 32


def attend_head_by_head(rewriter: ProgramRewriter) -> None:
    matcher, shortest = Matcher(rewriter), rewriter.target.tuning.shortest_split_attention

    def find(op: Op) -> Iterator[Candidate]:
        softmax = source_of(rewriter, op.operands[0], "softmax")
        scores = dims(softmax.results[0]) if softmax else ()
        if len(scores) == 4 and all(_is_long(length, shortest) for length in scores[2:]):
            for found in matcher.matches(UNMASKED_ATTENTION, op.results[0]):
                yield found.ops, partial(_write, found)

    if shortest:
        fuse(rewriter, find, "matmul")


def _is_long(length: Size, shortest: int) -> bool:
    """A product of unknown sizes counts the pixels of a map, as in Stable Diffusion."""
    return length >= shortest if isinstance(length, int) else length.count("?") > 1


def _write(found: Match, new: Replacement) -> Var:
    ops = {op.name: op for op in found.ops}
    query, key, value = (found.tensors[name] for name in "qkv")
    heads, scale = dims(ops["softmax"].results[0])[1], math.prod(found.numbers.values())
    count = require(heads if isinstance(heads, int) and 1 < heads <= _MOST_HEADS else None)
    require(all(len(dims(x)) == 4 and dims(x)[1] == count for x in (query, key, value)))
    require(ops["softmax"].attributes["axis"] in (-1, 3) and 1e-30 < scale < 1e30)
    if ops["matmul"].attributes["transpose_y"]:
        key = new.swap_axes(key, -1, -2)
    query = new.op("scale", query, new.floats(np.array(scale)), bias=0.0, bias_after_scale=True)
    parts = (new.op("split_with_num", x, [1], num=count) for x in (query, key, value))
    by_head = [[new.op("builtin.slice", x, index=i) for i in range(count)] for x in parts]
    results = [
        new.op("matmul", new.op("softmax", new.op("matmul", q, k), axis=-1), v)
        for q, k, v in zip(*by_head, strict=True)
    ]
    return new.op("concat", new.op("builtin.combine", *results), [1])
