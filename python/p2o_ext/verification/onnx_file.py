"""Read an ONNX file's inputs and options, and write variants that show or pin its inner values."""

from __future__ import annotations

import functools
import itertools
import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from p2o_ext.builder.value import Array
from p2o_ext.errors import ExportError, quoted
from p2o_ext.preprocess.description import Preprocessing
from p2o_ext.results import TensorInfo


class OnnxFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._model = onnx.load_model_from_string(path.read_bytes())
        except OSError as error:
            raise ExportError(f"{path} cannot be read: {error.strerror}.") from None
        except DecodeError:
            self._model = onnx.ModelProto()
        graph = self._model.graph
        if not graph.output:
            raise ExportError(f"{path} is damaged, or is not an ONNX model. Export it again.")
        weights = {tensor.name for tensor in graph.initializer}
        self.inputs = [_described(entry) for entry in graph.input if entry.name not in weights]
        self.output_names = [entry.name for entry in graph.output]
        #: Each value outside any loop or branch, and so within reach -> the name of its node.
        self.makers = {name: node.name for node in graph.node for name in node.output}
        self._declared = {entry.name: entry for entry in (*graph.value_info, *graph.output)}
        #: Those of the export. Empty for a file that p2o_ext did not write.
        self.options = _options(self._model)
        self.metadata = {entry.key: entry.value for entry in self._model.metadata_props}
        self._variants = itertools.count()

    @property
    def network_inputs(self) -> list[TensorInfo]:
        """With built-in pre-processing, the picture as the steps pass it on."""
        steps = Preprocessing.from_metadata(self.metadata)
        if not (steps and steps.built_in and self.inputs):
            return self.inputs
        shape = (None, 3, None, None) if steps.layout == "NCHW" else (None, None, None, 3)
        return [TensorInfo(self.inputs[0].name, "float32", shape), *self.inputs[1:]]

    @property
    def cut_before(self) -> list[str]:
        names = self.options.get("cut_before")
        return list(map(str, names)) if isinstance(names, list) else []

    @functools.cached_property
    def uses_float16(self) -> bool:
        return onnx.TensorProto.FLOAT16 in _element_types(self._model.graph)

    def dtype_of(self, name: str) -> np.dtype[Any] | None:
        number = self._declared[name].type.tensor_type.elem_type if name in self._declared else 0
        return onnx.helper.tensor_dtype_to_np_dtype(number) if number else None

    def write_variant(
        self, folder: Path, shown: Sequence[str], pinned: Mapping[str, Array], as_shapes: bool
    ) -> tuple[Path, list[str], list[str]]:
        """A copy that also returns the values `shown`, or their shapes, and takes those `pinned`.

        Returns its path, the names of its further inputs, and those under which it shows.
        """
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        graph = model.graph
        for node in graph.node:
            node.output[:] = [f"{x}/replaced" if x in pinned else x for x in node.output]
        for name, array in pinned.items():
            kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            graph.input.append(onnx.helper.make_tensor_value_info(f"{name}/pin", kind, array.shape))
            graph.node.insert(0, onnx.helper.make_node("Identity", [f"{name}/pin"], [name]))
        names = [f"{name}/shape" if as_shapes else name for name in shown]
        for name, value in dict(zip(names, shown, strict=True)).items():
            if as_shapes:
                graph.node.append(onnx.helper.make_node("Shape", [value], [name]))
            if name not in self.output_names:
                graph.output.append(self._declared.get(name, onnx.ValueInfoProto(name=name)))
        folder.mkdir(exist_ok=True)
        self._bring_data(folder)
        variant = folder / f"probed-{next(self._variants)}.onnx"  # The worker goes by the name.
        variant.write_bytes(model.SerializeToString())
        return variant, [f"{name}/pin" for name in pinned], names

    def _bring_data(self, folder: Path) -> None:
        """Runtimes look for external data beside the model, and refuse links to it."""
        entries = (entry for x in self._model.graph.initializer for entry in x.external_data)
        for name in {entry.value for entry in entries if entry.key == "location"}:
            if Path(name).name != name:
                raise ExportError(
                    f"{self.path} keeps weights in {quoted(name)}, outside its folder."
                )
            if not (folder / name).exists():
                shutil.copyfile(self.path.with_name(name), folder / name)


def _options(model: onnx.ModelProto) -> dict[str, Any]:
    text = next((x.value for x in model.metadata_props if x.key == "p2o_ext.options"), "{}")
    try:
        options = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return options if isinstance(options, dict) else {}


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
