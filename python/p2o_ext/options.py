"""The options of an export. Each is declared here once, with its check and its flag's help."""

from __future__ import annotations

import difflib
import math
import numbers
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from numpy.typing import ArrayLike, NDArray
from onnx.defs import onnx_opset_version

from p2o_ext.errors import OptionError

LOWEST_OPSET, HIGHEST_OPSET = 7, onnx_opset_version()

PathArgument = str | os.PathLike[str]
#: Arrays by input name, or a picture or an .npz file, or a folder of such files.
Sample = Mapping[str, ArrayLike] | PathArgument
Feed = Sample | Iterable[Sample]
#: A list in order, or {old: new}.
Names = Sequence[str] | Mapping[str, str]
#: For each axis a size, a name, or None or -1 to leave it as the model has it.
Shapes = Mapping[str, Sequence[int | str | None]]
#: Whether to take the model's own steps; or a configuration file; or a list of steps.
Preprocess = bool | PathArgument | Sequence[Mapping[str, Any]]
#: (the float outputs, the outputs) -> the error on one sample.
Metric = Callable[[list[NDArray[Any]], list[NDArray[Any]]], float]
#: What an option changes: what is read, the graph, or only the file. Metadata records "graph".
Scope = Literal["source", "graph", "samples", "file"]


class AtLeast(int):
    """As an opset: the lowest from this one up at which the model converts."""


def is_text(value: object) -> bool:
    """Whether protobuf can store it: half a surrogate pair has no UTF-8."""
    return isinstance(value, str) and not re.search("[\ud800-\udfff]", value)


def check_opset(opset: object) -> None:
    if not _is_whole(opset) or opset not in range(LOWEST_OPSET, HIGHEST_OPSET + 1):
        raise OptionError(
            f"opset {opset!r} is out of range: choose a whole number from {LOWEST_OPSET} to "
            f"{HIGHEST_OPSET}, the newest that the installed onnx knows."
        )


def _is_whole(number: object) -> bool:
    return isinstance(number, numbers.Integral) and not isinstance(number, bool)


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _is_flag(value: object) -> bool:
    return getattr(value, "shape", ()) == () and value in (True, False)


def _require(holds: object, name: str, expected: str, value: object) -> None:
    if not holds:
        raise OptionError(f"{name} must be {expected}, not {value!r:.200}.")


def as_opset(value: Any, name: str = "opset") -> int:
    if isinstance(value, str) and value == "lowest":
        return AtLeast(LOWEST_OPSET)
    check_opset(value)
    return value if isinstance(value, AtLeast) else int(value)


def as_path(value: object, name: str) -> Path:
    text = os.fsdecode(value) if isinstance(value, str | os.PathLike) else ""
    _require(text and "\0" not in text, name, "a path", value)
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path's raises on a name like "~old")


def as_flag(value: Any, name: str) -> bool:
    _require(_is_flag(value), name, "True or False", value)
    return bool(value)


def as_flag_or_path(value: Any, name: str) -> Any:
    """Whatever else it may be is checked by its reader."""
    if isinstance(value, str | os.PathLike):
        return as_path(value, name)
    return value if isinstance(value, Iterable) else as_flag(value or False, name)


def as_runtime(value: Any, name: str) -> str:
    _require(isinstance(value, str), name, "a runtime's name", value)
    return str(value)


def as_op_types(value: Any, name: str) -> tuple[str, ...]:
    listed = list(value) if _is_list(value) else [] if value is None else [value]
    return tuple(sorted(set(map(str, listed))))


def as_names(value: Any, name: str) -> Names:
    is_mapping = isinstance(value, Mapping)
    names: list[Any] = (
        list(value.values()) if is_mapping else list(value) if _is_list(value) else [None]
    )
    are_names = all(isinstance(item, str) and item and item.isprintable() for item in names)
    _require(are_names, name, "a list of names or {old: new}", value)
    return dict(value) if is_mapping else names


def as_shapes(value: Any, name: str) -> Shapes:
    is_table = isinstance(value, Mapping) and all(map(_is_list, value.values()))
    _require(is_table, name, 'like {"image": [1, 3, "h", "w"]}', value)
    return {key: [_size(key, size) for size in shape] for key, shape in value.items()}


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


def as_positive(value: Any, name: str) -> float:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    _require(is_number and 0 < value < math.inf, name, "a positive finite number", value)
    return float(value)


def as_texts(value: Any, name: str) -> dict[str, str]:
    _require(isinstance(value, Mapping), name, "like {key: text}", value)
    for key, text in value.items():
        if not (key and is_text(key) and is_text(text)):
            raise OptionError(f"{name} must map keys to text, not {key!r:.80} to {text!r:.80}.")
        if key.startswith("p2o_ext."):
            raise OptionError(f"The {name} key {key!r:.80} is p2o_ext's own. Choose another.")
    return dict(value)


def as_samples(value: Any, name: str) -> Any:
    expected = "a picture, an .npz file, a folder, a feed or a list of these"
    _require(isinstance(value, Iterable | os.PathLike), name, expected, value)
    return value


def as_function(value: Any, name: str) -> Any:
    _require(callable(value), name, "a function", value)
    return value


def _option(
    default: Any,
    check: Callable[[Any, str], Any] | None,
    summary: str = "",
    metavar: str | None = None,
    scope: Scope = "graph",
) -> Any:
    """One with a summary has a flag. A default of None is not checked."""
    about = {"check": check, "summary": summary, "metavar": metavar, "scope": scope}
    return field(default=default, metadata=about)


@dataclass(frozen=True)
class Options:
    """api.export() describes them for users."""

    opset: int = _option(19, as_opset, f"{LOWEST_OPSET} to {HIGHEST_OPSET}, or lowest; default: 19")
    save_file: Path | None = _option(
        None, as_path, "default: <stem>.onnx beside the model", scope="file"
    )
    params_file: Path | None = _option(
        None, as_path, "default: found beside the model", scope="source"
    )
    input_spec: Any = _option(None, None, scope="source")
    target: str | None = _option(
        None, as_runtime, "%(runtimes)s; a version may follow, as in onnxruntime-1.24"
    )
    without: tuple[str, ...] = _option((), as_op_types, "ONNX op types not to emit", "OP")
    input_shapes: Shapes | None = _option(
        None, as_shapes, "such as image=1,3,640,640 or image=n,3,h,w", "NAME=SIZES"
    )
    input_names: Names | None = _option(
        None, as_names, "a name for each input, or OLD=NEW pairs", "NAME"
    )
    output_names: Names | None = _option(
        None, as_names, "a name for each output, or OLD=NEW pairs", "NAME"
    )
    preprocess: Preprocess = _option(
        False, as_flag_or_path, "take pictures, by the model's own steps or this file's", "FILE.yml"
    )
    fold_constants: bool = _option(
        True, as_flag, "compute at export time what does not depend on the inputs"
    )
    fuse: bool = _option(True, as_flag, "merge ops into faster ones; --no-fuse goes op by op")
    static_shapes: bool | None = _option(
        None, as_flag, "pad results whose length depends on the data; default: as the target needs"
    )
    cut_before: tuple[str, ...] = _option(
        (), as_op_types, "Paddle op types or places whose operands to return", "OP"
    )
    samples: Feed | None = _option(
        None, as_samples, "real inputs: pictures, .npz files or folders", "PATH", "samples"
    )
    int8: bool = _option(False, as_flag, "quantise, calibrated on the samples")
    fp16: bool = _option(False, as_flag, "half-precision weights and layers")
    metric: Metric | None = _option(None, as_function, scope="samples")
    tolerance: float | None = _option(
        None, as_positive, "the largest mean error that int8 or fp16 may cause", "ERROR"
    )
    clamp_inf: float | None = _option(None, as_positive, "replace infinite constants", "MAGNITUDE")
    metadata: Mapping[str, str] | None = _option(
        None, as_texts, "stored in the file; KEY=@FILE reads the text", "KEY=TEXT", "file"
    )
    copy_config: bool = _option(
        False, as_flag, "put the model's inference.yml beside the result", scope="file"
    )
    verify: bool | Feed = _option(
        False,
        as_flag_or_path,
        "compare with Paddle before saving: on this feed, the samples or generated inputs",
        "FEED",
        "file",
    )

    def __post_init__(self) -> None:
        for option in fields(self):
            value, check = getattr(self, option.name), option.metadata["check"]
            if check and not (value is None and option.default is None):
                object.__setattr__(self, option.name, check(value, option.name))
        self._check_precision()

    def _check_precision(self) -> None:
        if self.int8 and self.fp16:
            raise OptionError("int8 and fp16 cannot be combined. Choose one of them.")
        if self.int8 and self.samples is None:
            raise OptionError(
                "int8 needs samples to calibrate on. Give about 100 real inputs of the model with "
                "samples= (--samples)."
            )
        has_measure = self.metric is not None or self.tolerance is not None
        if has_measure and not ((self.int8 or self.fp16) and self.samples is not None):
            raise OptionError(
                "metric and tolerance measure int8 or fp16 on samples. Give one of those options "
                "and samples= (--samples), or leave them out."
            )
        if self.fp16 and "Cast" in self.without:
            raise OptionError(
                "fp16 keeps float32 inputs and outputs, so it cannot do without Cast."
            )

    def recorded(self) -> dict[str, Any]:
        """For the file's metadata, which holds no path."""
        chosen = {name: getattr(self, name) for name in option_names("graph")}
        return chosen | {"preprocess": self.preprocess is not False}


def option_names(*scopes: Scope) -> list[str]:
    return [x.name for x in fields(Options) if not scopes or x.metadata["scope"] in scopes]


def check_keywords(chosen: object) -> None:
    known = option_names()
    _require(isinstance(chosen, Mapping), "Options", "like {option: value}", chosen)
    for name in chosen if isinstance(chosen, Mapping) else ():
        if name not in known:
            near = difflib.get_close_matches(str(name), known, n=1, cutoff=0.5)
            remedy = f"Did you mean {near[0]}=? " if near else ""
            raise UnknownOption(
                f"{name!r:.80} is no option. {remedy}The options are {', '.join(known)}."
            )


class UnknownOption(OptionError, TypeError):
    """Python itself raises a TypeError for a keyword that a function lacks."""
