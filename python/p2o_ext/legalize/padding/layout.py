"""The padder's rules for the ops that make or rearrange tensors."""

from __future__ import annotations

import itertools
import math
from functools import reduce

from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.builder.sizes import product
from p2o_ext.builder.value import Value
from p2o_ext.legalize.padding.arithmetic import Rule, on_tensors, require
from p2o_ext.legalize.padding.axes import Axis, Padding, counts, data, number


def _shape(p: Padding, node: NodeSpec) -> Value:
    lengths = [axis.length for axis in p.axes(node[0])]
    return p.b.concat(lengths[node.attributes.get("start") : node.attributes.get("end")], 0)


def _product(p: Padding, sizes: list[Value]) -> Value:
    return reduce(p.b.mul, [size for size in sizes if number(size) != 1] or [p.size(1)])


def _size(p: Padding, node: NodeSpec) -> Value:
    return p.b.squeeze(_product(p, [axis.length for axis in p.axes(node[0])]), [0])


def _transpose(p: Padding, node: NodeSpec) -> Value:
    order = node.attributes.get("perm", range(node[0].rank)[::-1])
    lengths = {new: counts(node[0]).get(old) for new, old in enumerate(order)}
    return p.wrap(on_tensors(p, node, data(node[0]))[0], lengths)


def _unsqueeze(p: Padding, node: NodeSpec) -> Value:
    rank = node.outputs[0].rank
    added = {axis % rank for axis in node.integers("axes", 1) or ()}
    kept = [axis for axis in range(rank) if axis not in added]
    lengths = {kept[axis]: count for axis, count in counts(node[0]).items()}
    return p.wrap(on_tensors(p, node, data(node[0]))[0], lengths)


def _squeeze(p: Padding, node: NodeSpec) -> Value:
    x, given = node[0], node.integers("axes", 1)
    require(node, given)
    gone = {axis % x.rank for axis in given or ()}
    kept = [axis for axis in range(x.rank) if axis not in gone]
    single = p.wrap(data(x), {axis: p.size(1) for axis in gone & counts(x).keys()})
    lengths = {new: counts(x).get(old) for new, old in enumerate(kept)}
    return p.wrap(on_tensors(p, node, single)[0], lengths)


def _flatten(p: Padding, node: NodeSpec) -> Value:
    lengths, cut = [axis.length for axis in p.axes(node[0])], node.attributes.get("axis", 1)
    sizes = [_product(p, lengths[:cut]), _product(p, lengths[cut:])]
    return p.g.op("Reshape", node[0], p.b.concat(sizes, 0))


def _merged_rows(p: Padding, x: Value) -> Value:
    """`x` with its axes up to the last padded one as one, in which the real rows come first."""
    axes, last = p.axes(x), max(counts(x))
    leading, rest = axes[: last + 1], [axis.size for axis in axes[last + 1 :]]
    size = _product(p, [axis.size for axis in leading])
    rows = p.b.reshape(data(x), [size, *rest])
    if any(axis.count or number(axis.size) != 1 for axis in leading[:-1]):
        left, source, stride = p.places(size), p.size(0), p.size(1)
        for axis in reversed(leading):
            length = p.b.maximum(axis.length, 1)
            outer = p.b.div(left, length)
            source = p.b.add(source, p.b.mul(p.b.sub(left, p.b.mul(outer, length)), stride))
            left, stride = outer, p.b.mul(stride, axis.size)
        rows = p.b.gather(rows, source, 0)
    return p.wrap(rows, {0: _product(p, [axis.length for axis in leading])})


def _reshape(p: Padding, node: NodeSpec) -> Value:
    x, inferred = node[0], node.outputs[0].dims or ()
    sizes = [
        p.size(size)
        if isinstance(size, int)
        else p.axes(x)[i].length
        if number(given) == 0
        else given
        for i, (given, size) in enumerate(zip(p.elements(node[1]), inferred, strict=True))
    ]
    open_axes = [i for i, size in enumerate(sizes) if p.varies(size) or number(size) == -1]
    require(node, len(open_axes) <= 1)
    closed: list[Value | int] = [-1 if i in open_axes else size for i, size in enumerate(sizes)]
    if not x.padded:
        return p.b.reshape(x, closed)
    if not open_axes:
        flat = p.b.reshape(data(_merged_rows(p, x)), [-1])
        return p.b.reshape(p.resized(flat, 0, _product(p, sizes)), closed)
    [new] = open_axes
    outer = product(inferred[:new])
    if len(counts(x)) > 1 or product((x.dims or ())[: min(counts(x))]) != outer:
        require(node, outer == 1)
        x = _merged_rows(p, x)
    [(old, count)] = counts(x).items()
    axes = p.axes(x)
    had, has = _product(p, [axis.size for axis in axes[old + 1 :]]), _product(p, sizes[new + 1 :])
    if had is has or (had.const_array is not None and number(had) == number(has)):
        return p.wrap(p.b.reshape(data(x), closed), {new: count})
    tensor = data(x)
    if not (number(had) and number(has) and (number(had) or 0) % (number(has) or 1) == 0):
        whole = p.b.mul(p.b.div(p.b.add(axes[old].size, p.b.sub(has, 1)), has), has)
        tensor = p.resized(tensor, old, whole)
    return p.wrap(p.b.reshape(tensor, closed), {new: p.b.div(_product(p, [count, had]), has)})


def _concat(p: Padding, node: NodeSpec) -> Value:
    parts, axis = list(filter(None, node.inputs)), node.axis(0)
    back = axis - parts[0].rank
    tensors, others = p.broadcast(parts, apart=[back])
    sizes = [others[i].size if i != back else 1 for i in range(-parts[0].rank, 0)]
    if any(other.count for other in others.values()):
        tensors = [p.b.expand(tensor, sizes) for tensor in tensors]
    joined, along = p.b.concat(tensors, axis), [p.axes(part)[axis] for part in parts]
    ends, total = (
        list(itertools.accumulate((a.length for a in along), p.b.add)),
        p.b.size(joined, axis),
    )
    if any(part.count for part in along[:-1]):
        source = places = p.places(total)
        for part, end in zip(along[:-1], ends, strict=False):
            if part.count:
                skipped = p.b.where(
                    p.b.less(places, end), p.size(0), p.b.sub(part.size, part.count)
                )
                source = p.b.add(source, skipped)
        joined = p.b.gather(joined, p.b.minimum(source, p.b.sub(total, 1)), axis)
    count = ends[-1] if any(part.count for part in along) else None
    return p.on_back_axes(joined, others | {back: Axis(total, count)})


def _split(p: Padding, node: NodeSpec) -> list[Value]:
    x, axis, given = node[0], node.axis(0), node.optional(1)
    if axis not in counts(x) and not (given and p.varies(given)):
        return [p.wrap(part, counts(x)) for part in on_tensors(p, node, data(x))]
    count = len(node.outputs)
    sizes = [p.b.div(p.b.size(x, axis), count)] * count
    if given or "split" in node.attributes:
        sizes = p.elements(given) if given else list(map(p.size, node.attributes["split"]))
    bounds = itertools.accumulate(sizes, p.b.add, initial=p.size(0))
    return [p.b.slice(x, axis, begin, end) for begin, end in itertools.pairwise(bounds)]


def _expand(p: Padding, node: NodeSpec) -> Value:
    wanted = list(map(p.axis_of_length, p.elements(node[1])))
    [tensor], axes = p.broadcast([node[0]], also=wanted)
    return p.on_back_axes(p.b.expand(tensor, [axis.size for axis in axes.values()]), axes)


def _filled(p: Padding, node: NodeSpec) -> Value:
    axes = list(map(p.axis_of_length, p.elements(node[0])))
    p.check_size(axes)
    return p.on_axes(on_tensors(p, node, p.b.concat([axis.size for axis in axes], 0))[0], axes)


def _range(p: Padding, node: NodeSpec) -> Value:
    start, end, step = node[0], node[1], node[2]
    require(node, step.const_array is not None and start.dtype.is_integer())
    gap = end if number(start) == 0 else p.b.sub(end, start)
    if (stride := number(step) or 1) != 1:
        gap = p.b.div(p.b.add(gap, stride - int(math.copysign(1, stride))), stride)
    axis = p.axis_of_length(gap if p.interval(gap)[0] >= 0 else p.b.maximum(gap, 0))
    p.check_size([axis])
    return p.on_axes(p.b.add(p.b.mul(p.b.iota(axis.size, start.dtype), step), start), [axis])


def _tile(p: Padding, node: NodeSpec) -> Value:
    repeats = p.elements(node[1])
    require(node, not p.varies(node[1]) and all(number(repeats[a]) == 1 for a in counts(node[0])))
    return p.wrap(on_tensors(p, node, data(node[0]))[0], counts(node[0]))


def _pad(p: Padding, node: NodeSpec) -> Value:
    x, pads = node[0], p.elements(node[1])
    touched = {i % x.rank for i, amount in enumerate(pads) if number(amount) != 0}
    require(node, not (p.varies(node[1]) or node.optional(3) or touched & counts(x).keys()))
    return p.wrap(on_tensors(p, node, data(x))[0], counts(x))


RULES: dict[str, Rule] = {
    "Concat": _concat,
    "ConstantOfShape": _filled,
    "Expand": _expand,
    "Flatten": _flatten,
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "Shape": _shape,
    "Size": _size,
    "Split": _split,
    "Squeeze": _squeeze,
    "Tile": _tile,
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
}
