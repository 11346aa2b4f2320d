"""Build a model's engine in TensorRT for RTX, which needs no GPU, and run it if there is one."""

from __future__ import annotations

import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

Run = Callable[[dict[str, NDArray[Any]]], list[NDArray[Any]]]


def load(model: Path, inputs: list[str], outputs: list[str]) -> Run:
    import tensorrt_rtx_libs  # noqa: F401, I001 (it loads the libraries that the bindings need)
    import tensorrt_rtx_bindings

    load_in = runpy.run_path(str(Path(__file__).with_name("tensorrt.py")))["load_in"]
    run: Run = load_in(tensorrt_rtx_bindings, model, inputs, outputs)
    return run
