"""Rotary embedding that is written by hand: x * cos + concat(-back, front) * sin."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from onnx_ir import DataType

from p2o_ext.builder.value import Value
from p2o_ext.paddle_passes.fusion.layouts import PICKS, moves_into, picked
from p2o_ext.paddle_passes.fusion.matching import Match, Matcher, Tensor, call
from p2o_ext.paddle_passes.fusion.rewriter import ProgramRewriter
from p2o_ext.paddle_passes.fusion.shortcuts import Finding
from p2o_ext.program import Op, Var

if TYPE_CHECKING:
    from p2o_ext.lower.site import Site

x, cos, sin, front, back, axis = map(Tensor, "x cos sin front back axis".split())
ROTATION = x * cos + call("concat", call("builtin.combine", -1 * back, front), axis) * sin

#: With the last axis's size unchanged, each row of their result comes from one row of their input.
_BY_ROW = frozenset("Cast Cos Expand Identity Reshape Sin Slice Squeeze Tile Unsqueeze".split())


def find_rotary_embedding(
    rewriter: ProgramRewriter, matcher: Matcher, last: Op
) -> Iterator[Finding]:
    for found in matcher.matches(ROTATION, last.results[0]):
        whole = found.tensors["x"]

        def is_pick(op: Op, whole: Var = whole) -> bool:
            is_own = op.name in PICKS and whole not in op.results
            return is_own and rewriter.is_converted_by_table(op)

        halves = [moves_into(found.tensors[name], is_pick) for name in ("front", "back")]
        if all(ops and values[0] is whole for ops, values in halves):
            steps = [*found.ops, *(op for ops, _ in halves for op in ops)]
            operands = [found.tensors[name] for name in ("x", "cos", "sin")]
            yield Finding("rotary_embedding", steps, operands, partial(_lower, found, halves))


def _lower(found: Match, halves: list[tuple[list[Op], list[Var]]], site: Site) -> Value:
    build, dims = site.emitter.build, site.dims(found.tensors["x"])
    site.require(len(dims) == 4 and 0 not in dims)
    width = dims[3] if isinstance(dims[3], int) else 1
    site.require(width % 2 == 0 and site.integers(found.tensors["axis"]) in ([-1], [3]))
    for number, (ops, values) in enumerate(halves):
        along, start, size = picked(site, ops[0], ops[1:], values[1:])
        is_slice = ops[0].name == "slice"
        site.require(len(ops) == 2 - is_slice and is_slice == (halves[0][0][0].name == "slice"))
        site.require(is_slice or ops[0] is halves[0][0][0])
        site.require((along % 4, size) == (3, width // 2) and len(site.dims(values[-1])) == 4)
        site.require(start == (number * width // 2 if is_slice else number))

    given = site.value(found.tensors["x"])
    waves = [site.value(found.tensors[name]) for name in ("cos", "sin")]
    site.require(all(wave.dtype == DataType.FLOAT and 0 < wave.rank <= 4 for wave in waves))
    site.require(all(_has_equal_halves(wave, width) for wave in waves))
    waves = [build.unsqueeze(wave, range(4 - wave.rank)) for wave in waves]
    heads = next((i for i in (1, 2) if all((wave.dims or ())[i] == 1 for wave in waves)), 0)
    site.require(heads > 0 and isinstance(dims[heads], int))
    sizes = [build.size(given, 0), build.size(given, 3 - heads)]
    tables = [
        build.expand(
            build.slice(build.squeeze(wave, [heads]), 2, 0, width // 2), [*sizes, width // 2]
        )
        for wave in waves
    ]
    if heads == 1:
        return site.emitter.op("RotaryEmbedding", given, *tables)
    rows = build.reshape(given, [*sizes, int(dims[2]) * width])
    rotated = site.emitter.op("RotaryEmbedding", rows, *tables, num_heads=dims[2])
    return build.reshape(rotated, [*sizes, int(dims[2]), width])


def _has_equal_halves(wave: Value, width: int) -> bool:
    """ONNX's op turns both elements of a pair by one angle, which the formula need not."""
    while wave.dims and wave.dims[-1] == width:
        if (table := wave.contents()) is not None:
            return np.array_equal(table[..., : width // 2], table[..., width // 2 :])
        node = wave.producer()
        if not (
            node and node.inputs and isinstance(source := node.inputs[0], Value) and source.dims
        ):
            return False
        given = {name: attribute.value for name, attribute in node.attributes.items()}
        is_last = given.get("axis", 0) in (-1, source.rank - 1)
        other = node.inputs[-1]
        if node.op_type == "Concat":
            return is_last and list(node.inputs) == [source, source]
        assert isinstance(other, Value | None)
        keeps_rows = {
            "Gather": not is_last,
            "GatherND": bool(
                other
                and other.dims
                and other.dims[-1] in range(source.rank - given.get("batch_dims", 0))
            ),
            "Mul": bool(other and other.dims in ((), (1,))),
            "Transpose": list(given.get("perm", ()))[-1:] == [source.rank - 1],
        }
        if not keeps_rows.get(node.op_type, node.op_type in _BY_ROW):
            return False
        wave = source
    return False
