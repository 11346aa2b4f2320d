"""What the public functions return."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class TensorInfo:
    """An input or output. A size that is known only at run time is its name, or None."""

    name: str
    dtype: str
    shape: tuple[int | str | None, ...]


@dataclass(frozen=True)
class OpInfo:
    """How often a Paddle op was converted by one source on one rung."""

    op: str
    count: int
    source: str  # "user", "table", or "host" for paddle2onnx.
    rung: int | None  # The opset of the rule that was used. paddle2onnx has none.


@dataclass(frozen=True)
class Blocker:
    """An op that cannot be converted."""

    op: str
    place: str
    reason: str
    lowest_opset: int | None  # None if no opset would do.


@dataclass(frozen=True)
class Precision:
    """What int8 or float16 has cost."""

    #: The mean of the metric on samples that calibration did not use. None without samples.
    error: float | None
    tolerance: float | None
    samples: int
    #: The places of the layers that were left in float32, each with the reason.
    kept_float: Mapping[str, str]


@dataclass(frozen=True)
class Export(os.PathLike[str]):
    """An ONNX model that has been written. It can be used as its path."""

    path: Path
    opset: int
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    ops: tuple[OpInfo, ...]
    warnings: tuple[str, ...]
    precision: Precision | None = None
    #: What `verify` found, for the command's last line.
    _verdict: str = field(default="", repr=False, compare=False)

    def __fspath__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class Inspection:
    """What an export would do."""

    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    ops: tuple[OpInfo, ...]
    blockers: tuple[Blocker, ...]
    lowest_opset: int | None  # At which the whole model converts, with the same options.
