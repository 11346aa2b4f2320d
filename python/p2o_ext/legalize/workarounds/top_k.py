"""Paddle's order of equal elements, where the runtime's TopK has none."""

from __future__ import annotations

import numpy as np
from onnx_ir import DataType

from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.builder.value import Value

_INT32_MAX = 2**31 - 1


def stable_top_k(g: Emitter, node: NodeSpec) -> list[Value]:
    """The runtime's values are right. Two more sorts, of keys that never tie, find the indices."""
    b, x, axis = g.build, node[0], node.axis(-1)
    values, _ = g.emit(node)
    count = b.size(values, axis)

    def along(numbers: Value) -> Value:
        return b.unsqueeze(numbers, range(1, x.rank - axis))

    def ranked(keys: Value) -> Value:
        return g.emit(node.with_input(0, keys))[1]

    def at(source: Value, positions: Value) -> Value:
        return g.op("GatherElements", source, positions, axis=axis)

    def scalar(size: Value) -> Value:
        return b.cast(b.squeeze(size, [0]), DataType.INT32)

    sign = 1 if node.attributes.get("largest", 1) else -1
    length = b.size(x, axis)
    # Those beyond the last value all count; of those equal to it, the first ones.
    chosen, candidates = None, x
    if values.dims is None or x.dims is None or values.dims[axis] != x.dims[axis]:
        ends = b.concat([b.full(_with(g, x, axis, 1), x.dtype, 0), values], axis)
        last = b.slice(ends, axis, -1, _INT32_MAX)
        beyond = b.greater(x, last) if sign > 0 else b.less(x, last)
        tier = b.add(
            b.mul(b.cast(beyond, DataType.INT32), 2), b.cast(b.equal(x, last), DataType.INT32)
        )
        keys = b.sub(b.mul(tier, scalar(length)), along(b.iota(length, DataType.INT32)))
        chosen = ranked(b.mul(keys, sign))
        candidates = at(x, chosen)
    order = ranked(candidates)
    before = b.gather(values, b.maximum(b.sub(b.iota(count, DataType.INT64), 1), 0), axis)
    steps = b.cast(g.op("Not", b.equal(values, before)), DataType.INT32)
    run = g.op("CumSum", steps, g.constant(np.array(axis)))
    # Past 46,340 results the keys would overflow, so they then tell only distant ties apart.
    size = b.maximum(scalar(count), 1)
    room = b.minimum(size, b.div(g.constant(np.array(_INT32_MAX - 127, np.int32)), size))
    place = b.cast(order, DataType.INT32)
    if room.const_array is None or room.const_array != size.const_array:
        place = b.div(place, b.div(b.add(size, b.sub(room, 1)), room))
    indices = at(order, ranked(b.mul(b.add(b.mul(run, room), place), -sign)))
    return [values, indices if chosen is None else at(chosen, indices)]


def _with(g: Emitter, x: Value, axis: int, size: int) -> list[Value | int]:
    return [size if other == axis else g.build.size(x, other) for other in range(x.rank)]
