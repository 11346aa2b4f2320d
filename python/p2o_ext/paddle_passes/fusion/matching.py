"""Patterns that read like formulas, such as `x * relu6(x + 3) / 6`.

Sums and products match in any order and grouping, whichever ops spell them.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from onnx_ir import DataType

from p2o_ext.paddle_passes.rewriter import (
    ProgramRewriter,
    array_of,
    constant_of,
    tensor_type,
)
from p2o_ext.program import Op, Var

#: Two spellings of one number, such as 0.1666667 and 1 / 6, differ by no more than this.
_ROUNDING = 1e-6
#: The integers are counts of elements, on their way into a formula.
_DTYPES = (DataType.FLOAT, DataType.INT64)
_DEEPEST, _MOST_PARTS = 4, 4
_POWERS = {"square": 2, "sqrt": 0.5, "rsqrt": -0.5, "reciprocal": -1}


class Pattern:
    def __add__(self, other: Pattern | float) -> Sum:
        ours, theirs = _as_sum(self), _as_sum(other)
        constant = _combined(operator.add, 0, ours.constant, theirs.constant)
        return Sum(ours.terms + theirs.terms, constant)

    def __mul__(self, other: Pattern | float) -> Product:
        ours, theirs = _as_product(self), _as_product(other)
        powers = dict(ours.powers)
        for base, exponent in theirs.powers:
            powers[base] = powers.get(base, 0) + exponent
        coefficient = _combined(operator.mul, 1, ours.coefficient, theirs.coefficient)
        return Product(tuple(powers.items()), coefficient)

    def __pow__(self, exponent: float) -> Product:
        return Product(((self, exponent),))

    def __sub__(self, other: Pattern | float) -> Sum:
        return self + other * -1

    def __truediv__(self, other: Pattern | float) -> Product:
        if isinstance(other, Product):
            powers = tuple((base, -exponent) for base, exponent in other.powers)
            if isinstance(other.coefficient, Number):
                raise TypeError("A pattern cannot divide by a Number.")
            return self * Product(powers, 1 / other.coefficient)
        return self * other**-1

    __radd__, __rmul__ = __add__, __mul__


@dataclass(frozen=True)
class Tensor(Pattern):
    """Any value, and the same one wherever the name stands."""

    name: str
    is_constant: bool = False


@dataclass(frozen=True)
class Number(Pattern):
    """Any one number that is added to a sum, or multiplies a product."""

    name: str


@dataclass(frozen=True)
class Sum(Pattern):
    terms: tuple[Pattern, ...]
    constant: Number | float = 0


@dataclass(frozen=True)
class Product(Pattern):
    powers: tuple[tuple[Pattern, float], ...]
    coefficient: Number | float = 1


@dataclass(frozen=True)
class Call(Pattern):
    name: str
    operands: tuple[Pattern | float, ...]
    attributes: tuple[tuple[str, Any], ...]


def call(name: str, *operands: Pattern | float, **attributes: Any) -> Call:
    """Only the attributes that are given must agree."""
    return Call(name, operands, tuple(attributes.items()))


def _combined(
    combine: Callable[[float, float], float], neutral: float, a: Number | float, b: Number | float
) -> Number | float:
    if not (isinstance(a, Number) or isinstance(b, Number)):
        return combine(a, b)
    if neutral not in (a, b):
        raise TypeError("A Number must be the only constant of its sum or product.")
    return b if a == neutral else a


def _as_sum(x: Pattern | float) -> Sum:
    if isinstance(x, Sum):
        return x
    return Sum((x,)) if isinstance(x, Pattern) and not isinstance(x, Number) else Sum((), x)


def _as_product(x: Pattern | float) -> Product:
    if isinstance(x, Product):
        return x
    return x**1 if isinstance(x, Pattern) and not isinstance(x, Number) else Product((), x)


def calls_in(pattern: object) -> set[str]:
    if isinstance(pattern, Call):
        return {pattern.name}.union(*map(calls_in, pattern.operands))
    if isinstance(pattern, Product):
        return set().union(*(calls_in(base) for base, _ in pattern.powers))
    return set().union(*map(calls_in, pattern.terms)) if isinstance(pattern, Sum) else set()


@dataclass(frozen=True)
class Match:
    tensors: Mapping[str, Var] = field(default_factory=dict)
    numbers: Mapping[str, float] = field(default_factory=dict)
    ops: tuple[Op, ...] = ()


@dataclass(frozen=True)
class _Reading:
    """A value as a number plus multiples of values, or as a number times powers of values."""

    number: float
    parts: tuple[tuple[Var, float], ...]
    ops: tuple[Op, ...] = ()


class Matcher:
    """Of float32 alone: float16 rounds at each step, and float64 tells 0.1666667 from 1 / 6."""

    def __init__(self, rewriter: ProgramRewriter) -> None:
        self._rewriter = rewriter
        self._readings: dict[tuple[bool, Var, int], list[_Reading]] = {}

    def matches(self, pattern: Pattern, var: Var) -> Iterator[Match]:
        return self._match(pattern, var, Match())

    def _match(
        self, pattern: Pattern, var: Var, found: Match, factor: float = 1
    ) -> Iterator[Match]:
        """`var` times `factor` is to be the pattern."""
        if isinstance(pattern, Product) or factor != 1:
            yield from self._product(_as_product(pattern), var, found, factor)
        elif isinstance(pattern, Tensor):
            is_same = self._are_same(found.tensors.get(pattern.name, var), var)
            if is_same and (constant_of(var) or not pattern.is_constant):
                yield replace(found, tensors={**found.tensors, pattern.name: var})
        elif isinstance(pattern, Sum):
            for reading in self._read(False, var, _DEEPEST):
                for started, parts in _orders(reading, pattern.constant, pattern.terms, found):
                    yield from self._all(pattern.terms, parts, started)
        elif isinstance(pattern, Call):
            yield from self._call(pattern, var, found)

    def _product(self, pattern: Product, var: Var, found: Match, factor: float) -> Iterator[Match]:
        bases, exponents = zip(*pattern.powers, strict=True)
        for reading in self._read(True, var, _DEEPEST):
            scaled = replace(reading, number=reading.number * factor)
            for started, parts in _orders(scaled, pattern.coefficient, bases, found):
                if tuple(exponent for _, exponent in parts) == exponents:
                    yield from self._all(bases, [(base, 1) for base, _ in parts], started)

    def _call(self, pattern: Call, var: Var, found: Match) -> Iterator[Match]:
        op = self._producer(var)
        if not op or op.name != pattern.name or len(op.operands) != len(pattern.operands):
            return
        if not all(_agrees(op.attributes.get(key), value) for key, value in pattern.attributes):
            return
        patterns, parts = [], []
        for expected, operand in zip(pattern.operands, op.operands, strict=True):
            if isinstance(expected, Pattern) and operand:
                patterns.append(expected)
                parts.append((operand, 1.0))
            elif not _agrees(self._number(operand), expected):
                return
        yield from self._all(patterns, parts, replace(found, ops=(*found.ops, op)))

    def _all(
        self, patterns: Sequence[Pattern], parts: Sequence[tuple[Var, float]], found: Match
    ) -> Iterator[Match]:
        if not patterns:
            yield found
            return
        for further in self._match(patterns[0], parts[0][0], found, parts[0][1]):
            yield from self._all(patterns[1:], parts[1:], further)

    def _are_same(self, first: Var, second: Var) -> bool:
        if first is second:
            return True
        ours, theirs = array_of(first), array_of(second)
        return ours is not None and theirs is not None and np.array_equal(ours, theirs)

    def _producer(self, var: Var) -> Op | None:
        found = tensor_type(var)
        op = None if found and found.dtype not in _DTYPES else var.producer
        return op if op and self._rewriter.is_ordinary(op) else None

    def _number(self, var: Var | None) -> float | None:
        constant = constant_of(var)
        number = constant.read().item() if constant and math.prod(constant.shape) == 1 else math.nan
        return float(number) if math.isfinite(number) else None

    def _read(self, as_product: bool, var: Var, depth: int) -> list[_Reading]:
        """The ways to read a value, those that take in the most ops first."""
        numbers = [] if (number := self._number(var)) is None else [_Reading(number, ())]
        # A number that is computed, as a count of elements is, may also be part of the formula.
        if numbers and not (var.producer and var.producer.operands):
            return numbers
        key = as_product, var, depth
        if key not in self._readings:
            found = tensor_type(var)
            op = self._producer(var) if found and found.dtype == DataType.FLOAT else None
            through = self._factors if as_product else self._terms
            deeper = [
                replace(reading, ops=(op, *reading.ops))
                for reading in (through(op, depth - 1) if op and depth else ())
                if op and len(reading.parts) <= _MOST_PARTS
            ]
            self._readings[key] = [*numbers, *deeper, _Reading(as_product, ((var, 1),))]
        return self._readings[key]

    def _terms(self, op: Op, depth: int) -> Iterator[_Reading]:
        x, y, *_ = *op.operands, None, None
        if op.name in ("add", "subtract") and x and y:
            sign = 1 if op.name == "add" else -1
            for a, b in itertools.product(self._read(False, x, depth), self._read(False, y, depth)):
                parts = a.parts + tuple((var, sign * factor) for var, factor in b.parts)
                yield _Reading(a.number + sign * b.number, parts, a.ops + b.ops)
        elif x and (scaling := self._scaling(op)) and scaling[1]:
            factor, bias = scaling
            for a in self._read(False, x, depth):
                parts = tuple((var, factor * own) for var, own in a.parts)
                yield _Reading(a.number * factor + bias, parts, a.ops)

    def _factors(self, op: Op, depth: int) -> Iterator[_Reading]:
        x, y, *_ = *op.operands, None, None
        if op.name in ("multiply", "divide") and x and y:
            sign = 1 if op.name == "multiply" else -1
            for a, b in itertools.product(self._read(True, x, depth), self._read(True, y, depth)):
                if b.number:
                    parts = a.parts + tuple((var, sign * exponent) for var, exponent in b.parts)
                    number = a.number * b.number if sign > 0 else a.number / b.number
                    yield _Reading(number, _gathered(parts), a.ops + b.ops)
        elif x and (scaling := self._scaling(op)) and not scaling[1]:
            for a in self._read(True, x, depth):
                yield replace(a, number=a.number * scaling[0])
        elif x and (exponent := self._exponent(op)):
            yield _Reading(1, ((x, exponent),))

    def _scaling(self, op: Op) -> tuple[float, float] | None:
        if op.name != "scale" or len(op.operands) != 2 or not self._rewriter.is_ordinary(op):
            return None
        factor, bias = self._number(op.operands[1]), op.attributes["bias"]
        if factor is None or not isinstance(bias, int | float):
            return None
        return factor, bias if op.attributes["bias_after_scale"] else bias * factor

    def _exponent(self, op: Op) -> float | None:
        if op.name == "elementwise_pow":
            return self._number(op.operands[-1])
        exponent = op.attributes.get("y") if op.name == "pow" else _POWERS.get(op.name)
        return exponent if isinstance(exponent, int | float) else None


def _gathered(parts: Sequence[tuple[Var, float]]) -> tuple[tuple[Var, float], ...]:
    """x * x is a square. But x / x is not 1, nor sqrt(x) * sqrt(x) always x."""
    whole: dict[Var, float] = {}
    others = []
    for var, exponent in parts:
        if exponent > 0 and exponent % 1 == 0:
            whole[var] = whole.get(var, 0) + exponent
        else:
            others.append((var, exponent))
    return (*whole.items(), *others)


def _orders(
    reading: _Reading, number: Number | float, patterns: Sequence[Pattern], found: Match
) -> Iterator[tuple[Match, Sequence[tuple[Var, float]]]]:
    if len(reading.parts) != len(patterns):
        return
    if isinstance(number, Number):
        found = replace(found, numbers={number.name: reading.number, **found.numbers})
        number = found.numbers[number.name]
    if _agrees(reading.number, number):
        started = replace(found, ops=found.ops + reading.ops)
        yield from ((started, parts) for parts in itertools.permutations(reading.parts))


def _agrees(given: object, expected: object) -> bool:
    if isinstance(given, int | float) and isinstance(expected, int | float):
        return math.isclose(given, expected, rel_tol=_ROUNDING)
    return given == expected
