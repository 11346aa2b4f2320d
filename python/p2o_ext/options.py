"""The options of an export, checked before any work is done."""

from __future__ import annotations

import numbers
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from p2o_ext.errors import OptionError

LOWEST_OPSET, HIGHEST_OPSET = 7, 21

PathArgument = str | os.PathLike[str]


@dataclass(frozen=True)
class Options:
    opset: int = 19
    params_file: PathArgument | None = None
    without: Iterable[str] = ()

    def __post_init__(self) -> None:
        check_opset(self.opset)


def check_opset(opset: object) -> None:
    is_whole = isinstance(opset, numbers.Integral) and not isinstance(opset, bool)
    if not is_whole or opset not in range(LOWEST_OPSET, HIGHEST_OPSET + 1):
        raise OptionError(
            f"opset {opset!r} is out of range: choose a whole number from {LOWEST_OPSET} to "
            f"{HIGHEST_OPSET}."
        )


def as_path(given: object, what: str) -> Path:
    if (
        not isinstance(given, str | os.PathLike)
        or not os.fspath(given)
        or "\0" in os.fsdecode(given)
    ):
        raise OptionError(f"{what} must be a path, not {given!r:.80}.")
    return Path(os.fsdecode(given)).expanduser()
