"""Convert a model with pnnx, and run it in ncnn, on the CPU and in float32."""

from __future__ import annotations

import importlib.util
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Run = Callable[[dict[str, NDArray[Any]]], list[NDArray[Any]]]
#: In the example that pnnx writes: a blob, and the axis that ncnn takes for its batch.
_BATCH_AXIS = re.compile(r"\b((?:in|out)\d+)\.numpy\((?:\), )?batch_index=(\d+)")


def load(model: Path, inputs: list[str], outputs: list[str]) -> Run:
    import ncnn

    net = ncnn.Net()
    for flag in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
        setattr(net.opt, f"use_{flag}", False)
    with tempfile.TemporaryDirectory(prefix="ncnn-", dir=Path.cwd()) as folder:
        param, weights, example = (Path(folder, name) for name in ("m.param", "m.bin", "m.py"))
        spare = [f"pnnx{kind}=pnnx.{kind}" for kind in ("param", "bin", "py", "onnx")]
        files = [f"ncnnparam={param}", f"ncnnbin={weights}", f"ncnnpy={example}", *spare]
        command = [_converter(), shutil.copy(model, Path(folder, "m.onnx")), "fp16=0", *files]
        if subprocess.run(command, cwd=folder, check=False).returncode or not example.exists():
            raise RuntimeError("pnnx cannot convert the model")
        if net.load_param(str(param)) or net.load_model(str(weights)):
            raise RuntimeError("pnnx made a layer that ncnn cannot load")
        found = _BATCH_AXIS.findall(example.read_text(encoding="utf-8"))
    batch = {blob: {"batch_index": int(axis)} for blob, axis in found}

    def run(feed: dict[str, NDArray[Any]]) -> list[NDArray[Any]]:
        results = []
        with net.create_extractor() as extractor:
            for number, name in enumerate(inputs):
                array, blob = np.ascontiguousarray(feed[name], np.float32), f"in{number}"
                extractor.input(blob, ncnn.Mat(array, **batch.get(blob, {})).clone())
            for blob in (f"out{number}" for number in range(len(outputs))):
                failed, result = extractor.extract(blob)
                if failed:
                    raise RuntimeError(f"it failed with status {failed}")
                results.append(np.array(result.numpy(**batch.get(blob, {}))))
        return results

    return run


def _converter() -> str:
    """The program inside the package, whose own import needs PyTorch."""
    package = importlib.util.find_spec("pnnx")
    program = package and package.origin and shutil.which("pnnx", path=Path(package.origin).parent)
    if not program:
        raise ImportError("pnnx is not installed")
    return program
