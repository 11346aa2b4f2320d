"""Read the user's arrays, and check a feed against a model's inputs."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from p2o_ext.errors import OptionError, quoted
from p2o_ext.results import TensorInfo


def load_arrays(file: Path, what: str = "feed") -> dict[str, NDArray[Any]]:
    try:
        with file.open("rb") as stream, np.lib.npyio.NpzFile(stream) as stored:
            return dict(stored)
    except OSError as error:
        raise OptionError(f"The {what} {file} cannot be read: {error.strerror or error}.") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise OptionError(
            f"{file}, given as the {what}, is not an .npz file of plain arrays. Write it with "
            "numpy.savez(file, name=array, ...)."
        ) from None


def as_numbers(data: ArrayLike, subject: str) -> NDArray[Any]:
    try:
        array = np.asarray(data)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "biuf":
        raise OptionError(f"{subject} is not an array of numbers.")
    return array


def fit_feed(
    feed: Mapping[str, ArrayLike],
    inputs: Sequence[TensorInfo],
    paddle_names: Sequence[str],
    dropped: Collection[str] = (),
) -> dict[str, NDArray[Any]]:
    """The arrays in the order of `inputs`. Each may be given under its ONNX or its Paddle name.

    The inputs that a cut has `dropped` may be there too.
    """
    names = [entry.name for entry in inputs]
    unused = set(dropped) - set(names)
    given = {name: data for name, data in feed.items() if name not in unused}
    # Renaming can give one input the old name of another. Then the new name counts.
    positions = {name: i for i, name in enumerate(paddle_names)}
    if not set(given) == set(paddle_names) != set(names):
        positions |= {name: i for i, name in enumerate(names)}
    choices = f"The inputs are {', '.join(map(quoted, names)) or 'none'}."
    arrays: dict[str, NDArray[Any]] = {}
    for name, data in given.items():
        if name not in positions:
            raise OptionError(f"The feed has {quoted(name)}, which is no input. {choices}")
        entry = inputs[positions[name]]
        if entry.name in arrays:
            raise OptionError(f"The feed gives input {quoted(entry.name)} under both its names.")
        arrays[entry.name] = _fitted(data, entry)
    if missing := [quoted(name) for name in names if name not in arrays]:
        raise OptionError(f"The feed lacks {', '.join(missing)}. {choices}")
    return {name: arrays[name] for name in names}


def has_shape(array: NDArray[Any], entry: TensorInfo) -> bool:
    return array.ndim == len(entry.shape) and all(
        wanted == size or not isinstance(wanted, int)
        for wanted, size in zip(entry.shape, array.shape, strict=True)
    )


def _fitted(data: ArrayLike, entry: TensorInfo) -> NDArray[Any]:
    subject = f"The feed's {quoted(entry.name)}"
    array = as_numbers(data, subject)
    if array.dtype != entry.dtype:
        array = _cast(array, np.dtype(entry.dtype), subject, has_dtype=hasattr(data, "dtype"))
    if not has_shape(array, entry):
        raise OptionError(
            f"{subject} has shape {list(array.shape)}, and the model takes {list(entry.shape)}."
        )
    return array


def _cast(array: NDArray[Any], dtype: np.dtype[Any], subject: str, has_dtype: bool) -> NDArray[Any]:
    """A cast may round a float. It may not change what the numbers stand for."""
    to_float = dtype.kind == "f"
    # Pixels, sound and masks, as opposed to a few sizes that were written without a point.
    is_raw = array.dtype.kind != "f" and (array.itemsize <= 2 or array.ndim > 2)
    if to_float and has_dtype and is_raw:
        raise OptionError(
            f"{subject} is {array.dtype} and the input is {dtype}, so it seems not to be "
            f"pre-processed. Scale it as the model expects and give it as {dtype}, or give a "
            "picture's file, which goes through the model's own steps."
        )
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
        if to_float and array.dtype.kind == "f":
            is_held = np.array_equal(np.isfinite(converted), np.isfinite(array))
        else:
            is_held = np.array_equal(converted, array) and np.array_equal(
                converted.astype(array.dtype), array
            )
    if not is_held:
        raise OptionError(
            f"{subject} has values that the input's {dtype} cannot hold. Give it as {dtype}."
        )
    return converted
