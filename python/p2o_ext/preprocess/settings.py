"""The keys of one configured step. Each is read or ignored by name, and a leftover is refused."""

from __future__ import annotations

import math
import numbers
import reprlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NoReturn, TypeVar

import numpy as np

from p2o_ext.errors import OptionError, quoted
from p2o_ext.read.config import Config

LARGEST_SIDE = 16_384

_T = TypeVar("_T")


class Settings:
    """A key whose value is null counts as missing."""

    def __init__(self, entry: Any, config: Config) -> None:
        """`entry` is {name: settings} or {"type": name, **settings}."""
        self.config = config
        self.source = str(config.file or "preprocess")
        name, values = None, None
        if isinstance(entry, Mapping) and "type" in entry:
            name, values = entry["type"], {k: v for k, v in entry.items() if k != "type"}
        elif isinstance(entry, Mapping) and len(entry) == 1:
            [(name, values)] = entry.items()
        if not isinstance(name, str) or not isinstance(values, Mapping | None):
            raise OptionError(
                f"{self.source} has the step {reprlib.repr(entry)}. Write each like "
                '{"ResizeImage": {"resize_short": 256}}.'
            )
        self.name = name
        self._values = dict(values or {})
        self._unread = dict.fromkeys(self._values)

    def has(self, key: str) -> bool:
        self.ignore(key)
        return self._values.get(key) is not None

    def mentions(self, key: str) -> bool:
        """Even as null."""
        return key in self._values

    def is_off(self, key: str) -> bool:
        """The toolkits also write 0 and -1 for "none"."""
        return self._get(key, 0) in (0, -1, [-1, -1])

    def ignore(self, *keys: str) -> None:
        for key in keys:
            self._unread.pop(key, None)

    def finish(self) -> None:
        for key in self._unread:
            raise OptionError(
                f"{self.name} in {self.source} has the key {quoted(key)}, which p2o_ext does not "
                "know for this step. Correct it, or remove it if it changes nothing."
            )

    def refuse(self, key: str, expected: str) -> NoReturn:
        found = f"is {reprlib.repr(self._values[key])}" if self.has(key) else "is missing"
        raise OptionError(f"{key} of {self.name} in {self.source} {found}. Give {expected}.")

    def _get(self, key: str, default: Any) -> Any:
        value = self._values[key] if self.has(key) else default
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else value

    def choice(self, key: str, choices: Mapping[Any, _T], default: Any) -> _T:
        """Text is matched in either case."""
        value = self._get(key, default)
        by_text = {str(choice).lower(): result for choice, result in choices.items()}
        if not isinstance(value, str | int) or str(value).lower() not in by_text:
            self.refuse(key, " or ".join(map(repr, choices)))
        return by_text[str(value).lower()]

    def flag(self, key: str, default: bool) -> bool:
        return self.choice(key, {True: True, False: False, "1": True, "0": False}, default)

    def require(self, key: str, value: object) -> None:
        self.choice(key, {value: None}, value)

    def side(self, key: str, default: int | None = None) -> int:
        if not _is_side(value := self._get(key, default)):
            self.refuse(key, f"a whole number from 1 to {LARGEST_SIDE}")
        return int(value)

    def optional_side(self, key: str) -> int | None:
        return None if self.is_off(key) else self.side(key)

    def sides(self, key: str, default: Sequence[int] | None = None, count: int = 2) -> list[int]:
        value = self._get(key, default)
        listed = value if isinstance(value, list | tuple) else [value] * count
        if len(listed) != count or not all(map(_is_side, listed)):
            self.refuse(key, f"{count} whole numbers from 1 to {LARGEST_SIDE}")
        return list(map(int, listed))

    def number(self, key: str, default: float) -> float:
        if (number := _number(self._get(key, default))) is None:
            self.refuse(key, "a number, or a fraction such as 1./255.")
        return number

    def per_channel(self, key: str, default: Sequence[float] | float) -> tuple[float, ...]:
        value = self._get(key, default)
        listed = value if isinstance(value, list | tuple) else [value]
        found = tuple(x for x in map(_number, listed) if x is not None)
        if len(found) != len(listed) or len(found) not in (1, 3):
            self.refuse(key, "one number, or three")
        return found * (3 // len(found))


def _is_side(value: Any) -> bool:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return is_number and 1 <= value <= LARGEST_SIDE and value == int(value)


def _number(value: Any) -> float | None:
    """The toolkits hand text such as "1./255." to eval."""
    if isinstance(value, str | numbers.Real) and not isinstance(value, bool):
        with suppress(ValueError, ArithmeticError):
            top, slash, bottom = str(value).partition("/")
            number = float(top) / float(bottom if slash else 1)
            return number if math.isfinite(number) else None
    return None
