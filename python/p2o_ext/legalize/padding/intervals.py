"""Bound the numbers that a value can hold, whatever the inputs, by the nodes that compute it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from p2o_ext.builder.shape_arithmetic import holds_sizes
from p2o_ext.builder.sizes import fixed
from p2o_ext.builder.value import RELABELLING, Array, Value

EXACT_IN_FLOAT32 = 2**24
_DEEPEST = 100
#: Their results hold only numbers of their first input.
_PICKING = frozenset(
    """Expand Flatten Gather GatherElements GatherND ReduceMax ReduceMin Reshape Slice Split Squeeze
    Tile Transpose Unsqueeze""".split()
)


class Interval(NamedTuple):
    """1-D: a bound for each element of a short list, or one for all."""

    low: Array
    high: Array

    def overall(self) -> Interval:
        return _between(self.low.min(initial=math.inf), self.high.max(initial=-math.inf))


def _between(low: float, high: float) -> Interval:
    return Interval(np.array([low], np.float64), np.array([high], np.float64))


_ANY, _FLAG = _between(-math.inf, math.inf), _between(0, 1)


def _spanning(*corners: Array) -> Interval:
    """0 times an infinite bound gives NaN, and stands for 0."""
    numbers = np.nan_to_num(np.broadcast_arrays(*corners), posinf=math.inf, neginf=-math.inf)
    return Interval(numbers.min(axis=0), numbers.max(axis=0))


def _quotient(a: Interval, b: Interval) -> Interval:
    if not ((b.low > 0) | (b.high < 0)).all() or not np.isfinite([*b.low, *b.high]).all():
        return _ANY
    return _spanning(*(x / y for x in a for y in b))


def _each(function: Callable[[Array, Array], Array]) -> Callable[..., Interval]:
    return lambda *all: Interval(*(reduce(function, side) for side in zip(*all, strict=True)))


def _above(a: Interval, b: Interval) -> Interval:
    return Interval(1.0 * (a.low > b.high), 1.0 * (a.high > b.low))


def _not(a: Interval) -> Interval:
    return Interval(1 - a.high, 1 - a.low)


#: For integers and bools. A float may be NaN, which no interval holds.
_RULES: dict[str, Callable[..., Interval]] = {
    "Abs": lambda a: Interval(
        np.maximum(np.maximum(a.low, -a.high), 0), np.maximum(-a.low, a.high)
    ),
    "Add": _each(np.add),
    "And": _each(np.minimum),
    "Div": lambda a, b: Interval(*np.trunc(_quotient(a, b))),
    "Equal": lambda a, b: Interval(
        0 * _above(a, b).low, 1.0 * (a.high >= b.low) * (b.high >= a.low)
    ),
    "Greater": _above,
    "GreaterOrEqual": lambda a, b: _not(_above(b, a)),
    "Max": _each(np.maximum),
    "Min": _each(np.minimum),
    "Mul": lambda a, b: _spanning(*(x * y for x in a for y in b)),
    "Neg": lambda a: Interval(-a.high, -a.low),
    "Not": _not,
    "Or": _each(np.maximum),
    "Sub": lambda a, b: Interval(a.low - b.high, a.high - b.low),
    "Where": lambda _, a, b: _spanning(*a, *b),
}


class Intervals:
    def __init__(self, bounds: Mapping[str, Value]) -> None:
        #: The symbol of a padded axis -> its bound.
        self._bounds = bounds
        self._found: dict[ir.Value, Interval] = {}

    def of(self, value: ir.Value | None, depth: int = 0) -> Interval:
        if not isinstance(value, Value) or depth > _DEEPEST:
            return _ANY
        if value.padded:
            return self.of(value.padded.data, depth)
        if value not in self._found:
            with np.errstate(all="ignore"):
                found = self._narrowed(value, self._computed(value, depth + 1))
            self._found[value] = found if holds_sizes(value) else found.overall()
        return self._found[value]

    def magnitude(self, value: ir.Value | None) -> float:
        low, high = self.of(value).overall()
        return float(max(-low.item(), high.item(), 0))

    def _narrowed(self, value: Value, found: Interval) -> Interval:
        if not value.sizes:
            return found
        known = [
            (size, size) if isinstance(size, int) else (0, self._most(size)) if size else None
            for size in value.sizes
        ]
        low, high = np.array([pair or (-math.inf, math.inf) for pair in known], np.float64).T
        return Interval(np.maximum(found.low, low), np.minimum(found.high, high))

    def _most(self, symbol: str) -> float:
        bound = self._bounds.get(symbol)
        return (
            math.inf
            if bound is None or bound.const_array is None
            else float(bound.const_array.item())
        )

    def _computed(self, value: Value, depth: int) -> Interval:
        if value.const_array is not None:
            numbers = value.const_array.ravel().astype(np.float64)
            return Interval(numbers, numbers)
        unknown = _FLAG if value.dtype == ir.DataType.BOOL else _ANY
        node = value.producer()
        if node is None or node.domain or value.dtype.is_floating_point():
            return unknown
        first = node.inputs[0] if node.inputs else None
        if node.op_type in _RULES:
            if any(x and x.dtype and x.dtype.is_floating_point() for x in node.inputs):
                return unknown
            return _RULES[node.op_type](*(self.of(x, depth) for x in node.inputs))
        if node.op_type == "Cast" and not (holds_sizes(value) or value.dtype.bitwidth >= 32):
            return unknown
        if node.op_type in RELABELLING:
            return self.of(first, depth)
        if node.op_type in ("ArgMax", "ArgMin", "TopK") and value is node.outputs[-1]:
            shape = fixed(first.dims) if isinstance(first, Value) else None
            return _between(0, max(shape, default=0)) if shape else unknown
        if node.op_type == "Concat":
            return self._joined(value, node, depth)
        if node.op_type in _PICKING:
            return self._picked(node, self.of(first, depth))
        if node.op_type in ("CumSum", "ReduceSum") and isinstance(first, Value):
            shape = fixed(first.dims)
            terms = math.inf if shape is None else math.prod(shape)
            return _spanning(
                np.zeros(1), *(side * terms for side in self.of(first, depth).overall())
            )
        return unknown

    def _joined(self, value: Value, node: ir.Node, depth: int) -> Interval:
        parts = [self.of(part, depth) for part in node.inputs]
        if holds_sizes(value):
            shapes = [fixed(x.dims) for x in node.inputs if isinstance(x, Value)]
            parts = [
                Interval(*(np.broadcast_to(side, shape or ()) for side in part))
                for part, shape in zip(parts, shapes, strict=True)
            ]
        return Interval(*map(np.concatenate, zip(*parts, strict=True)))

    def _picked(self, node: ir.Node, source: Interval) -> Interval:
        given = [x.elements() if isinstance(x, Value) else None for x in node.inputs[1:]]
        if len(source.low) > 1 and given and all(given):
            numbers = [numbers for numbers in given if numbers]
            if node.op_type == "Gather":
                return Interval(*(side.take(numbers[0], mode="wrap") for side in source))
            if node.op_type == "Slice" and len(numbers) < 4:
                return Interval(*(side[numbers[0][0] : numbers[1][0]] for side in source))
        return source.overall()
