"""Read the user's feed, and check it against the model's inputs."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from p2o_ext.errors import OptionError, quoted
from p2o_ext.graph.value import Array
from p2o_ext.options import PathArgument, as_path
from p2o_ext.results import TensorInfo


def read_feed(
    feed: Mapping[str, ArrayLike] | PathArgument,
    inputs: Sequence[TensorInfo],
    paddle_names: Sequence[str],
) -> list[Array]:
    """The arrays in the order of `inputs`. Each may be given under its ONNX or its Paddle name."""
    given = feed if isinstance(feed, Mapping) else _load(as_path(feed, "A feed that is no dict"))
    # Renaming can give one input the old name of another. Then the new name counts.
    positions = {name: i for i, name in enumerate(paddle_names)}
    if not set(given) == set(paddle_names) != {entry.name for entry in inputs}:
        positions |= {entry.name: i for i, entry in enumerate(inputs)}
    choices = f"The inputs are {', '.join(quoted(entry.name) for entry in inputs) or 'none'}."
    arrays: dict[int, Array] = {}
    for name, data in given.items():
        if name not in positions:
            raise OptionError(f"The feed has {quoted(name)}, which is no input. {choices}")
        entry = inputs[positions[name]]
        if positions[name] in arrays:
            raise OptionError(f"The feed gives input {quoted(entry.name)} under both its names.")
        arrays[positions[name]] = _fitted(data, entry)
    if missing := [quoted(entry.name) for i, entry in enumerate(inputs) if i not in arrays]:
        raise OptionError(f"The feed lacks {', '.join(missing)}. {choices}")
    return [arrays[i] for i in range(len(inputs))]


def _load(file: Path) -> dict[str, Array]:
    try:
        with file.open("rb") as stream, np.lib.npyio.NpzFile(stream) as stored:
            return dict(stored)
    except OSError as error:
        raise OptionError(f"The feed {file} cannot be read: {error.strerror or error}.") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise OptionError(
            f"The feed {file} is not an .npz file of plain arrays. Write it with "
            "numpy.savez(file, input_name=array, ...)."
        ) from None


def _fitted(data: ArrayLike, entry: TensorInfo) -> Array:
    subject = f"The feed's {quoted(entry.name)}"
    try:
        array = np.asarray(data)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "biuf":
        raise OptionError(f"{subject} is not an array of numbers.")
    with np.errstate(all="ignore"):
        converted = array.astype(entry.dtype)
    if converted.dtype.kind != "f" and not np.array_equal(converted, array):
        raise OptionError(f"{subject} has values that the input's {entry.dtype} cannot hold.")
    if array.ndim != len(entry.shape) or any(
        isinstance(wanted, int) and wanted != size
        for wanted, size in zip(entry.shape, array.shape, strict=True)
    ):
        raise OptionError(
            f"{subject} has shape {list(array.shape)}, and the model takes {list(entry.shape)}."
        )
    return converted
