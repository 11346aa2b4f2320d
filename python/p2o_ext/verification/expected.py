"""Read outputs that were recorded elsewhere, which then take the place of Paddle."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from p2o_ext.builder.value import Array
from p2o_ext.errors import OptionError, quoted
from p2o_ext.options import PathArgument, as_path
from p2o_ext.samples.arrays import as_numbers, load_arrays
from p2o_ext.verification.onnx_file import OnnxFile

#: The outputs in order or by name, or an .npz file of them.
Expected = Sequence[ArrayLike] | Mapping[str, ArrayLike] | Array | PathArgument


def read_expected(expected: Expected, file: OnnxFile, paddle_names: Sequence[str]) -> list[Array]:
    """The arrays in the order of the outputs: by their names, or else by position."""
    names = file.output_names[: len(paddle_names)]
    if isinstance(expected, np.ndarray):
        expected = [expected]
    elif isinstance(expected, str | os.PathLike) or not isinstance(expected, Mapping | Sequence):
        path = as_path(expected, "The expected results, if no dict,")
        expected = load_arrays(path, "expected results")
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
        array = as_numbers(data, f"The expected {quoted(name)}")
        # Lists, and other programs' records, rarely keep the width of a dtype.
        dtype = file.dtype_of(name) or array.dtype
        with np.errstate(all="ignore"):
            converted = array.astype(dtype)
        fits = dtype.kind == "f" or np.array_equal(converted, array)
        arrays.append(converted if fits else array)
    return arrays
