"""Sizes that are numbers or symbols. Equal symbols are equal at run time.

A symbol is a name, or a product such as "8*?1*?2": reshaping [n, 8, 32] to [n, -1] then gives 256.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable
from typing import TypeVar, cast

Size = int | str
Dims = tuple[Size, ...]

_Sizes = TypeVar("_Sizes", bound=tuple[Size | None, ...] | None)
_MOST_FACTORS = 16


class Symbols:
    """Makes the symbols of one graph."""

    def __init__(self) -> None:
        self._numbers = itertools.count()

    def new(self) -> str:
        return f"?{next(self._numbers)}"

    def fill(self, dims: Iterable[Size | None]) -> Dims:
        return tuple(self.new() if size is None else size for size in dims)


class Renaming:
    """Numbers symbols in the order in which it meets them, so that like shapes become equal."""

    def __init__(self) -> None:
        self._numbered: dict[str, str] = {}
        self._original: dict[str, str] = {}

    def numbered(self, sizes: _Sizes) -> _Sizes:
        return _renamed(sizes, self._number)

    def restored(self, sizes: _Sizes, symbols: Symbols) -> _Sizes:
        """A symbol that it has not met becomes a new one."""
        names = self._original
        return _renamed(sizes, lambda own: names.get(own) or names.setdefault(own, symbols.new()))

    def _number(self, symbol: str) -> str:
        if not (own := self._numbered.get(symbol)):
            own = self._numbered[symbol] = f"?s{len(self._numbered)}"
            self._original[own] = symbol
        return own


def _renamed(sizes: _Sizes, rename: Callable[[str], str]) -> _Sizes:
    def renamed(size: str) -> Size | None:
        if "*" not in size:
            return rename(size)
        return product(rename(part) if part[0] == "?" else part for part in size.split("*"))

    listed = cast("tuple[Size | None, ...]", sizes or ())
    if str not in map(type, listed):
        return sizes
    return cast(
        _Sizes, tuple([renamed(size) if isinstance(size, str) else size for size in listed])
    )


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
    if (numbers := fixed(listed)) is not None:
        return _spell(math.prod(numbers), Counter())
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
    is_fixed = None not in listed and str not in map(type, listed)
    return cast("tuple[int, ...]", listed) if is_fixed else None


def common(
    first: tuple[Size | None, ...] | None, second: tuple[Size | None, ...] | None
) -> tuple[Size | None, ...] | None:
    """What holds of a tensor that has one shape or the other."""
    if first is None or second is None or len(first) != len(second):
        return None
    return tuple(a if a == b else None for a, b in zip(first, second, strict=True))
