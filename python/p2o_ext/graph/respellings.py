"""Exact ways to compute an ONNX op, or one form of it, for a target that lacks it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
from onnx_ir import DataType

from p2o_ext._core import Builder, Unsupported
from p2o_ext.graph.request import Request
from p2o_ext.graph.sizes import fixed
from p2o_ext.graph.value import Value

if TYPE_CHECKING:
    from p2o_ext.graph.emitter import Emitter

Respelling = Callable[["Emitter", Request], Value | Sequence[Value]]

_MOST_ROUNDS = 32
_MOST_SLICES = 64


def _count_of_true(g: Emitter, node: Request) -> Value:
    return g.build.add(*(g.build.cast(node[i], DataType.FLOAT) for i in (0, 1)))


def _negation(g: Emitter, flags: Value) -> Value:
    return g.build.less(g.build.cast(flags, DataType.FLOAT), 0.5)


def _sign(g: Emitter, node: Request) -> Value:
    b, x = g.build, node[0]
    return b.sub(b.cast(b.greater(x, 0), x.element), b.cast(b.less(x, 0), x.element))


def _or_equal(strict: str) -> Respelling:
    return lambda g, n: g.op("Or", g.op(strict, n[0], n[1]), g.op("Equal", n[0], n[1]))


def _equal(g: Emitter, node: Request) -> Value:
    if node[0].element == DataType.BOOL:
        return g.op("Not", g.op("Xor", node[0], node[1]))
    return g.op("And", *(g.op(f"{side}OrEqual", node[0], node[1]) for side in ("Less", "Greater")))


def _sizes(g: Emitter, x: Value) -> list[Value]:
    return [g.build.size(x, axis) for axis in range(x.rank)]


def _size(g: Emitter, node: Request) -> Value:
    return g.build.reshape(reduce(g.build.mul, _sizes(g, node[0])), [])


def _cosine(g: Emitter, node: Request) -> Value:
    b = g.build
    sine = g.op("Sin", b.mul(node[0], 0.5))
    return b.sub(b.mul(b.mul(sine, sine), -2), -1)


def _unsqueeze(g: Emitter, node: Request) -> Value:
    shape = [size if isinstance(size, int) else -1 for size in node.outputs[0].dims or (None, None)]
    if -1 not in shape or (shape.count(-1) == 1 and 0 not in shape):
        return g.build.reshape(node[0], shape)
    axes = sorted(axis % node.outputs[0].rank for axis in _known(node.integers("axes", 1)))
    return reduce(lambda x, axis: g.build.unsqueeze(x, [axis]), axes, node[0])


def _to_fixed_shape(reshape: Callable[[Builder, Value, Sequence[int]], Value]) -> Respelling:
    return lambda g, n: reshape(g.build, n[0], _known(fixed(n.outputs[0].dims)))


def _tile_by_gather(g: Emitter, node: Request) -> Value:
    x, before, after = node[0], _known(fixed(node[0].dims)), _known(fixed(node.outputs[0].dims))
    for axis, (size, tiled) in enumerate(zip(before, after, strict=True)):
        if size != tiled:
            x = g.build.gather(x, g.constant(np.arange(tiled) % size), axis)
    return x


def _gather_by_slices(g: Emitter, node: Request) -> Value:
    b, x, axis = g.build, node[0], node.axis(0)
    places, shape = _known(node[1].elements()), _known(fixed(node.outputs[0].dims))
    if not 0 < len(places) <= _MOST_SLICES:
        raise Unsupported("it would take too many slices")
    [size] = _known(fixed([(x.dims or ())[axis]]))
    return b.reshape(
        b.concat([b.slice(x, axis, i % size, i % size + 1) for i in places], axis), shape
    )


def _position_in_row(g: Emitter, node: Request) -> Value:
    if node[0].rank != 1:
        raise Unsupported("it is no vector")
    as_row = replace(node, inputs=[g.build.unsqueeze(node[0], [0])])
    [position] = g.emit(replace(as_row, attributes={**node.attributes, "axis": 1}))
    return g.build.squeeze(position, [0])


def _prelu(g: Emitter, node: Request) -> Value:
    b, x = g.build, node[0]
    return b.add(b.maximum(x, 0), b.mul(b.minimum(x, 0), node[1]))


def _known(numbers: Sequence[int] | None) -> Sequence[int]:
    if numbers is None:
        raise Unsupported("it is not known at export time")
    return numbers


def _by_channel(g: Emitter, x: Value, vector: Value) -> Value:
    return g.build.unsqueeze(g.build.cast(vector, x.element), range(1, x.rank - 1))


def _batch_norm(g: Emitter, node: Request) -> Value:
    b, x = g.build, node[0]
    scale, bias, mean, variance = (_by_channel(g, x, node[i]) for i in range(1, 5))
    spread = g.op("Sqrt", b.add(variance, float(node.attributes.get("epsilon", 1e-5))))
    return b.add(b.mul(b.sub(x, mean), b.div(scale, spread)), bias)


def _global_pool(reduction: str) -> Respelling:
    return lambda g, n: g.build.reduce(reduction, n[0], range(2, n[0].rank), True)


def _pool_of_padded(g: Emitter, node: Request) -> Value:
    b, x, pads = g.build, node[0], list(_known(node.attributes.get("pads")))
    before, after = ([0, 0, *half] for half in (pads[: x.rank - 2], pads[x.rank - 2 :]))
    plain = {name: node.attributes[name] for name in ("kernel_shape", "strides")}

    def pooled(tensor: Value, fill: float) -> Value:
        return g.op(node.op_type, b.pad(tensor, before, after, fill), **plain)

    if node.op_type == "MaxPool":
        return pooled(x, float(np.finfo(np.float32).min))
    if node.attributes.get("count_include_pad"):
        return pooled(x, 0)
    return b.div(pooled(x, 0), pooled(b.full([1, 1, *_sizes(g, x)[2:]], x.element, 1), 0))


def _pad_of_image(g: Emitter, node: Request) -> Value:
    """Paddle pads an image as a volume of depth 1."""
    x, pads = node[0], list(_known(node.integers("pads", 1)))
    if x.rank != 5 or (x.dims or ())[2] != 1 or pads[2] or pads[7]:
        raise Unsupported("it is a real volume")
    image, fewer = g.build.squeeze(x, [2]), pads[:2] + pads[3:7] + pads[8:]
    if node.optional(1):
        flat = node.with_input(1, g.constant(np.array(fewer)))
    else:
        flat = replace(node, attributes={**node.attributes, "pads": fewer})
    return g.build.unsqueeze(g.emit(flat.with_input(0, image))[0], [2])


def _where_by_numbers(g: Emitter, node: Request) -> Value:
    """A constant condition as floats, for a runtime that reads no bool constant."""
    if node[0].known is None:
        raise Unsupported("its condition is computed")
    numbers, flags = (
        g.constant(node[0].known.astype(np.float32)),
        Value(DataType.BOOL, node[0].dims),
    )
    g.add_node(
        "Greater", [numbers, g.constant(np.zeros((1,) * numbers.rank, np.float32))], [], [flags]
    )
    return g.op("Where", flags, node[1], node[2])


def _with_gaps(g: Emitter, kernel: Value, dilations: Sequence[int]) -> Value:
    b = g.build
    for axis, step in enumerate(dilations, start=2):
        size = _known(fixed(kernel.dims))[axis]
        places = np.full((size - 1) * step + 1, size)
        places[::step] = range(size)
        zero_after = [int(other == axis) for other in range(kernel.rank)]
        kernel = b.gather(b.pad(kernel, [0] * kernel.rank, zero_after, 0), g.constant(places), axis)
    return kernel


def _plain_deconvolution(g: Emitter, node: Request) -> Value:
    """Without padding or dilation."""
    pads, rank = _known(node.attributes.get("pads")), node[0].rank - 2
    kernel = _with_gaps(g, node[1], node.attributes.get("dilations", ()))
    sizes = list(_known(fixed(kernel.dims))[2:])
    plain = {"pads": [0] * len(pads), "dilations": [1] * rank, "kernel_shape": sizes}
    [out] = g.emit(replace(node.with_input(1, kernel), attributes={**node.attributes, **plain}))
    for axis, (before, after) in enumerate(zip(pads[:rank], pads[rank:], strict=True), start=2):
        out = g.build.slice(out, axis, before, g.build.sub(g.build.size(out, axis), after))
    return out


def _reduced(
    g: Emitter, node: Request, reduction: str, x: Value, keep: bool | None = None
) -> Value:
    keep = bool(node.attributes.get("keepdims", 1)) if keep is None else keep
    return g.build.reduce(reduction, x, node.integers("axes", 1) or range(x.rank), keep)


def _axis_by_axis(g: Emitter, node: Request) -> Value:
    axes, x = _known(node.integers("axes", 1)), node[0]
    for axis in axes:
        x = g.build.reduce(node.op_type, x, [axis], True)
    return x if node.attributes.get("keepdims", 1) else g.build.squeeze(x, axes)


def _power_by_products(g: Emitter, node: Request) -> Value:
    b, x, exponent = g.build, node[0], node[1].known
    if exponent is None or exponent.size != 1 or abs(exponent.item()) not in range(1, 17):
        raise Unsupported("its exponent is no small whole number")
    product = reduce(b.mul, [x] * int(abs(exponent.item())))
    product = b.unsqueeze(product, range(node.outputs[0].rank - x.rank))
    return product if exponent.item() > 0 else g.op("Reciprocal", product)


def _log_sum_exp(g: Emitter, node: Request) -> Value:
    b, x, largest = g.build, node[0], float(np.finfo(np.float32).max)
    peak = b.clamp(_reduced(g, node, "ReduceMax", x, True), -largest, largest)
    total = _reduced(g, node, "ReduceSum", g.op("Exp", b.sub(x, peak)))
    return b.add(g.op("Log", total), _reduced(g, node, "ReduceMax", peak))


def _mean(g: Emitter, node: Request) -> Value:
    b, x = g.build, node[0]
    count = reduce(b.mul, (b.size(x, axis) for axis in node.integers("axes", 1) or range(x.rank)))
    return b.div(_reduced(g, node, "ReduceSum", x), b.cast(b.squeeze(count, [0]), x.element))


def _empty_sum(g: Emitter, node: Request) -> Value:
    if 0 not in (node[0].dims or ()):
        raise Unsupported("it has terms")
    return g.build.full(_known(fixed(node.outputs[0].dims)), node[0].element, 0)


def _integer_product(g: Emitter, node: Request) -> Value:
    b = g.build
    if node[0].element.is_floating_point():
        raise Unsupported("it would be far slower")
    terms = b.mul(b.unsqueeze(node[0], [-1]), b.unsqueeze(node[1], [-3]))
    return b.reduce("ReduceSum", terms, [-2], False)


def _gather_at(g: Emitter, x: Value, coordinates: Sequence[Value]) -> Value:
    """x[coordinates], which broadcast and may count from the back."""
    b, sizes = g.build, _sizes(g, x)
    rows = b.reshape(x, [reduce(b.mul, sizes[: len(coordinates)]), *sizes[len(coordinates) :]])
    position = None
    for coordinate, listed in zip(coordinates, sizes, strict=False):
        size = b.squeeze(listed, [0])
        forward = from_front(g, b.cast(coordinate, DataType.INT64), size)
        position = b.add(b.mul(position, size), forward) if position else forward
    assert position
    return b.gather(rows, position, 0)


def _gather_elements(g: Emitter, node: Request) -> Value:
    b, indices = g.build, node[1]
    coordinates = [
        b.unsqueeze(b.iota(size, DataType.INT64), range(1, indices.rank - axis))
        for axis, size in enumerate(_sizes(g, indices))
    ]
    coordinates[node.axis(0)] = indices
    return _gather_at(g, node[0], coordinates)


def from_front(g: Emitter, indices: Value, size: Value) -> Value:
    b = g.build
    is_negative = b.cast(b.less(indices, 0), indices.element)
    return b.add(indices, b.mul(is_negative, b.cast(size, indices.element)))


def _scatter_into_longer(g: Emitter, node: Request) -> Value:
    """For a runtime that wants at least as many entries as indices."""
    b, x, axis = g.build, node[0], node.axis(0)
    size = b.size(x, axis)
    room = max(*_known(fixed([(value.dims or ())[axis] for value in (x, node[1])])))
    after = [b.sub(g.constant(np.array([room])), size) if i == axis else 0 for i in range(x.rank)]
    longer = node.with_input(0, b.pad(x, [0] * x.rank, after, 0))
    [written] = g.emit(longer.with_input(1, from_front(g, node[1], b.squeeze(size, [0]))))
    return b.slice(written, axis, 0, size)


def _slice_by_gather(g: Emitter, node: Request) -> Value:
    b, x = g.build, node[0]
    bounds = [
        _known(node.integers(name, i + 1)) for i, name in enumerate(("starts", "ends", "axes"))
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


def _split_by_slices(g: Emitter, node: Request) -> list[Value]:
    axis = node.axis(0)
    sizes = _known(fixed([(part.dims or ())[axis] for part in node.outputs]))
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [g.build.slice(node[0], axis, begin, end) for begin, end in bounds]


def _top_k_in_rounds(g: Emitter, node: Request) -> list[Value]:
    """Each round takes as many as the runtime allows, and sets those to the last place."""
    b, x, axis = g.build, node[0], node.axis(-1)
    [count] = _known(node.integers("k", 1))
    [most] = g.target.profile.only.get("TopK", {}).get("most_k", [0])
    if not 0 < count <= int(most) * _MOST_ROUNDS:
        raise Unsupported("it would take too many rounds")
    is_largest = node.attributes.get("largest", 1)
    last = np.array(x.element.min if is_largest else x.element.max, x.element.numpy())
    inside = (
        np.nextafter(last, 0, dtype=last.dtype) if last.dtype.kind == "f" else last - np.sign(last)
    )
    keys = (b.maximum if is_largest else b.minimum)(x, g.constant(np.asarray(inside)))
    found = []
    for begin in range(0, count, int(most)):
        some = g.constant(np.array([min(int(most), count - begin)]))
        found.append(g.emit(replace(node, inputs=[keys, some]))[1])
        spent = b.expand(g.constant(last), _sizes(g, found[-1]))
        keys = g.op("ScatterElements", keys, found[-1], spent, axis=axis)
    indices = b.concat(found, axis)
    return [g.op("GatherElements", x, indices, axis=axis), indices]


def in_float32(g: Emitter, node: Request) -> list[Value] | None:
    """A float64 node, for a runtime that would narrow it anyway."""
    if node.op_type == "Cast" or all(x.element != DataType.DOUBLE for x in node.inputs if x):
        return None
    narrow = [
        g.build.cast(value, DataType.FLOAT) if value and value.element == DataType.DOUBLE else value
        for value in node.inputs
    ]
    pairs = zip(g.emit(replace(node, inputs=narrow)), node.outputs, strict=True)
    return [g.build.cast(made, wanted.element) for made, wanted in pairs]


RESPELLINGS: dict[str, Respelling] = {
    "Abs": lambda g, n: g.build.maximum(n[0], g.build.mul(n[0], -1)),
    "And": lambda g, n: g.build.greater(_count_of_true(g, n), 1.5),
    "ArgMax": _position_in_row,
    "ArgMin": _position_in_row,
    "AveragePool": _pool_of_padded,
    "BatchNormalization": _batch_norm,
    "Ceil": lambda g, n: g.build.mul(g.op("Floor", g.build.mul(n[0], -1)), -1),
    "ConvTranspose": _plain_deconvolution,
    "Equal": _equal,
    "Expand": _to_fixed_shape(Builder.expand),
    "Cos": _cosine,
    "Flatten": _to_fixed_shape(Builder.reshape),
    "Gather": _gather_by_slices,
    "GatherElements": _gather_elements,
    "GlobalAveragePool": _global_pool("ReduceMean"),
    "GlobalMaxPool": _global_pool("ReduceMax"),
    "GreaterOrEqual": _or_equal("Greater"),
    "IsNaN": lambda g, n: g.op("Not", g.build.equal(n[0], n[0])),
    "LessOrEqual": _or_equal("Less"),
    "MatMul": _integer_product,
    "MaxPool": _pool_of_padded,
    "Neg": lambda g, n: g.build.mul(n[0], -1),
    "Not": lambda g, n: _negation(g, n[0]),
    "Or": lambda g, n: g.build.greater(_count_of_true(g, n), 0.5),
    "Pad": _pad_of_image,
    "Pow": _power_by_products,
    "PRelu": _prelu,
    "Reciprocal": lambda g, n: g.build.div(g.build.full([], n[0].element, 1), n[0]),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": _axis_by_axis,
    "ReduceMean": _mean,
    "ReduceMin": _axis_by_axis,
    "ReduceSum": _empty_sum,
    "Round": lambda g, n: g.build.round(n[0]),
    "ScatterElements": _scatter_into_longer,
    "Sign": _sign,
    "Size": _size,
    "Slice": _slice_by_gather,
    "Split": _split_by_slices,
    "Sum": lambda g, n: reduce(g.build.add, filter(None, n.inputs)),
    "Tile": _tile_by_gather,
    "TopK": _top_k_in_rounds,
    "Unsqueeze": _unsqueeze,
    "Where": _where_by_numbers,
    "Xor": lambda g, n: g.build.equal(_count_of_true(g, n), 1),
}
