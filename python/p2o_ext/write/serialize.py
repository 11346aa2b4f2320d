"""Check a model and turn it into bytes, with only one large weight in memory at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx
import onnx_ir as ir

from p2o_ext.errors import ExportError

Chunk = bytes | memoryview

#: Tensors with more elements are streamed. The checker needs to read smaller ones, such as shapes.
_MOST_INLINE_ELEMENTS = 1024
#: Protobuf cannot parse a message of 2 GiB.
LARGEST_SINGLE_FILE = 2**31 - 2**20
#: Lets a runtime map each external tensor straight from the file.
_PAGE = 4096


@dataclass(frozen=True)
class _Streamed:
    header: onnx.TensorProto  # All but the data.
    tensor: ir.TensorProtocol

    @property
    def size(self) -> int:
        return math.prod(self.header.dims) * int(self.tensor.dtype.itemsize)

    def data(self) -> memoryview:
        return np.ascontiguousarray(self.tensor.numpy()).reshape(-1).view(np.uint8).data


def _field_start(message: type, field: str, length: int) -> bytes:
    """The tag and length that come before a message or bytes field."""
    encoded = bytearray([message.DESCRIPTOR.fields_by_name[field].number << 3 | 2])  # type: ignore[attr-defined]
    while length >= 0x80:
        encoded.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*encoded, length])


class Serialized:
    """A model as a small protobuf message, and the large weights that belong in it."""

    def __init__(self, model: ir.Model) -> None:
        initializers = model.graph.initializers
        large = {
            name: (value, value.const_value)
            for name, value in initializers.items()
            if value.const_value is not None and value.const_value.size > _MOST_INLINE_ELEMENTS
        }
        self._streamed = [
            _Streamed(onnx.TensorProto(name=name, data_type=t.dtype, dims=t.shape.numpy()), t)
            for name, (_, t) in large.items()
        ]
        for name in large:
            del initializers[name]
        self._skeleton = ir.to_proto(model)
        for value, _ in large.values():
            initializers.add(value)
        graph = self._skeleton.graph
        described = [info for info in graph.value_info if info.name not in initializers]
        del graph.value_info[:]
        graph.value_info.extend(described)

    @property
    def size(self) -> int:
        """Of a single file, in bytes, rounded up."""
        headers = sum(item.header.ByteSize() + 16 for item in self._streamed)
        return int(self._skeleton.ByteSize() + headers + sum(item.size for item in self._streamed))

    @property
    def needs_external_data(self) -> bool:
        return self.size > LARGEST_SINGLE_FILE

    def check(self) -> None:
        """Run the full checker, with the large weights declared as inputs."""
        checked = onnx.ModelProto()
        checked.CopyFrom(self._skeleton)
        checked.graph.input.extend(
            onnx.helper.make_tensor_value_info(header.name, header.data_type, list(header.dims))
            for header in (item.header for item in self._streamed)
        )
        try:
            onnx.checker.check_model(checked, full_check=True)
        except (
            onnx.checker.ValidationError,
            onnx.shape_inference.InferenceError,
            ValueError,
        ) as error:
            raise ExportError(
                f"ONNX's checker rejects the result, so it was not written: {str(error)[:1000]}"
            ) from None

    def single_file(self) -> Iterator[Chunk]:
        outer = onnx.ModelProto()
        outer.CopyFrom(self._skeleton)
        outer.ClearField("graph")
        graph = self._skeleton.graph.SerializeToString()
        starts = []
        for item in self._streamed:
            start = item.header.SerializeToString() + _field_start(
                onnx.TensorProto, "raw_data", item.size
            )
            starts.append(
                _field_start(onnx.GraphProto, "initializer", len(start) + item.size) + start
            )
        length = len(graph) + sum(map(len, starts)) + sum(item.size for item in self._streamed)
        yield outer.SerializeToString() + _field_start(onnx.ModelProto, "graph", length) + graph
        for start, item in zip(starts, self._streamed, strict=True):
            yield start
            yield item.data()

    def external_data(self) -> Iterator[Chunk]:
        for item in self._streamed:
            yield item.data()
            yield bytes(-item.size % _PAGE)

    def graph_file(self, data_name: str) -> Iterator[Chunk]:
        """The model, referring to external_data() in the file `data_name` beside it."""
        model = onnx.ModelProto()
        model.CopyFrom(self._skeleton)
        offset = 0
        for item in self._streamed:
            tensor = model.graph.initializer.add()
            tensor.CopyFrom(item.header)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in (("location", data_name), ("offset", offset), ("length", item.size)):
                tensor.external_data.add(key=key, value=str(value))
            offset += item.size + -item.size % _PAGE
        yield model.SerializeToString()
