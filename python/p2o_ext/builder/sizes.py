"""Sizes that are numbers or symbols. Equal symbols are equal at run time.

A symbol is a name, or a product such as "8*?1*?2": reshaping [n, 8, 32] to [n, -1] then gives 256.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterable

Size = int | str
Dims = tuple[Size, ...]

_MOST_FACTORS = 16


class Symbols:
    """Makes the symbols of one graph."""

    def __init__(self) -> None:
        self._numbers = itertools.count()

    def new(self) -> str:
        return f"?{next(self._numbers)}"

    def fill(self, dims: Iterable[Size | None]) -> Dims:
        return tuple(self.new() if size is None else size for size in dims)


def _factors(sizes: Iterable[Size]) -> tuple[int, Counter[str]]:
    parts = [part for size in sizes for part in str(size).split("*")]
    number = math.prod(int(part) for part in parts if not part.startswith("?"))
    return number, Counter(part for part in parts if part.startswith("?"))


def _spell(number: int, symbols: Counter[str]) -> Size | None:
    if not -(2**63) <= number < 2**63 or symbols.total() > _MOST_FACTORS:
        return None
    if not symbols or number == 0:
        return number
    if number < 0:  # A symbol is never negative, so it cannot turn out to be Reshape's -1.
        return None
    return "*".join([str(number)] * (number != 1) + sorted(symbols.elements()))


def product(sizes: Iterable[Size | None]) -> Size | None:
    listed = list(sizes)
    present = [size for size in listed if size is not None]
    return _spell(*_factors(present)) if len(present) == len(listed) else None


def quotient(dividend: Size | None, divisor: Size | None) -> Size | None:
    """None unless the division is exact whatever the symbols stand for."""
    if dividend is None or divisor is None:
        return None
    (top, above), (bottom, below) = _factors([dividend]), _factors([divisor])
    if bottom == 0 or top % bottom or below - above:
        return None
    return _spell(top // bottom, above - below)


def fixed(dims: Iterable[Size | None] | None) -> tuple[int, ...] | None:
    """The sizes, if all of them are numbers."""
    if dims is None:
        return None
    listed = tuple(dims)
    numbers = tuple(size for size in listed if isinstance(size, int))
    return numbers if len(numbers) == len(listed) else None


def common(
    first: tuple[Size | None, ...] | None, second: tuple[Size | None, ...] | None
) -> tuple[Size | None, ...] | None:
    """What holds of a tensor that has one shape or the other."""
    if first is None or second is None or len(first) != len(second):
        return None
    return tuple(a if a == b else None for a, b in zip(first, second, strict=True))
