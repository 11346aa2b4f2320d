"""Deformable attention that is written with one grid_sample for each level.

    sum(stack(grid_sample(map of value, slice of grids) for each level) * weights)

Toolkits differ in how they move axes between these steps, so the axes are followed and not the
ops. The value is [n, s, m, d] and the grids are [n, q, m, l, p, 2]: images, positions, heads, a
head's width, queries, levels and points.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
from onnx_ir import DataType

from p2o_ext.builder.sizes import Size, fixed, product
from p2o_ext.paddle_passes.fusion.affine import Affine, as_affine
from p2o_ext.paddle_passes.fusion.layouts import (
    MOVES,
    PICKS,
    Layout,
    by_axis,
    layout_of,
    moved,
    moves_into,
    names,
    picked,
)
from p2o_ext.paddle_passes.fusion.rewriter import ProgramRewriter
from p2o_ext.paddle_passes.fusion.shortcuts import Finding
from p2o_ext.program import Op, TensorType, Var

if TYPE_CHECKING:
    from p2o_ext.builder.value import Value
    from p2o_ext.lower.site import Site

_SAMPLING = {"mode": "bilinear", "padding_mode": "zeros", "align_corners": False}


@dataclass(frozen=True)
class _Route:
    """From the value or the grids to an operand of one level's grid_sample."""

    ops: list[Op]
    values: list[Var]


def find_deformable_attention(rewriter: ProgramRewriter, last: Op) -> Iterator[Finding]:
    def is_move(op: Op) -> bool:
        return op.name in MOVES and rewriter.is_ordinary(op)

    def producer(var: Var | None, *kinds: str) -> Op | None:
        op = var and var.producer
        return op if op and op.name in kinds and op.operands and rewriter.is_ordinary(op) else None

    if last.name != "transpose":
        return
    ending, [summed, *_] = moves_into(last.results[0], is_move)
    total = producer(summed, "sum")
    if not (total and (weighing := producer(total.operands[0], "multiply"))):
        return
    for samples, weights in itertools.permutations(weighing.operands[:2], 2):
        if not (samples and weights):
            continue
        joining, [joined, *_] = moves_into(samples, is_move)
        join = producer(joined, "stack", "concat")
        if not (join and (listing := producer(join.operands[0], "builtin.combine"))):
            continue
        levels = [op for var in listing.operands if (op := producer(var, "grid_sample"))]
        if len(levels) < len(listing.operands) or not all(map(_is_plain_sampling, levels)):
            continue
        maps, grids = (
            _routes(rewriter, [op.operands[i] for op in levels], r) for i, r in ((0, 4), (1, 6))
        )
        if not (maps and grids):
            continue
        locations, scaling = _locations(rewriter, grids[0].values[0])
        found = _Attention(
            maps, grids, join, joining, weights, total, ending, locations, bool(scaling)
        )
        ops = [*ending[::-1], total, weighing, *joining, join, listing, *levels, *scaling]
        ops += [op for route in (*maps, *grids) for op in route.ops]
        yield Finding(
            "ms_deformable_attn", ops, (maps[0].values[0], locations, weights), found.lower
        )


def _is_plain_sampling(op: Op) -> bool:
    given = {key: value for key, value in op.attributes.items() if key != "halves_away_from_zero"}
    return given == _SAMPLING and len(op.operands) == 2


def _routes(rewriter: ProgramRewriter, ends: Sequence[Var | None], rank: int) -> list[_Route]:
    """From the earliest float32 tensor of this rank, which must be the same one for all."""
    routes = []
    for end in filter(None, ends):
        ops, values = moves_into(
            end, lambda op: op.name in MOVES | PICKS and rewriter.is_converted_by_table(op)
        )
        routes.append(_Route(ops, values))
    if not routes or len(routes) < len(ends):
        return []
    shared = [var for var in routes[0].values if all(var in route.values for route in routes)]
    # A value that a split or slice leads to is a part of something else.
    picks = [op for op in routes[0].ops if op.name in PICKS and op.results[0] in shared]
    is_whole = [
        op for op in picks if len(routes) > 1 and isinstance(op.results[0].type, TensorType)
    ]
    for var in shared[shared.index(is_whole[-1].results[0]) if is_whole else 0 :]:
        declared = var.type
        if isinstance(declared, TensorType) and (declared.dtype, len(declared.shape)) == (
            DataType.FLOAT,
            rank,
        ):
            starts = [route.values.index(var) for route in routes]
            return [_Route(r.ops[i:], r.values[i:]) for r, i in zip(routes, starts, strict=True)]
    return []


def _locations(rewriter: ProgramRewriter, grids: Var) -> tuple[Var, list[Op]]:
    """The tensor of which the grids are 2 * x - 1, and the ops between. Or else the grids."""
    total, ops = Affine.identity(grids), list[Op]()
    while len(ops) < 2 and (op := total.x.producer) and (affine := as_affine(rewriter, op)):
        if affine.scale.size > 1 or affine.shift.size > 1:
            break
        total, ops = total.after(affine), [*ops, op]
        if (total.scale.item(), total.shift.item()) == (2, -1):
            return total.x, ops
    return grids, []


@dataclass(frozen=True)
class _Attention:
    maps: list[_Route]
    grids: list[_Route]
    join: Op
    joining: list[Op]
    weights: Var
    total: Op
    ending: list[Op]
    locations: Var
    #: Whether they run from 0 to 1, and not from -1.
    are_from_zero: bool

    def lower(self, site: Site) -> Value:
        target, build = site.emitter.target, site.emitter.build
        prefers_rows = target.has_fast("Gather") and not target.tuning.in_one_piece
        site.require(prefers_rows or not target.has_fast("GridSample"))
        value, locations = site.value(self.maps[0].values[0]), site.value(self.locations)
        site.require((value.rank, locations.rank) == (4, 6))
        n, s, m, d = site.dims(self.maps[0].values[0])
        images, q, heads, count, p, two = site.dims(self.locations)
        site.require((heads, count, two) == (m, len(self.maps), 2) and 0 not in (n, s, m, d, q, p))
        # grid_sample itself demands that the grids have as many images as the value.
        starts = self._check_maps(site, layout_of("n s m d", (n, s, m, d)))
        self._check_grids(site, layout_of("n q m l p xy", (images, q, m, count, p, 2)))
        axes = self._sample_axes(site, layout_of("n m d q p", (n, m, d, q, p)))
        self._check_ending(site, axes, layout_of("n q m d", (n, q, m, d)))

        sizes = {key: build.size(value, axis) for axis, key in enumerate("nsmd")}
        sizes |= {key: build.size(locations, axis) for key, axis in (("q", 1), ("l", 3), ("p", 4))}
        shapes = [self._level_shape(site, route) for route in self.maps]
        return site.op(
            "ms_deformable_attn",
            value,
            build.reshape(build.concat(shapes, 0), [-1, 2]),
            _level_starts(site, shapes, starts),
            locations if self.are_from_zero else build.mul(build.add(locations, 1), 0.5),
            self._weights_by_point(site, axes, sizes),
        )

    def _check_maps(self, site: Site, whole: Layout) -> list[int] | None:
        """Where the levels start, unless each follows the one before."""
        layouts, starts = _followed(site, whole, self.maps, "s")
        for layout, route in zip(layouts, self.maps, strict=True):
            dims = site.dims(route.values[-1])
            site.require(len(dims) == 4 and 0 not in dims)
            _require_axes(site, by_axis(site, layout, [*dims[:2], None]), layout, "n m, d, s")
        return starts

    def _check_grids(self, site: Site, whole: Layout) -> None:
        layouts, starts = _followed(site, whole, self.grids, "l")
        site.require(starts in (None, list(range(len(layouts)))))
        for layout, route in zip(layouts, self.grids, strict=True):
            axes = by_axis(site, layout, site.dims(route.values[-1]))
            _require_axes(site, axes, layout, "n m, q, p, xy")

    def _sample_axes(self, site: Site, one: Layout) -> list[Layout]:
        """Of the samples, where the weights multiply them."""
        axes = [[factor for factor in one if factor.name in own] for own in ("nm", "d", "q", "p")]
        level = layout_of("l", [len(self.maps)])
        if self.join.name == "stack":
            axes.insert(self.join.attributes["axis"] % 5, level)
        else:
            [axis] = site.integers(self.join.operands[1])
            axes[axis] = level + axes[axis]
        layout, var = [factor for axis in axes for factor in axis], self.join.results[0]
        for op in self.joining:
            layout, var = moved(site, layout, op), op.results[0]
        return by_axis(site, layout, site.dims(var))

    def _check_ending(self, site: Site, axes: list[Layout], expected: Layout) -> None:
        site.require(len(site.dims(self.total.operands[0])) == len(axes))
        summed = {axis % len(axes) for axis in site.integers(self.total.operands[1])}
        site.require(bool(summed) and all(f.name in "lp" for axis in summed for f in axes[axis]))
        layout = [f for axis, factors in enumerate(axes) if axis not in summed for f in factors]
        for op in self.ending:
            layout = moved(site, layout, op)
        result = by_axis(site, layout, site.dims(self.ending[-1].results[0]))
        _require_axes(site, result, expected, "n, q, m d")

    def _weights_by_point(self, site: Site, axes: list[Layout], sizes: dict[str, Value]) -> Value:
        """[n, q, m, l, p], from the weights as they are multiplied, however they came to be so."""
        build, weights, dims = site.emitter.build, site.value(self.weights), site.dims(self.weights)
        site.require(len(dims) == len(axes) and weights.dtype == DataType.FLOAT)
        kept: list[Layout] = []
        for axis, size in zip(axes, dims, strict=True):
            kept.append([] if "d" in names(axis) else axis)
            site.require(not (kept[-1] == [] and (size != 1 or len(axis) > 1)))
            own = product(factor.size for factor in kept[-1])
            site.require(size in (1, own) or fixed([size, own]) is None)
        if dims != tuple(product(factor.size for factor in axis) for axis in kept):
            weights = build.expand(
                weights, [_times(site, [sizes[f.name] for f in x]) for x in kept]
            )
        order = [factor.name for axis in kept for factor in axis]
        order += [key for key in "nqmlp" if key not in order]
        split = build.reshape(weights, [sizes[key] for key in order])
        return site.emitter.op("Transpose", split, perm=list(map(order.index, "nqmlp")))

    def _level_shape(self, site: Site, route: _Route) -> Value:
        """Its height and width, read from no tensor that the shortcut saves."""
        if known := fixed(site.dims(route.values[-1])[2:]):
            return site.emitter.constant(np.array(known, np.int64))
        site.require(route.ops[-1].name == "reshape")
        build = site.emitter.build
        pair = build.slice(site.integer_list(route.ops[-1].operands[1]), 0, 2, 4)
        given: Sequence[Size | None] = pair.sizes or (pair.elements() or ())
        site.require(not any(isinstance(size, int) and size < 1 for size in given))
        return pair


def _followed(
    site: Site, whole: Layout, routes: list[_Route], key: str
) -> tuple[Sequence[Layout], list[int] | None]:
    """Each level's layout, and where its slice starts unless they are a split's parts, in order."""
    layouts, picks, starts = zip(
        *(_end_of(site, whole, route, key) for route in routes), strict=True
    )
    if all(pick.name == "slice" for pick in picks):
        return layouts, list(starts)
    site.require(len(set(picks)) == 1 and starts == tuple(range(len(routes))))
    return layouts, None


def _end_of(site: Site, layout: Layout, route: _Route, key: str) -> tuple[Layout, Op, int]:
    """The layout at its end, the one op that picks along the factor `key`, and what that picks."""
    picks: list[tuple[Op, int]] = []
    for step, op in enumerate(route.ops):
        if op.name in MOVES:
            layout = moved(site, layout, op)
        elif not op.name.startswith("builtin."):
            axes = by_axis(site, layout, site.dims(op.operands[0]))
            axis, start, size = picked(site, op, route.ops[step + 1 :], route.values[step + 1 :])
            site.require(names(axes[axis]) == [key] * (key in names(layout)))
            axes[axis] = layout_of(key, [size])
            layout = [factor for each in axes for factor in each]
            picks.append((op, start))
        else:
            site.require(step > 0 and route.ops[step - 1].name.startswith("split"))
    site.require(len(picks) == 1)
    return layout, *picks[0]


def _require_axes(site: Site, axes: list[Layout], layout: Layout, expected: str) -> None:
    wanted = [[key for key in axis.split() if key in names(layout)] for axis in expected.split(",")]
    site.require(list(map(names, axes)) == wanted)


def _times(site: Site, sizes: list[Value]) -> Value | int:
    return reduce(site.emitter.build.mul, sizes) if sizes else 1


def _level_starts(site: Site, shapes: list[Value], known: list[int] | None) -> Value:
    build, starts = site.emitter.build, [site.emitter.constant(np.array(known or [0], np.int64))]
    for shape in () if known else shapes[:-1]:
        area = build.mul(build.slice(shape, 0, 0, 1), build.slice(shape, 0, 1, 2))
        starts.append(build.add(starts[-1], area))
    return build.concat(starts, 0)
