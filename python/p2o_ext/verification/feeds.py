"""Read the user's feed and expected results, and check them against the model's ends."""

from __future__ import annotations

import os
import zipfile
import zlib
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from p2o_ext.builder.value import Array
from p2o_ext.errors import OptionError, quoted
from p2o_ext.options import PathArgument, as_path
from p2o_ext.results import TensorInfo
from p2o_ext.verification.onnx_file import OnnxFile

#: The outputs in order or by name, or an .npz file of them.
Expected = Sequence[ArrayLike] | Mapping[str, ArrayLike] | Array | PathArgument


def read_feed(
    feed: Mapping[str, ArrayLike] | PathArgument,
    inputs: Sequence[TensorInfo],
    paddle_names: Sequence[str],
    dropped: Collection[str] = (),
) -> list[Array]:
    """The arrays in the order of `inputs`. Each may be given under its ONNX or its Paddle name.

    The inputs that a cut has `dropped` may be there too.
    """
    whole = feed if isinstance(feed, Mapping) else _load(feed, "feed")
    unused = set(dropped) - {entry.name for entry in inputs}
    given = {name: data for name, data in whole.items() if name not in unused}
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


def read_expected(expected: Expected, file: OnnxFile, paddle_names: Sequence[str]) -> list[Array]:
    """The arrays in the order of the outputs: by their names, or else by position."""
    names = file.output_names[: len(paddle_names)]
    if isinstance(expected, np.ndarray):
        expected = [expected]
    elif isinstance(expected, str | os.PathLike) or not isinstance(expected, Mapping | Sequence):
        expected = _load(expected, "expected results")
    if isinstance(expected, Mapping):
        numbered = [[f"{stem}{i}" for i in range(len(names))] for stem in ("arr_", "out")]
        keys = next((x for x in (names, paddle_names, *numbered) if set(x) == set(expected)), None)
        if keys is None:
            raise OptionError(
                f"`expected` has {', '.join(map(quoted, expected)) or 'nothing'}, and the outputs "
                f"are {', '.join(map(quoted, names))}. Key each by its name, or give a list."
            )
        expected = [expected[key] for key in keys]
    if len(expected) != len(names):
        raise OptionError(
            f"`expected` has {len(expected)} arrays, and the model {len(names)} outputs."
        )
    arrays = []
    for name, data in zip(names, expected, strict=True):
        array = _numbers(data, f"The expected {quoted(name)}")
        # Lists, and other programs' records, rarely keep the width of a dtype.
        dtype = file.dtype_of(name) or array.dtype
        with np.errstate(all="ignore"):
            converted = array.astype(dtype)
        fits = dtype.kind == "f" or np.array_equal(converted, array)
        arrays.append(converted if fits else array)
    return arrays


def _load(given: object, what: str) -> dict[str, Array]:
    file = as_path(given, f"The {what}, if no dict,")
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


def _numbers(data: ArrayLike, subject: str) -> Array:
    try:
        array = np.asarray(data)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "biuf":
        raise OptionError(f"{subject} is not an array of numbers.")
    return array


def _fitted(data: ArrayLike, entry: TensorInfo) -> Array:
    subject = f"The feed's {quoted(entry.name)}"
    array = _numbers(data, subject)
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
