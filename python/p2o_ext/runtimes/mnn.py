"""Convert a model for MNN, and run it on the CPU. MNN has only float32 and int32."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Run = Callable[[dict[str, NDArray[Any]]], list[NDArray[Any]]]


def load(model: Path, inputs: list[str], outputs: list[str]) -> Run:
    import _tools  # The converter itself. Its wrapper, MNN.tools, reports each use.
    from MNN import expr, nn

    folder = tempfile.TemporaryDirectory(prefix="mnn-", dir=Path.cwd())
    converted = Path(folder.name, "model.mnn")
    _tools.mnnconvert(["", "-f", "ONNX", "--modelFile", str(model), "--MNNModel", str(converted)])
    if not converted.is_file():
        raise RuntimeError("its converter refused the model")
    module = nn.load_module_from_file(
        str(converted), inputs, outputs, precision_mode=expr.PrecisionMode.High, thread_num=1
    )

    def variable(array: NDArray[Any]) -> Any:
        is_float = array.dtype.kind == "f"
        kind = expr.float if is_float else expr.int
        if array.size == 0:
            return expr.placeholder(array.shape, expr.NCHW, kind)
        narrowed = np.ascontiguousarray(array, np.float32 if is_float else np.int32)
        return expr.const(narrowed, array.shape, expr.NCHW, kind)

    def array(result: Any) -> NDArray[Any]:
        plain = expr.convert(result, expr.NCHW)
        if 0 in plain.shape:
            return np.empty(plain.shape, np.float32)
        return np.array(plain.read()).reshape(plain.shape)

    # The folder lasts as long as this function: large weights are read from it when first used.
    def run(feed: dict[str, NDArray[Any]], _folder: object = folder) -> list[NDArray[Any]]:
        results = module.forward([variable(feed[name]) for name in inputs])
        if len(results) != len(outputs):
            raise RuntimeError("it gave no result")
        return [array(result) for result in results]

    return run
