"""Bring the channels of an activation to like ranges, by scaling the layers on both sides of it.

An activation has one scale, so one wide channel would leave the others a few values each.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx_ir as ir

from p2o_ext.builder.value import Array
from p2o_ext.onnx_passes.constants import rewritten
from p2o_ext.onnx_passes.editing import known
from p2o_ext.onnx_passes.quantize.layers import Layer

#: Ops for which a positive factor on a channel of every operand is the same on their result.
_HOMOGENEOUS = frozenset(
    "Add AveragePool GlobalAveragePool LeakyRelu MaxPool Relu Resize Sub".split()
)
#: Channels whose ranges are within this factor of the median's are alike enough.
_ALIKE = 2
#: A channel that the samples hardly stir may be stirred by other inputs.
_LARGEST_GAIN = 16


@dataclass
class Stream:
    """Tensors whose channels can only be scaled together."""

    tensors: list[ir.Value] = field(default_factory=list)
    #: Convolutions, or a layer norm.
    writers: list[ir.Node] = field(default_factory=list)
    readers: list[Layer] = field(default_factory=list)

    @property
    def axis(self) -> int:
        return 1 if self.readers[0].is_conv else -1


def find_streams(layers: Sequence[Layer]) -> Iterator[Stream]:
    """Those that only layers write and read."""
    own = {x.node: x for x in layers if x.is_linear and len(x.weight.uses()) == 1}
    seen: set[ir.Value] = set()
    for layer in own.values():
        if (start := layer.node.inputs[0]) and start not in seen:
            stream, is_closed = _grow(start, own)
            seen.update(stream.tensors)
            if is_closed:
                yield stream


def equalize(streams: Sequence[Stream], observed: Iterable[tuple[str, Array]]) -> None:
    stream_of = {value.name: i for i, stream in enumerate(streams) for value in stream.tensors}
    peaks: dict[int, Array] = {}
    for name, x in observed:
        i = stream_of[name]
        others = tuple(axis for axis in range(x.ndim) if axis != streams[i].axis % x.ndim)
        peaks[i] = np.maximum(peaks.get(i, 0), np.abs([x.max(others), x.min(others)]).max(0))
    for i, peak in peaks.items():
        if np.isfinite(peak).all() and peak.max() > _ALIKE * np.median(peak):
            _scale(streams[i], peak)


def _grow(start: ir.Value, layers: Mapping[ir.Node, Layer]) -> tuple[Stream, bool]:
    stream, is_closed = Stream([start]), True
    for value in stream.tensors:  # It grows meanwhile.
        source, passing = value.producer(), []
        if source and source.op_type in _HOMOGENEOUS:
            passing.append(source)
        elif source and _can_write(source, layers):
            stream.writers.append(source)
        else:
            is_closed = False
        for reader, position in value.uses():
            if reader in layers and position == 0:
                stream.readers.append(layers[reader])
            elif reader.op_type in _HOMOGENEOUS and source and reader.graph is source.graph:
                passing.append(reader)
            elif reader.op_type != "Shape":
                is_closed = False
        is_closed &= not value.is_graph_output()
        for node in passing:
            operands = node.inputs if node.op_type in ("Add", "Sub") else node.inputs[:1]
            linked = dict.fromkeys([*operands, node.outputs[0]])
            stream.tensors += [x for x in linked if x and x not in stream.tensors]
    kinds = {
        node.op_type == "Conv" for node in (*stream.writers, *(x.node for x in stream.readers))
    }
    widths = {
        x.shape[stream.axis] if x.shape and len(x.shape) > 1 else None for x in stream.tensors
    }
    ranks = {len(x.shape or ()) for x in stream.tensors}
    return stream, is_closed and len(kinds) == len(widths) == len(ranks) == 1 and None not in widths


def _can_write(node: ir.Node, layers: Mapping[ir.Node, Layer]) -> bool:
    if node.op_type == "LayerNormalization":
        shape = node.outputs[0].shape
        arrays = map(known, node.inputs[1:])
        return bool(shape) and all(
            x is not None and shape and x.shape == shape[-1:] for x in arrays
        )
    return node in layers and layers[node].is_conv and layers[node].bias_place() is not None


def _scale(stream: Stream, peaks: Array) -> None:
    """A dense reader's weights lose what the activation gains, so the two meet halfway."""
    power = 1 if all(layer.is_depthwise for layer in stream.readers) else 0.5
    with np.errstate(divide="ignore"):
        gains = np.where(peaks > 0, np.minimum((peaks.max() / peaks) ** power, _LARGEST_GAIN), 1)
    for node in stream.writers:
        for position in range(1, len(node.inputs)):
            _multiply(node, position, gains)
    for layer in stream.readers:
        if layer.is_conv:
            outputs = layer.shape[0] // layer.groups
            factors = np.repeat(1 / gains.reshape(layer.groups, -1), outputs, axis=0)
        else:
            factors = np.expand_dims(1 / gains, layer.axis)
        _multiply(layer.node, 1, factors)


def _multiply(node: ir.Node, position: int, factors: Array) -> None:
    """`factors` lines up with the constant's first axes."""

    def scaled(array: Array) -> Array:
        return array * factors.reshape(*factors.shape, *[1] * (array.ndim - factors.ndim))

    if constant := node.inputs[position]:
        node.replace_input_with(position, rewritten(constant, ir.DataType.FLOAT, scaled))
