"""Choose the runtime that runs the ONNX file."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import numpy as np

from p2o_ext.builder.value import Array
from p2o_ext.errors import ExportError, OptionError, quoted
from p2o_ext.verification.compare import Tolerance

FLOAT32, FLOAT16 = Tolerance(rtol=1e-3, atol=1e-6), Tolerance(rtol=2e-2, atol=1e-4, leak=4e-3)
#: For convolutions by Winograd's method, and approximate exponentials.
_INEXACT = Tolerance(rtol=3e-3, atol=1e-5, leak=1e-4)


@dataclass(frozen=True)
class Runtime:
    name: str  # Of its target, and of its adapter in runtimes/.
    title: str
    modules: tuple[str, ...]
    #: What to install, and other packages that hold the same module.
    packages: tuple[str, ...]
    tolerance: Tolerance = FLOAT32
    #: Whether results have the dtypes and ranks that the file declares.
    keeps_types: bool = False

    def __str__(self) -> str:
        return f"{self.title} {self.version}"

    @property
    def adapter(self) -> Path:
        return Path(__file__).parents[1] / "runtimes" / f"{self.name}.py"

    @property
    def is_installed(self) -> bool:
        return all(map(importlib.util.find_spec, self.modules))

    @functools.cached_property
    def version(self) -> str:
        found = (x.version for name in self.packages for x in metadata.distributions(name=name))
        return next(found, "(version unknown)")

    def restored(self, got: Array, dtype: np.dtype[np.generic], shape: tuple[int, ...]) -> Array:
        """Undoes the narrowing of a dtype, and of a shape, where that loses nothing."""
        if self.keeps_types:
            return got
        is_squeezed_alike = got.squeeze().shape == tuple(size for size in shape if size != 1)
        if (got.size == 0 and 0 in shape) or is_squeezed_alike:
            got = got.reshape(shape)
        with np.errstate(all="ignore"):
            widened = got.astype(dtype)
        return widened if dtype.kind == "f" or np.array_equal(widened, got) else got


_ORT = ("onnxruntime", "onnxruntime-gpu", "onnxruntime-openvino", "onnxruntime-directml")
_OPENCV = tuple(f"opencv{a}-python{b}" for a in ("", "-contrib") for b in ("-headless", ""))
_RTX = ("tensorrt-rtx", "tensorrt-rtx-cu13-bindings", "tensorrt-rtx-cu12-bindings")
ONNXRUNTIME = Runtime("onnxruntime", "onnxruntime", ("onnxruntime",), _ORT, keeps_types=True)
_RUNTIMES = {
    runtime.name: runtime
    for runtime in (
        ONNXRUNTIME,
        Runtime("onnxruntime_cuda", "onnxruntime", ("onnxruntime",), _ORT, keeps_types=True),
        Runtime("openvino", "OpenVINO", ("openvino",), ("openvino",)),
        Runtime("mnn", "MNN", ("MNN",), ("MNN",), _INEXACT),
        Runtime("opencv", "OpenCV", ("cv2",), _OPENCV),
        Runtime(
            "tensorrt", "TensorRT", ("tensorrt",), ("tensorrt", "tensorrt-cu13", "tensorrt-cu12")
        ),
        Runtime("tensorrt_rtx", "TensorRT for RTX", ("tensorrt_rtx_bindings",), _RTX),
        Runtime("rknn", "RKNN Toolkit", ("rknn",), ("rknn-toolkit2",), FLOAT16),
        Runtime("ncnn", "ncnn", ("ncnn", "pnnx"), ("ncnn",), _INEXACT),
    )
}


@dataclass(frozen=True)
class Choice:
    runtime: Runtime
    #: The runtime that was wanted, if it is another.
    missing: str | None = None
    note: str | None = None

    def as_run(self, remarks: Sequence[str]) -> tuple[str, str | None]:
        """What gave the numbers and what did not. Without a GPU, an adapter uses the CPU."""
        said = " ".join(remarks)
        if "the numbers are onnxruntime's" in said:
            return str(ONNXRUNTIME), str(self.runtime)
        if "the numbers are the CPU provider's" in said:
            return str(self.runtime), "its CUDA provider"
        return str(self.runtime), self.missing


def choose_runtime(asked: str | None, target: object) -> Choice:
    """`target` is the one that the file was exported for."""
    wanted = asked if asked is not None else target or ONNXRUNTIME.name
    name, _, version = str(wanted).lower().partition("-")
    runtime = _RUNTIMES.get(name)
    if asked is not None and not runtime:
        raise OptionError(
            f"runtime {quoted(asked)} is not known. Choose from {', '.join(_RUNTIMES)}."
        )
    if runtime and runtime.is_installed:
        if not version or f"{runtime.version}.".startswith(f"{version}."):
            return Choice(runtime)
        note = f"The installed {runtime} ran the file, not version {version:.20}."
        return Choice(runtime, f"{runtime.title} {version:.20}", note)
    if asked is None and ONNXRUNTIME.is_installed:
        note = f"The file's target {quoted(wanted)} is not installed, so onnxruntime ran it."
        return Choice(ONNXRUNTIME, runtime.title if runtime else quoted(wanted), note)
    missing = runtime or ONNXRUNTIME
    needs = " and ".join([missing.packages[0], *missing.modules[1:]])
    raise ExportError(f"Verifying in {missing.title} needs {needs}. Install it with pip.")
