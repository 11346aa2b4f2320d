"""The padder's rules for the ops that read, write or find by index."""

from __future__ import annotations

import math

import numpy as np
from onnx_ir import DataType

from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.builder.value import Value, original
from p2o_ext.legalize.padding.arithmetic import Rule, on_tensors, require
from p2o_ext.legalize.padding.axes import Axis, Padding, counts, data, number

#: No axis is this long, so a slice's end from here up is an open one.
_OPEN_END = 2**31 - 1


def _from_front(p: Padding, index: Value, length: Value) -> Value:
    if p.interval(index)[0] >= 0:
        return index
    return p.b.where(p.b.less(index, 0), p.b.add(index, length), index)


def _within(p: Padding, indices: Value, axis: Axis) -> Value:
    """Indices in the padding, or on a path that is not taken, may be anything."""
    length, size = (p.b.squeeze(n, [0]) if n.dims == (1,) else n for n in (axis.length, axis.size))
    forward = _from_front(p, p.b.cast(data(indices), DataType.INT64), length)
    low, high = p.interval(forward)
    if size.const_array is not None and low >= 0 and high < size.const_array.min():
        return forward
    return p.b.maximum(p.b.minimum(forward, p.b.sub(size, 1)), 0)


def _gather(p: Padding, node: NodeSpec) -> Value:
    x, indices, axis = node[0], node[1], node.axis(0)
    source, places = data(x), _within(p, indices, p.axes(x)[axis])
    maker = source.producer()
    if maker and maker.op_type == "Gather" and maker.attributes.get_int("axis", 0) == axis:
        whole, earlier = maker.inputs
        assert isinstance(whole, Value) and isinstance(earlier, Value)
        if earlier.rank == 1:  # As after a Concat, whose rows need not be moved twice.
            source, places = whole, p.b.gather(earlier, places, 0)
    axes = p.axes(x)
    return p.on_axes(
        p.b.gather(source, places, axis), [*axes[:axis], *p.axes(indices), *axes[axis + 1 :]]
    )


def _gather_nd(p: Padding, node: NodeSpec) -> Value:
    axes, (*leading, last) = p.axes(node[0]), p.axes(node[1])
    depth = number(last.length) or 0
    require(node, depth and not node.attributes.get("batch_dims"))
    sizes, lengths = ([getattr(a, side) for a in axes[:depth]] for side in ("size", "length"))
    places = _within(p, node[1], Axis(p.b.concat(sizes, 0), p.b.concat(lengths, 0)))
    return p.on_axes(on_tensors(p, node, data(node[0]), places)[0], [*leading, *axes[depth:]])


def _no_larger(p: Padding, tensor: Value, like: Value, axis: int) -> Value:
    """`tensor` without the padding that reaches past the tensor of `like`, but on `axis`."""
    for other in set(range(tensor.rank)) - {axis}:
        size = p.b.minimum(p.b.size(tensor, other), p.b.size(data(like), other))
        tensor = p.resized(tensor, other, size)
    return tensor


def _gather_elements(p: Padding, node: NodeSpec) -> Value:
    x, axis = node[0], node.axis(0)
    places = _no_larger(p, _within(p, node[1], p.axes(x)[axis]), x, axis)
    return p.wrap(on_tensors(p, node, data(x), places)[0], counts(node[1]))


def _scatter_elements(p: Padding, node: NodeSpec) -> Value:
    """The updates in the padding go to a spare entry, which is then cut off."""
    x, axis = node[0], node.axis(0)
    along = p.axes(x)[axis]
    (indices, updates), joint = p.broadcast([node[1], node[2]])
    places = _within(p, indices, along)
    if real := p.is_real(p.on_back_axes(indices, joint)):
        places = p.b.where(real, places, p.b.squeeze(along.size, [0]))
    longer = p.resized(data(x), axis, p.b.add(along.size, 1))
    [written] = on_tensors(p, node, longer, *(_no_larger(p, t, x, axis) for t in (places, updates)))
    return p.wrap(p.b.slice(written, axis, 0, along.size), counts(x))


def _slice(p: Padding, node: NodeSpec) -> Value:
    x, starts, ends = node[0], p.elements(node[1]), p.elements(node[2])
    axes = node[3].elements() if node.optional(3) else list(range(len(starts)))
    steps = node[4].elements() if node.optional(4) else [1] * len(starts)
    require(node, axes and steps)
    for axis, start, end, step in zip(axes or (), starts, ends, steps or (), strict=True):
        x = _sliced(p, x, axis % x.rank, p.size(start), p.size(end), step)
    return x


def _sliced(p: Padding, x: Value, axis: int, start: Value, end: Value, step: int) -> Value:
    b, along = p.b, p.axes(x)[axis]

    def physical(begin: Value, stop: Value) -> Value:
        return p.g.op("Slice", data(x), begin, stop, p.size(axis), *[p.size(step)] * (step != 1))

    if not (along.count or p.varies(start) or p.varies(end)):
        return p.wrap(physical(start, end), counts(x))
    first, last = (_slice_bound(p, bound, along, step) for bound in (start, end))
    count = last if number(first) == 0 else b.sub(last, first)
    if step != 1:
        count = b.div(b.add(count, step - int(math.copysign(1, step))), step)
    count = count if p.interval(count)[0] >= 0 else b.maximum(count, 0)
    if step > 0 and start.const_array is not None and start.const_array >= 0:
        low, high = p.interval(end)
        tensor = physical(start, p.size(int(min(high, _OPEN_END)) if low >= 0 else _OPEN_END))
    else:
        most = min(p.interval(count)[1], _distance(p, start, end) if step > 0 else math.inf)
        size = b.minimum(along.size, int(min(most, _OPEN_END)))
        places = b.add(b.mul(p.places(size), step), first)
        tensor = b.gather(data(x), _within(p, places, Axis(along.size)), axis)
    return p.wrap(tensor, counts(x) | {axis: count if p.varies(count) else None})


def _slice_bound(p: Padding, bound: Value, along: Axis, step: int) -> Value:
    """Where a slice starts or stops: from 0 to the length, or backward from -1 to one less."""
    lowest = 0 if step > 0 else -1
    highest = p.b.add(along.length, lowest) if lowest else along.length
    low, high = p.interval(bound)
    if low >= _OPEN_END:
        return highest
    forward = bound if low >= 0 else p.b.maximum(_from_front(p, bound, along.length), lowest)
    return forward if high <= p.interval(highest)[0] and low >= 0 else p.b.minimum(forward, highest)


def _distance(p: Padding, start: Value, end: Value) -> float:
    """A bound on the length of x[i : i + n] that holds whatever i is."""
    node = original(end).producer()
    if node and node.op_type == "Add":
        terms = [term for term in node.inputs if isinstance(term, Value)]
        for base, extra in (terms, terms[::-1]):
            if original(base) is original(start) and p.interval(extra)[0] >= 0:
                return p.interval(extra)[1]
    return math.inf


def _non_zero(p: Padding, node: NodeSpec) -> Value:
    """Each element that counts writes its position to the place that its running count gives."""
    b, x = p.b, node[0]
    require(node, x.rank > 0)
    flags = b.reshape(b.cast(p.masked(x, 0), DataType.BOOL), [-1])
    total = b.size(flags, 0)
    if number(total) == 0:
        return b.full([x.rank, 0], DataType.INT64, 0)
    running = p.g.op("CumSum", b.cast(flags, DataType.INT32), p.g.constant(np.array(0)))
    places, blank = b.where(flags, running, 0), b.full([b.add(total, 1)], DataType.INT32, 0)
    written = p.g.op("ScatterElements", blank, places, b.iota(total, DataType.INT32), axis=0)
    left, coordinates = b.cast(b.slice(written, 0, 1, _OPEN_END), DataType.INT64), []
    for axis in p.axes(x)[:0:-1]:
        outer = b.div(left, axis.size)
        coordinates.append(b.sub(left, b.mul(outer, axis.size)))
        left = outer
    found = b.concat([b.unsqueeze(row, [0]) for row in (left, *coordinates[::-1])], 0)
    return p.wrap(found, {1: p.size(b.slice(running, 0, -1, _OPEN_END))})


RULES: dict[str, Rule] = {
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "NonZero": _non_zero,
    "ScatterElements": _scatter_elements,
    "Slice": _slice,
}
