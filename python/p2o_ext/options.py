"""The options of an export, checked before any work is done."""

from __future__ import annotations

import math
import numbers
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike
from onnx.defs import onnx_opset_version

from p2o_ext.errors import OptionError

LOWEST_OPSET, HIGHEST_OPSET = 7, onnx_opset_version()

PathArgument = str | os.PathLike[str]
#: Arrays by input name, or an .npz file of them.
Feed = Mapping[str, ArrayLike] | PathArgument
#: A list in order, or {old: new}.
Names = Sequence[str] | Mapping[str, str]
#: For each axis a size, a name, or None or -1 to leave it as the model has it.
Shapes = Mapping[str, Sequence[int | str | None]]


class AtLeast(int):
    """As an opset: the lowest from this one up at which the model converts."""


@dataclass(frozen=True)
class Options:
    """The options that shape the graph. The model's metadata records them."""

    opset: int = 19
    target: str | None = None
    without: Iterable[str] = ()
    input_shapes: Shapes | None = None
    input_names: Names | None = None
    output_names: Names | None = None
    fold_constants: bool = True
    fp16: bool = False
    clamp_inf: float | None = None
    static_shapes: bool | None = None
    cut_before: Iterable[str] = ()
    fuse: bool = True

    def __post_init__(self) -> None:
        for flag in ("fold_constants", "fp16", "fuse"):
            if getattr(self, flag) not in (True, False):
                raise OptionError(f"{flag} must be True or False, not {getattr(self, flag)!r}.")
        if self.static_shapes not in (True, False, None):
            raise OptionError(
                f"static_shapes must be True, False or None, not {self.static_shapes!r}."
            )
        if not isinstance(self.target, str | None):
            raise OptionError(f"target must be a runtime's name, not {self.target!r}.")
        plain = {
            "opset": as_opset(self.opset),
            "without": _op_types(self.without),
            "input_shapes": _shapes(self.input_shapes),
            "input_names": _names(self.input_names, "input_names"),
            "output_names": _names(self.output_names, "output_names"),
            "fold_constants": bool(self.fold_constants),
            "fp16": bool(self.fp16),
            "clamp_inf": _magnitude(self.clamp_inf),
            "static_shapes": None if self.static_shapes is None else bool(self.static_shapes),
            "cut_before": _op_types(self.cut_before),
            "fuse": bool(self.fuse),
        }
        for name, value in plain.items():
            object.__setattr__(self, name, value)
        if self.fp16 and "Cast" in self.without:
            raise OptionError(
                "fp16 keeps float32 inputs and outputs, so it cannot do without Cast."
            )


@dataclass(frozen=True)
class Delivery:
    """The options of an export that leave the graph as it is."""

    save_file: Path | None
    verify: bool | Feed
    metadata: Mapping[str, str]
    copy_config: bool

    def __post_init__(self) -> None:
        if self.copy_config not in (True, False):
            raise OptionError(f"copy_config must be True or False, not {self.copy_config!r}.")
        if not isinstance(self.metadata, Mapping):
            raise OptionError(f"metadata must be like {{key: text}}, not {self.metadata!r:.80}.")
        for key, text in self.metadata.items():
            if not (key and is_text(key) and is_text(text)):
                raise OptionError(
                    f"metadata must map keys to text, not {key!r:.80} to {text!r:.80}."
                )
            if key.startswith("p2o_ext."):
                raise OptionError(f"The metadata key {key!r:.80} is p2o_ext's own. Choose another.")


def as_opset(given: Any) -> int:
    if isinstance(given, str) and given == "lowest":
        return AtLeast(LOWEST_OPSET)
    check_opset(given)
    return given if isinstance(given, AtLeast) else int(given)


def is_text(given: object) -> bool:
    """Whether protobuf can store it: half a surrogate pair has no UTF-8."""
    return isinstance(given, str) and not re.search("[\ud800-\udfff]", given)


def check_opset(opset: object) -> None:
    if not _is_whole(opset) or opset not in range(LOWEST_OPSET, HIGHEST_OPSET + 1):
        raise OptionError(
            f"opset {opset!r} is out of range: choose a whole number from {LOWEST_OPSET} to "
            f"{HIGHEST_OPSET}, the newest that the installed onnx knows."
        )


def as_path(given: object, what: str) -> Path:
    text = os.fsdecode(given) if isinstance(given, str | os.PathLike) else ""
    if not text or "\0" in text:
        raise OptionError(f"{what} must be a path, not {given!r:.80}.")
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path's raises on a name like "~old")


def _is_whole(number: object) -> bool:
    return isinstance(number, numbers.Integral) and not isinstance(number, bool)


def _is_list(given: object) -> bool:
    return isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)


def _op_types(given: Any) -> tuple[str, ...]:
    listed = list(given) if _is_list(given) else [] if given is None else [given]
    return tuple(sorted(set(map(str, listed))))


def _names(given: Any, option: str) -> Names | None:
    if given is None:
        return None
    is_mapping = isinstance(given, Mapping)
    names: list[Any] = (
        list(given.values()) if is_mapping else list(given) if _is_list(given) else [None]
    )
    if not all(isinstance(name, str) and name and name.isprintable() for name in names):
        raise OptionError(f"{option} must be a list of names or {{old: new}}, not {given!r:.200}.")
    return dict(given) if is_mapping else names


def _shapes(given: Any) -> Shapes | None:
    if given is None:
        return None
    if not isinstance(given, Mapping) or not all(map(_is_list, given.values())):
        raise OptionError(
            f'input_shapes must be like {{"image": [1, 3, "h", "w"]}}, not {given!r:.200}.'
        )
    return {name: [_size(name, size) for size in shape] for name, shape in given.items()}


def _size(name: str, size: Any) -> int | str | None:
    if size is None or (_is_whole(size) and size == -1):
        return None
    if _is_whole(size) and 0 <= size < 2**62:
        return int(size)
    if isinstance(size, str) and size.isprintable() and size and not size.lstrip("-").isdigit():
        return size
    raise OptionError(
        f"input_shapes gives {name!r} the size {size!r}. Use zero or a positive whole number, a "
        "name for a dynamic axis, or None to leave the axis as it is."
    )


def _magnitude(given: Any) -> float | None:
    if given is None:
        return None
    if (
        isinstance(given, bool)
        or not isinstance(given, numbers.Real)
        or not 0 < float(given) < math.inf
    ):
        raise OptionError(
            f"clamp_inf must be a positive finite number, such as 1e4, not {given!r}."
        )
    return float(given)
