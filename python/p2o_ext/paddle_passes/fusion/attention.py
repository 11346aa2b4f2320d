"""Attention that is written by hand, as Paddle's own layers write it on a CPU build."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

from onnx_ir import DataType

from p2o_ext.paddle_passes.fusion.matching import Match, Matcher, Number, Tensor, call
from p2o_ext.paddle_passes.fusion.replacement import (
    Candidate,
    Replacement,
    dims,
    fuse,
    require,
)
from p2o_ext.paddle_passes.rewriter import (
    ProgramRewriter,
    tensor_type,
)
from p2o_ext.program import Op, Var

q, k, v, mask = map(Tensor, ("q", "k", "v", "mask"))
matmul = partial(call, "matmul", transpose_x=False)

_SCORES = Number("scale") * matmul(Number("q scale") * q, Number("k scale") * k)
_CAUSAL = call("triu", call("full_like", Tensor("like"), Tensor("fill", is_constant=True)))
ATTENTION = [
    matmul(call("softmax", logits), v, transpose_y=False)
    for logits in (_SCORES + _CAUSAL, _SCORES + mask, _SCORES)
]
UNMASKED_ATTENTION = ATTENTION[-1]


def fuse_attention(rewriter: ProgramRewriter) -> None:
    """Without ONNX's op, only a mask that is made for each head is worth rewriting."""
    if rewriter.options.fp16:  # The op would stay in float32, where its steps need not.
        return
    matcher = Matcher(rewriter)
    patterns = ATTENTION if rewriter.target.has_fast("Attention") else ATTENTION[:1]

    def find(last: Op) -> Iterator[Candidate]:
        for pattern in patterns:
            for found in matcher.matches(pattern, last.results[0]):
                yield found.ops, partial(_write, found)

    fuse(rewriter, find)


def _write(found: Match, new: Replacement) -> Var:
    ops = {op.name: op for op in found.ops}
    query, key, value = operands = [found.tensors[name] for name in "qkv"]
    rank, scale = len(dims(query)), math.prod(found.numbers.values())
    require(rank in (3, 4) and len(dims(key)) == len(dims(value)) == rank and 1e-30 < scale < 1e30)
    require(ops["softmax"].attributes["axis"] in (-1, rank - 1))
    for axis in range(rank - 2):  # A product would broadcast.
        sizes = {dims(x)[axis] for x in operands}
        require(len(sizes) == 1 or all(isinstance(size, str) for size in sizes))

    if not ops["matmul"].attributes["transpose_y"]:
        key = operands[1] = new.swap_axes(key, -1, -2)
    added = _mask(found, new, query, key)
    require(all(require(tensor_type(x)).dtype == DataType.FLOAT for x in (*operands, added) if x))
    require(not added or len(dims(added)) <= rank)
    by_head = [new.op("unsqueeze", x, [0]) if rank == 3 else x for x in operands]
    result = new.op(
        "memory_efficient_attention",
        *(new.swap_axes(x, 1, 2) for x in by_head),
        added,
        causal=False,
        dropout_p=0.0,
        is_test=True,
        scale=scale,
    )
    result = new.swap_axes(result, 1, 2)
    return new.op("squeeze", result, [0]) if rank == 3 else result


def _mask(found: Match, new: Replacement, query: Var, key: Var) -> Var | None:
    if "like" not in found.tensors:
        return found.tensors.get("mask")
    require(dims(found.tensors["like"]) == (*dims(query)[:-1], dims(key)[-2]))
    sizes = [new.size(query, -2), new.size(key, -2)]
    square = new.op("full_with_tensor", found.tensors["fill"], sizes, dtype="float32")
    [triangle] = (op for op in found.ops if op.name == "triu")
    return new.op("triu", square, **triangle.attributes)
