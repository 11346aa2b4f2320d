"""Attention that is written by hand, as Paddle's own layers write it on a CPU build."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from onnx_ir import DataType

from p2o_ext.paddle_passes.fusion.matching import Match, Matcher, Number, Tensor, call
from p2o_ext.paddle_passes.fusion.shortcuts import Finding
from p2o_ext.program import Op

if TYPE_CHECKING:
    from p2o_ext.builder.value import Value
    from p2o_ext.lower.site import Site

q, k, v, mask = map(Tensor, ("q", "k", "v", "mask"))
matmul = partial(call, "matmul", transpose_x=False)

_SCORES = Number("scale") * matmul(Number("q scale") * q, Number("k scale") * k)
_CAUSAL = call("triu", call("full_like", Tensor("like"), Tensor("fill", is_constant=True)))
ATTENTION = [
    matmul(call("softmax", logits), v, transpose_y=False)
    for logits in (_SCORES + _CAUSAL, _SCORES + mask, _SCORES)
]


def find_attention(matcher: Matcher, has_op: bool, last: Op) -> Iterator[Finding]:
    """Without ONNX's op, only a mask that is made for each head is worth rewriting."""
    for pattern in ATTENTION if has_op else ATTENTION[:1]:
        for found in matcher.matches(pattern, last.results[0]):
            operands = [var for key, var in found.tensors.items() if key != "like"]
            yield Finding("attention", found.ops, operands, partial(_lower, found))


def _lower(found: Match, site: Site) -> Value:
    build, ops = site.emitter.build, {op.name: op for op in found.ops}
    query, key, value = (site.value(found.tensors[name]) for name in "qkv")
    rank, scale = query.rank, math.prod(found.numbers.values())
    site.require(rank in (3, 4) and key.rank == value.rank == rank and 1e-30 < scale < 1e30)
    site.require(query.dtype == key.dtype == value.dtype == DataType.FLOAT)
    site.require(ops["softmax"].attributes["axis"] in (-1, rank - 1))
    for axis in range(rank - 2):  # A product would broadcast.
        sizes = {site.dims(found.tensors[name])[axis] for name in "qkv"}
        site.require(len(sizes) == 1 or all(isinstance(size, str) for size in sizes))
    if not ops["matmul"].attributes["transpose_y"]:
        key = build.move_axis(key, -1, -2)
    added = _mask(found, site, query, key)
    site.require(not added or (added.dtype == DataType.FLOAT and added.rank <= rank))

    operands = [build.unsqueeze(x, [0]) if rank == 3 else x for x in (query, key, value)]
    result = site.op(
        "memory_efficient_attention",
        *(build.move_axis(x, 1, 2) for x in operands),
        added,
        **{"causal": False, "dropout_p": 0.0, "is_test": True, "scale": scale},
    )
    result = build.move_axis(result, 2, 1)
    return build.squeeze(result, [0]) if rank == 3 else result


def _mask(found: Match, site: Site, query: Value, key: Value) -> Value | None:
    if "like" not in found.tensors:
        return site.value(found.tensors["mask"]) if "mask" in found.tensors else None
    build, fill = site.emitter.build, site.value(found.tensors["fill"]).elements() or []
    site.require(len(fill) == 1 and bool(query.dims and key.dims))
    site.require(
        site.dims(found.tensors["like"]) == (*(query.dims or ())[:-1], (key.dims or ())[-2])
    )
    square = build.full([build.size(query, -2), build.size(key, -2)], DataType.FLOAT, fill[0])
    [triangle] = (op for op in found.ops if op.name == "triu")
    return site.op("triu", square, **triangle.attributes)
