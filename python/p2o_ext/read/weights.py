"""Index a weights file, and read each tensor only when it is needed."""

from __future__ import annotations

import math
import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from onnx_ir import DataType

from p2o_ext import limits
from p2o_ext.errors import ExportError, quoted
from p2o_ext.program import TensorType
from p2o_ext.read import dtypes

_LONGEST_DESCRIPTION = 1024
_REMEDY = "Use the weights that were saved with this model, or copy them again."


@dataclass(frozen=True)
class Weight:
    path: Path
    offset: int
    dtype: DataType
    shape: tuple[int, ...]
    stamp: tuple[int, int, int]  # Of the file when it was indexed.

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def read(self) -> NDArray[Any]:
        with self.path.open("rb") as file:
            data = np.fromfile(file, self.dtype.numpy(), self.size, offset=self.offset)
            if _stamp(file) != self.stamp:
                raise ExportError(f"{self.path} changed during the export. Export again.")
        return data.reshape(self.shape)


def index_file(path: Path, names: Sequence[str]) -> dict[str, Weight]:
    """The tensors of a file that holds exactly those of `names`, in that order."""
    weights = {}
    with path.open("rb") as file:
        stamp = _stamp(file)
        for name in names:
            try:
                weights[name] = _next_weight(file, path, stamp)
            except EOFError:
                raise ExportError(
                    f"{path} is truncated: it ends at weight {quoted(name)}, number "
                    f"{len(weights) + 1} of {len(names)}. {_REMEDY}"
                ) from None
            except ValueError as error:
                raise ExportError(
                    f"{path} is damaged, or is not a Paddle weights file: at weight "
                    f"{quoted(name)}, {error}. {_REMEDY}"
                ) from None
        if surplus := stamp[0] - file.tell():
            raise ExportError(
                f"{path} is too long: {surplus:,} bytes follow the {len(names)} weights that the "
                f"model has. {_REMEDY}"
            )
    return weights


def check_types(weights: Mapping[str, Weight], declared: Mapping[str, TensorType]) -> None:
    for name, expected in declared.items():
        weight = weights[name]
        fits = len(weight.shape) == len(expected.shape) and all(
            wanted in (None, size)
            for size, wanted in zip(weight.shape, expected.shape, strict=True)
        )
        # Paddle 2.4 and older had no 0-D tensors, and later versions load either as the other.
        both_single = {weight.shape, expected.shape} == {(), (1,)}
        if weight.dtype != expected.dtype or not (fits or both_single):
            raise ExportError(
                f"{weight.path} does not match the model: weight {quoted(name)} is "
                f"{dtypes.NAME[weight.dtype]} of shape {list(weight.shape)}, and the model has "
                f"{dtypes.NAME[expected.dtype]} of shape {list(expected.shape)}. {_REMEDY}"
            )


def _stamp(file: BinaryIO) -> tuple[int, int, int]:
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns, status.st_ino


def _take(file: BinaryIO, count: int) -> bytes:
    data = file.read(count)
    if len(data) < count:
        raise EOFError
    return data


def _next_weight(file: BinaryIO, path: Path, stamp: tuple[int, int, int]) -> Weight:
    version, levels = struct.unpack("<IQ", _take(file, 12))
    if version or levels > limits.RANK:
        raise ValueError("the header is not that of a tensor")
    for _ in range(levels):  # A LoD, which only the ops over sequences read.
        [length] = struct.unpack("<Q", _take(file, 8))
        file.seek(min(file.tell() + length, stamp[0]))
    tensor_version, length = struct.unpack("<Ii", _take(file, 8))
    if tensor_version or not 0 < length <= _LONGEST_DESCRIPTION:
        raise ValueError("the header is not that of a tensor")
    dtype, shape = _parse_description(_take(file, length))
    weight = Weight(path, file.tell(), dtype, shape, stamp)
    end = weight.offset + weight.size * int(dtype.itemsize)
    if end > stamp[0]:
        raise EOFError
    file.seek(end)
    return weight


def _varints(data: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield number
            number = shift = 0


def _parse_description(data: bytes) -> tuple[DataType, tuple[int, ...]]:
    """A TensorDesc message is all varints: tag 8 and the dtype, then tag 16 before each size."""
    numbers = list(_varints(data))
    tags, values = numbers[::2], numbers[1::2]
    if not values or tags != [8] + [16] * (len(values) - 1) or values[0] not in dtypes.BY_NUMBER:
        raise ValueError("the dtype or shape cannot be read")
    shape = tuple(values[1:])
    if len(shape) > limits.RANK or math.prod(filter(None, shape)) >= 2**56:
        raise ValueError("the shape is impossibly large")
    return dtypes.BY_NUMBER[values[0]], shape
