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
from functools import partial, reduce

from onnx_ir import DataType

from p2o_ext.builder.sizes import fixed, product
from p2o_ext.paddle_passes.affine import Affine, as_affine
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
from p2o_ext.paddle_passes.fusion.replacement import (
    Candidate,
    Extent,
    Replacement,
    dims,
    fuse,
    integers,
    require,
    source_of,
)
from p2o_ext.paddle_passes.rewriter import (
    ProgramRewriter,
    constant_of,
    tensor_type,
)
from p2o_ext.program import Op, Var

_SAMPLING = {"mode": "bilinear", "padding_mode": "zeros", "align_corners": False}


@dataclass(frozen=True)
class _Route:
    """From the value or the grids to an operand of one level's grid_sample."""

    ops: list[Op]
    values: list[Var]


def fuse_deformable_attention(rewriter: ProgramRewriter) -> None:
    target = rewriter.target
    prefers_rows = target.has_fast("Gather") and not target.tuning.in_one_piece
    if prefers_rows or not target.has_fast("GridSample"):
        fuse(rewriter, partial(_find, rewriter), "transpose")


def _find(rewriter: ProgramRewriter, last: Op) -> Iterator[Candidate]:
    def is_move(op: Op) -> bool:
        return op.name in MOVES and rewriter.is_ordinary(op)

    producer = partial(source_of, rewriter)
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
        yield ops, found.write


def _is_plain_sampling(op: Op) -> bool:
    return op.attributes == _SAMPLING and len(op.operands) == 2


def _routes(rewriter: ProgramRewriter, ends: Sequence[Var | None], rank: int) -> list[_Route]:
    """From the earliest float32 tensor of this rank, which must be the same one for all."""
    routes = []
    for end in filter(None, ends):
        ops, values = moves_into(
            end, lambda op: op.name in MOVES | PICKS and op in rewriter.inferred_ops
        )
        routes.append(_Route(ops, values))
    if not routes or len(routes) < len(ends):
        return []
    shared = [var for var in routes[0].values if all(var in route.values for route in routes)]
    # A value that a split or slice leads to is a part of something else.
    picks = [op for op in routes[0].ops if op.name in PICKS and op.results[0] in shared]
    is_whole = [op for op in picks if len(routes) > 1 and tensor_type(op.results[0])]
    for var in shared[shared.index(is_whole[-1].results[0]) if is_whole else 0 :]:
        found = tensor_type(var)
        if found and (found.dtype, len(found.dims)) == (DataType.FLOAT, rank):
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

    def write(self, new: Replacement) -> Var:
        value, locations = self.maps[0].values[0], self.locations
        require((len(dims(value)), len(dims(locations))) == (4, 6))
        n, s, m, d = dims(self.maps[0].values[0])
        images, q, heads, count, p, two = dims(self.locations)
        require((heads, count, two) == (m, len(self.maps), 2) and 0 not in (n, s, m, d, q, p))
        # grid_sample itself demands that the grids have as many images as the value.
        starts = self._check_maps(layout_of("n s m d", (n, s, m, d)))
        self._check_grids(layout_of("n q m l p xy", (images, q, m, count, p, 2)))
        axes = self._sample_axes(layout_of("n m d q p", (n, m, d, q, p)))
        self._check_ending(axes, layout_of("n q m d", (n, q, m, d)))

        sizes = {key: new.size(value, axis) for axis, key in enumerate("nsmd")}
        sizes |= {key: new.size(locations, axis) for key, axis in (("q", 1), ("l", 3), ("p", 4))}
        shapes = [_level_shape(new, route) for route in self.maps]
        if not self.are_from_zero:
            half = new.op("full", shape=[1], value=0.5, dtype="float32")
            locations = new.op("scale", locations, half, bias=1.0, bias_after_scale=False)
        return new.op(
            "ms_deformable_attn",
            value,
            new.op("reshape", new.concat(side for shape in shapes for side in shape), [-1, 2]),
            new.concat(starts or _level_starts(new, shapes)),
            locations,
            self._weights_by_point(new, axes, sizes),
        )

    def _check_maps(self, whole: Layout) -> list[int] | None:
        """Where the levels start, unless each follows the one before."""
        layouts, starts = _followed(whole, self.maps, "s")
        for layout, route in zip(layouts, self.maps, strict=True):
            shape = dims(route.values[-1])
            require(len(shape) == 4 and 0 not in shape)
            _require_axes(by_axis(layout, [*shape[:2], None]), layout, "n m, d, s")
        return starts

    def _check_grids(self, whole: Layout) -> None:
        layouts, starts = _followed(whole, self.grids, "l")
        require(starts in (None, list(range(len(layouts)))))
        for layout, route in zip(layouts, self.grids, strict=True):
            axes = by_axis(layout, dims(route.values[-1]))
            _require_axes(axes, layout, "n m, q, p, xy")

    def _sample_axes(self, one: Layout) -> list[Layout]:
        """Of the samples, where the weights multiply them."""
        axes = [[factor for factor in one if factor.name in own] for own in ("nm", "d", "q", "p")]
        level = layout_of("l", [len(self.maps)])
        if self.join.name == "stack":
            axes.insert(self.join.attributes["axis"] % 5, level)
        else:
            [axis] = integers(self.join.operands[1])
            axes[axis] = level + axes[axis]
        layout, var = [factor for axis in axes for factor in axis], self.join.results[0]
        for op in self.joining:
            layout, var = moved(layout, op), op.results[0]
        return by_axis(layout, dims(var))

    def _check_ending(self, axes: list[Layout], expected: Layout) -> None:
        require(len(dims(self.total.operands[0])) == len(axes))
        summed = {axis % len(axes) for axis in integers(self.total.operands[1])}
        require(bool(summed) and all(f.name in "lp" for axis in summed for f in axes[axis]))
        layout = [f for axis, factors in enumerate(axes) if axis not in summed for f in factors]
        for op in self.ending:
            layout = moved(layout, op)
        result = by_axis(layout, dims(self.ending[-1].results[0]))
        _require_axes(result, expected, "n, q, m d")

    def _weights_by_point(
        self, new: Replacement, axes: list[Layout], sizes: dict[str, Extent]
    ) -> Var:
        """[n, q, m, l, p], from the weights as they are multiplied, however they came to be so."""
        weights, shape = self.weights, dims(self.weights)
        require(len(shape) == len(axes) and require(tensor_type(weights)).dtype == DataType.FLOAT)
        kept: list[Layout] = []
        for axis, size in zip(axes, shape, strict=True):
            kept.append([] if "d" in names(axis) else axis)
            require(not (kept[-1] == [] and (size != 1 or len(axis) > 1)))
            own = product(factor.size for factor in kept[-1])
            require(size in (1, own) or fixed([size, own]) is None)
        if shape != tuple(product(factor.size for factor in axis) for axis in kept):
            factors = [[sizes[factor.name] for factor in axis] or [1] for axis in kept]
            weights = new.op("expand", weights, [reduce(new.times, each) for each in factors])
        order = [factor.name for axis in kept for factor in axis]
        order += [key for key in "nqmlp" if key not in order]
        split = new.op("reshape", weights, [sizes[key] for key in order])
        return new.op("transpose", split, perm=list(map(order.index, "nqmlp")))


def _level_shape(new: Replacement, route: _Route) -> Sequence[Extent]:
    """Its height and width, read from no tensor that the fusion saves."""
    if known := fixed(dims(route.values[-1])[2:]):
        return known
    require(route.ops[-1].name == "reshape")
    shape = require(route.ops[-1].operands[1])
    if tensor_type(shape):
        sides = [new.item(shape, axis) for axis in (2, 3)]
    else:
        sides = [new.op("reshape", x, [1]) for x in require(shape.producer).operands[2:]]
    require(len(sides) == 2 and all(min(integers(x)) > 0 for x in sides if constant_of(x)))
    return [new.op("cast", side, dtype="int64") for side in sides]


def _followed(
    whole: Layout, routes: list[_Route], key: str
) -> tuple[Sequence[Layout], list[int] | None]:
    """Each level's layout, and where its slice starts unless they are a split's parts, in order."""
    layouts, picks, starts = zip(*(_end_of(whole, route, key) for route in routes), strict=True)
    if all(pick.name == "slice" for pick in picks):
        return layouts, list(starts)
    require(len(set(picks)) == 1 and starts == tuple(range(len(routes))))
    return layouts, None


def _end_of(layout: Layout, route: _Route, key: str) -> tuple[Layout, Op, int]:
    """The layout at its end, the one op that picks along the factor `key`, and what that picks."""
    picks: list[tuple[Op, int]] = []
    for step, op in enumerate(route.ops):
        if op.name in MOVES:
            layout = moved(layout, op)
        elif not op.name.startswith("builtin."):
            axes = by_axis(layout, dims(op.operands[0]))
            axis, start, size = picked(op, route.ops[step + 1 :], route.values[step + 1 :])
            require(names(axes[axis]) == [key] * (key in names(layout)))
            axes[axis] = layout_of(key, [size])
            layout = [factor for each in axes for factor in each]
            picks.append((op, start))
        else:
            require(step > 0 and route.ops[step - 1].name.startswith("split"))
    require(len(picks) == 1)
    return layout, *picks[0]


def _require_axes(axes: list[Layout], layout: Layout, expected: str) -> None:
    wanted = [[key for key in axis.split() if key in names(layout)] for axis in expected.split(",")]
    require(list(map(names, axes)) == wanted)


def _level_starts(new: Replacement, shapes: list[Sequence[Extent]]) -> list[Extent]:
    areas = (new.tensor(new.times(*shape)) for shape in shapes[:-1])
    return [0, *itertools.accumulate(areas, partial(new.op, "add"))]
