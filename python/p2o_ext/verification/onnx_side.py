"""Have the worker run the ONNX file in onnxruntime."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from p2o_ext.errors import ExportError
from p2o_ext.graph.value import Array
from p2o_ext.results import TensorInfo
from p2o_ext.verification.exchange import PATIENCE, RunFailed, load_arrays
from p2o_ext.worker.client import JobFailed, Worker

_NO_KERNEL = re.compile(r"Could not find an implementation for (\w+)")
_UNKNOWN_OP = re.compile(r"(\S+?)\(-?\d+\) is not a registered function/op")
_TOO_NEW = re.compile(r"Unsupported model IR version|official support for domain")


class OnnxSide:
    def __init__(self, file: Path, worker: Worker, scratch: Path) -> None:
        self._file, self._worker, self._scratch = file.absolute(), worker, scratch
        try:
            self._model = onnx.load_model_from_string(file.read_bytes())
        except OSError as error:
            raise ExportError(f"{file} cannot be read: {error.strerror}.") from None
        except DecodeError:
            self._model = onnx.ModelProto()
        graph = self._model.graph
        if not graph.output:
            raise ExportError(f"{file} is damaged, or is not an ONNX model. Export it again.")
        weights = {tensor.name for tensor in graph.initializer}
        self.inputs = [_described(entry) for entry in graph.input if entry.name not in weights]
        self.output_names = [entry.name for entry in graph.output]
        #: Each value outside any loop or branch, and so within reach -> the name of its node.
        self.makers = {name: node.name for node in graph.node for name in node.output}

    @property
    def uses_float16(self) -> bool:
        return onnx.TensorProto.FLOAT16 in _element_types(self._model.graph)

    def run(self, feed: Path) -> list[Array]:
        return self._run(self._file, feed, self.output_names)

    def values(self, feed: Path, names: Sequence[str]) -> list[Array]:
        return self._run_with(feed, names, [])

    def element_counts(self, feed: Path, names: Sequence[str]) -> list[int]:
        nodes = [
            onnx.helper.make_node("Shape", [name], [f"{name}/shape of probe {number}"])
            for number, name in enumerate(names)
        ]
        shapes = self._run_with(feed, [node.output[0] for node in nodes], nodes)
        return [math.prod(shape.tolist()) for shape in shapes]

    def _run_with(
        self, feed: Path, names: Sequence[str], nodes: list[onnx.NodeProto]
    ) -> list[Array]:
        graph, probed = self._model.graph, self._scratch / "probed.onnx"
        node_count = len(graph.node)
        graph.node.extend(nodes)
        added = [name for name in dict.fromkeys(names) if name not in self.output_names]
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in added)
        try:
            probed.write_bytes(self._model.SerializeToString())
        finally:
            del graph.node[node_count:], graph.output[len(self.output_names) :]
        return self._run(probed, feed, names)

    def _run(self, file: Path, feed: Path, names: Sequence[str]) -> list[Array]:
        results = self._scratch / "onnx.npz"
        try:
            failure = self._worker.run(
                "run_onnx",
                patience=PATIENCE,
                model=str(file),
                folder=str(self._file.parent),
                feed=str(feed),
                outputs=list(names),
                results=str(results),
            )
        except JobFailed as error:
            raise RunFailed("onnxruntime", str(error)) from None
        if not failure:
            return load_arrays(results)
        if failure["stage"] == "run":
            raise RunFailed("onnxruntime", failure["error"])
        raise ExportError(_why_not_loaded(f"onnxruntime {failure['version']}", failure["error"]))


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


def _described(entry: onnx.ValueInfoProto) -> TensorInfo:
    tensor = entry.type.tensor_type
    if not tensor.elem_type:
        raise ExportError(f"The ONNX model's input {entry.name!r} is not a tensor.")
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    shape = [
        axis.dim_value
        if axis.HasField("dim_value") and axis.dim_value >= 0
        else axis.dim_param or None
        for axis in tensor.shape.dim
    ]
    return TensorInfo(entry.name, dtype.name, tuple(shape))


def _element_types(graph: onnx.GraphProto) -> Iterator[int]:
    yield from (tensor.data_type for tensor in graph.initializer)
    yield from (entry.type.tensor_type.elem_type for entry in (*graph.input, *graph.output))
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _element_types(attribute.g)
            elif node.op_type == "Cast" and attribute.name == "to":
                yield attribute.i
