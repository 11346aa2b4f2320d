"""Have a worker run the ONNX file in a runtime."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from p2o_ext.builder.value import Array
from p2o_ext.errors import ExportError, quoted
from p2o_ext.verification.exchange import PATIENCE, RunFailed, Sample, load_arrays
from p2o_ext.verification.onnx_file import OnnxFile
from p2o_ext.verification.runtime import ONNXRUNTIME, Runtime
from p2o_ext.worker.client import JobFailed, Worker

_NO_KERNEL = re.compile(r"Could not find an implementation for (\w+)")
_UNKNOWN_OP = re.compile(r"(\S+?)\(-?\d+\) is not a registered function/op")
_TOO_NEW = re.compile(r"Unsupported model IR version|official support for domain")


class OnnxSide:
    """Results come back in the form of Paddle's, `like`, wherever that loses nothing."""

    def __init__(
        self, file: OnnxFile, own_outputs: int, runtime: Runtime, worker: Worker, scratch: Path
    ) -> None:
        self.file, self._runtime, self._worker, self._scratch = file, runtime, worker, scratch
        #: Without the counts that follow them in a padded file.
        self.output_names = file.output_names[:own_outputs]
        self._counts = file.output_names[own_outputs:]
        target = str(file.options.get("target") or ONNXRUNTIME.name).lower()
        #: Another target's int8 layers would overflow in onnxruntime's own integer kernels.
        self._is_foreign = not target.startswith(ONNXRUNTIME.name)
        #: What the runtime's adapter has to say.
        self.remarks: list[str] = []
        #: Values that later runs take as given, in place of computing them.
        self._pinned: dict[str, Array] = {}
        self._padded_shapes: dict[str, tuple[int, ...]] = {}

    def outputs(self, sample: Sample, like: Sequence[Array]) -> list[Array]:
        return self.values(sample, self.output_names, like)

    def values(self, sample: Sample, names: Sequence[str], like: Sequence[Array]) -> list[Array]:
        found = self._run(self._runtime, sample, names)
        return [
            self._output(name, found, theirs)
            if name in self.output_names
            else self._inner(name, found[name], theirs)
            for name, theirs in zip(names, like, strict=True)
        ]

    def element_counts(self, sample: Sample, names: Sequence[str]) -> list[int]:
        """By onnxruntime, since not every runtime can return a shape."""
        found = self._run(ONNXRUNTIME, sample, names, as_shapes=True)
        return [math.prod(found[name].tolist()) for name in names]

    def pin(self, name: str, array: Array) -> None:
        if shape := self._padded_shapes.get(name):
            array = np.concatenate([array, np.zeros(shape, array.dtype)[len(array) :]])
        self._pinned[name] = array.astype(self.file.dtype_of(name) or array.dtype)

    def unpin(self) -> None:
        self._pinned.clear()

    def _output(self, name: str, found: Mapping[str, Array], like: Array) -> Array:
        got = found[name]
        if f"{name}_count" in self._counts:
            count = found[f"{name}_count"]
            if count.size != 1 or not got.ndim or count.item() not in range(len(got) + 1):
                cause = f"it counts {count.tolist()} rows in {quoted(name)} of {list(got.shape)}"
                raise RunFailed(str(self._runtime), cause)
            self._padded_shapes[name] = got.shape
            got = got[: int(count.item())]
        return self._runtime.restored(got, self.file.dtype_of(name) or like.dtype, like.shape)

    def _inner(self, name: str, got: Array, like: Array) -> Array:
        """Inside the graph, one number may have another rank, and a dtype another width."""
        is_longer = got.ndim == like.ndim > 0 and len(got) > len(like)
        if is_longer and (self._counts or self.file.options.get("static_shapes")):
            self._padded_shapes[name] = got.shape
            got = got[: len(like)]
        if got.size == like.size == 1:
            got = got.reshape(like.shape)
        if got.dtype.kind == like.dtype.kind == "f":
            got = got.astype(like.dtype)
        return self._runtime.restored(got, like.dtype, like.shape)

    def _run(
        self,
        runtime: Runtime,
        sample: Sample,
        names: Sequence[str],
        as_shapes: bool = False,
    ) -> dict[str, Array]:
        """The file's outputs, and the values of `names`."""
        model, shown = self.file.path, list(names)
        pins: list[str] = []
        if as_shapes or self._pinned or not set(names) <= set(self.output_names):
            folder = self._scratch / "variant"
            model, pins, shown = self.file.write_variant(folder, names, self._pinned, as_shapes)
        outputs = list(dict.fromkeys([*self.file.output_names, *shown]))
        feed, results = self._scratch / "onnx_feed.npz", self._scratch / "onnx.npz"
        np.savez(feed, *sample.onnx, *self._pinned.values())
        try:
            reply = self._worker.run(
                "run_onnx",
                patience=PATIENCE,
                adapter=str(runtime.adapter),
                settings={"keep_qdq": True} if runtime is ONNXRUNTIME and self._is_foreign else {},
                model=str(model.absolute()),
                inputs=[*(entry.name for entry in self.file.inputs), *pins],
                outputs=outputs,
                feed=str(feed),
                results=str(results),
            )
        except JobFailed as error:
            raise ExportError(f"{runtime} crashed on the model: {error}") from None
        finally:
            if model != self.file.path:
                with contextlib.suppress(OSError):  # On Windows, the runtime may have it open.
                    model.unlink()
        if reply.get("stage") == "run":
            raise RunFailed(str(runtime), reply["error"])
        if reply.get("stage") == "load":
            raise ExportError(_why_not_loaded(str(runtime), reply["error"]))
        self.remarks = list(dict.fromkeys([*self.remarks, *reply["remarks"]]))
        found = dict(zip(outputs, load_arrays(results), strict=True))
        return found | {name: found[alias] for name, alias in zip(names, shown, strict=True)}


def _why_not_loaded(runtime: str, cause: str) -> str:
    if missing := _NO_KERNEL.search(cause):
        op = missing[1]
        return (
            f"The installed {runtime} lacks ONNX {op} at this opset or for this dtype, so the "
            f"model cannot be verified. Upgrade onnxruntime, or export with without=['{op}'] "
            f"(--without {op}) or at another opset."
        )
    if unknown := _UNKNOWN_OP.search(cause):
        return (
            f"The installed {runtime} lacks the op {unknown[1]}, so the model cannot be verified. "
            "To check the rest of the model, export it with a rule that emits standard ONNX ops."
        )
    if _TOO_NEW.search(cause):
        return (
            f"The installed {runtime} is too old for this file's opset, so the model cannot be "
            "verified. Upgrade onnxruntime, or export at a lower opset."
        )
    return f"The installed {runtime} cannot load the model: {cause}"
