"""Follow a tensor's axes through the ops that only move its elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from p2o_ext.builder.sizes import Size, product, quotient
from p2o_ext.paddle_passes.fusion.replacement import (
    dims,
    integers,
    require,
)
from p2o_ext.paddle_passes.op_types import RESHAPES
from p2o_ext.program import Op, Var

MOVES = RESHAPES | {"transpose"}
PICKS = frozenset(("slice", "builtin.split", "builtin.slice", "split", "split_with_num"))


class Factor(NamedTuple):
    name: str
    size: Size


#: The factors into which a tensor's axes split, outermost first. Those of size 1 are left out.
Layout = list[Factor]


def layout_of(names: str, sizes: Sequence[Size]) -> Layout:
    return [Factor(*pair) for pair in zip(names.split(), sizes, strict=True) if pair[1] != 1]


def moves_into(var: Var, follows: Callable[[Op], bool]) -> tuple[list[Op], list[Var]]:
    """The run of such ops that ends in `var`, and the values along it. Both begin at its start."""
    ops, values = list[Op](), [var]
    while (op := values[0].producer) and follows(op) and op.operands and op.operands[0]:
        ops, values = [op, *ops], [op.operands[0], *values]
        if len(ops) == 16:
            break
    return ops, values


def by_axis(layout: Layout, sizes: Sequence[Size | None]) -> list[Layout]:
    """The factors of each axis. One axis whose size is not known to fit takes the rest."""
    front = _leading(layout, sizes)
    rest = layout[sum(map(len, front)) :]
    if len(front) == len(sizes):
        require(not rest)
        return front
    back = [axis[::-1] for axis in _leading(rest[::-1], sizes[: len(front) : -1])][::-1]
    require(len(front) + 1 + len(back) == len(sizes))
    return [*front, rest[: len(rest) - sum(map(len, back))], *back]


def _leading(layout: Layout, sizes: Sequence[Size | None]) -> list[Layout]:
    axes: list[Layout] = []
    for size in sizes:
        count = 0
        while (left := quotient(size, product(f.size for f in layout[:count]))) != 1:
            if left is None or count == len(layout):
                return axes
            count += 1
        axes.append(layout[:count])
        layout = layout[count:]
    return axes


def moved(layout: Layout, op: Op) -> Layout:
    """After one of MOVES."""
    if op.name in RESHAPES:
        return layout
    axes = by_axis(layout, dims(op.operands[0]))
    return [factor for axis in op.attributes["perm"] for factor in axes[axis]]


def names(layout: Layout) -> list[str]:
    return [factor.name for factor in layout]


def picked(op: Op, later: list[Op], values: list[Var]) -> tuple[int, int, Size]:
    """The axis, the slice's start or the part's number, and the size that is left."""
    if op.name == "slice":
        axes, starts = op.attributes["axes"], integers(op.operands[1])
        require(len(axes) == len(starts) == 1 and starts[0] >= 0)
        is_dropped = bool(op.attributes["decrease_axis"])
        return axes[0], starts[0], 1 if is_dropped else dims(values[0])[axes[0]]
    require(bool(later) and later[0].name.startswith("builtin."))
    [axis] = integers(op.operands[-1])
    number = later[0].attributes.get("index", later[0].results.index(values[1]))
    return axis, number, dims(values[1])[axis]
