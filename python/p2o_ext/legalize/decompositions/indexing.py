"""Decompositions of the ops that move, pick and rank elements."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from onnx_ir import DataType

from p2o_ext._core import Unsupported
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.builder.sizes import fixed
from p2o_ext.builder.value import Value
from p2o_ext.legalize.operands import from_front, known, sizes_of

_MOST_ROUNDS = 32
_MOST_SLICES = 64


def size(g: Emitter, node: NodeSpec) -> Value:
    return g.build.reshape(reduce(g.build.mul, sizes_of(g, node[0])), [])


def unsqueeze(g: Emitter, node: NodeSpec) -> Value:
    shape = [size if isinstance(size, int) else -1 for size in node.outputs[0].dims or (None, None)]
    if -1 not in shape or (shape.count(-1) == 1 and 0 not in shape):
        return g.build.reshape(node[0], shape)
    axes = sorted(axis % node.outputs[0].rank for axis in known(node.integers("axes", 1)))
    return reduce(lambda x, axis: g.build.unsqueeze(x, [axis]), axes, node[0])


def tile_by_gather(g: Emitter, node: NodeSpec) -> Value:
    x, before, after = node[0], known(fixed(node[0].dims)), known(fixed(node.outputs[0].dims))
    for axis, (size, tiled) in enumerate(zip(before, after, strict=True)):
        if size != tiled:
            x = g.build.gather(x, g.constant(np.arange(tiled) % size), axis)
    return x


def gather_by_slices(g: Emitter, node: NodeSpec) -> Value:
    b, x, axis = g.build, node[0], node.axis(0)
    places, shape = known(node[1].elements()), known(fixed(node.outputs[0].dims))
    if not 0 < len(places) <= _MOST_SLICES:
        raise Unsupported("it would take too many slices")
    [size] = known(fixed([(x.dims or ())[axis]]))
    return b.reshape(
        b.concat([b.slice(x, axis, i % size, i % size + 1) for i in places], axis), shape
    )


def position_in_row(g: Emitter, node: NodeSpec) -> Value:
    if node[0].rank != 1:
        raise Unsupported("it is no vector")
    as_row = replace(node, inputs=[g.build.unsqueeze(node[0], [0])])
    [position] = g.emit(replace(as_row, attributes={**node.attributes, "axis": 1}))
    return g.build.squeeze(position, [0])


def _gather_at(g: Emitter, x: Value, coordinates: Sequence[Value]) -> Value:
    """x[coordinates], which broadcast and may count from the back."""
    b, sizes = g.build, sizes_of(g, x)
    rows = b.reshape(x, [reduce(b.mul, sizes[: len(coordinates)]), *sizes[len(coordinates) :]])
    position = None
    for coordinate, listed in zip(coordinates, sizes, strict=False):
        size = b.squeeze(listed, [0])
        forward = from_front(g, b.cast(coordinate, DataType.INT64), size)
        position = b.add(b.mul(position, size), forward) if position else forward
    assert position
    return b.gather(rows, position, 0)


def gather_elements(g: Emitter, node: NodeSpec) -> Value:
    b, indices = g.build, node[1]
    coordinates = [
        b.unsqueeze(b.iota(size, DataType.INT64), range(1, indices.rank - axis))
        for axis, size in enumerate(sizes_of(g, indices))
    ]
    coordinates[node.axis(0)] = indices
    return _gather_at(g, node[0], coordinates)


def scatter_into_longer(g: Emitter, node: NodeSpec) -> Value:
    """For a runtime that wants at least as many entries as indices."""
    b, x, axis = g.build, node[0], node.axis(0)
    size = b.size(x, axis)
    room = max(*known(fixed([(value.dims or ())[axis] for value in (x, node[1])])))
    after = [b.sub(g.constant(np.array([room])), size) if i == axis else 0 for i in range(x.rank)]
    longer = node.with_input(0, b.pad(x, [0] * x.rank, after, 0))
    [written] = g.emit(longer.with_input(1, from_front(g, node[1], b.squeeze(size, [0]))))
    return b.slice(written, axis, 0, size)


def slice_by_gather(g: Emitter, node: NodeSpec) -> Value:
    b, x = g.build, node[0]
    bounds = [
        known(node.integers(name, i + 1)) for i, name in enumerate(("starts", "ends", "axes"))
    ]
    for start, end, axis, step in zip(*bounds, node.integers("steps", 4) or [1], strict=True):
        size = (x.dims or ())[axis]
        if isinstance(size, int):
            places = g.constant(np.arange(size)[start:end:step])
        elif (start, step) == (-1, -1) and end <= -(2**31) + 1:
            last = b.sub(b.size(x, axis), 1)
            places = b.sub(last, b.iota(b.size(x, axis), DataType.INT64))
        else:
            raise Unsupported("its bounds depend on a size")
        x = b.gather(x, places, axis)
    return x


def split_by_slices(g: Emitter, node: NodeSpec) -> list[Value]:
    axis = node.axis(0)
    sizes = known(fixed([(part.dims or ())[axis] for part in node.outputs]))
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [g.build.slice(node[0], axis, begin, end) for begin, end in bounds]


def top_k_in_rounds(g: Emitter, node: NodeSpec) -> list[Value]:
    """Each round takes as many as the runtime allows, and sets those to the last place."""
    b, x, axis = g.build, node[0], node.axis(-1)
    [count] = known(node.integers("k", 1))
    [most] = g.target.profile.only.get("TopK", {}).get("most_k", [0])
    if not 0 < count <= int(most) * _MOST_ROUNDS:
        raise Unsupported("it would take too many rounds")
    is_largest = node.attributes.get("largest", 1)
    last = np.array(x.dtype.min if is_largest else x.dtype.max, x.dtype.numpy())
    inside = (
        np.nextafter(last, 0, dtype=last.dtype) if last.dtype.kind == "f" else last - np.sign(last)
    )
    keys = (b.maximum if is_largest else b.minimum)(x, g.constant(np.asarray(inside)))
    found = []
    for begin in range(0, count, int(most)):
        some = g.constant(np.array([min(int(most), count - begin)]))
        found.append(g.emit(replace(node, inputs=[keys, some]))[1])
        spent = b.expand(g.constant(last), sizes_of(g, found[-1]))
        keys = g.op("ScatterElements", keys, found[-1], spent, axis=axis)
    indices = b.concat(found, axis)
    return [g.op("GatherElements", x, indices, axis=axis), indices]
