"""Decompositions of pools, padding, batch norm and transposed convolution."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from p2o_ext._core import Unsupported
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.builder.sizes import fixed
from p2o_ext.builder.value import Value
from p2o_ext.legalize.operands import known, sizes_of


def _by_channel(g: Emitter, x: Value, vector: Value) -> Value:
    return g.build.unsqueeze(g.build.cast(vector, x.dtype), range(1, x.rank - 1))


def batch_norm(g: Emitter, node: NodeSpec) -> Value:
    b, x = g.build, node[0]
    scale, bias, mean, variance = (_by_channel(g, x, node[i]) for i in range(1, 5))
    spread = g.op("Sqrt", b.add(variance, float(node.attributes.get("epsilon", 1e-5))))
    return b.add(b.mul(b.sub(x, mean), b.div(scale, spread)), bias)


def global_pool(g: Emitter, node: NodeSpec) -> Value:
    reduction = "ReduceMax" if node.op_type == "GlobalMaxPool" else "ReduceMean"
    return g.build.reduce(reduction, node[0], range(2, node[0].rank), True)


def pool_of_padded(g: Emitter, node: NodeSpec) -> Value:
    b, x, pads = g.build, node[0], list(known(node.attributes.get("pads")))
    before, after = ([0, 0, *half] for half in (pads[: x.rank - 2], pads[x.rank - 2 :]))
    plain = {name: node.attributes[name] for name in ("kernel_shape", "strides")}

    def pooled(tensor: Value, fill: float) -> Value:
        return g.op(node.op_type, b.pad(tensor, before, after, fill), **plain)

    if node.op_type == "MaxPool":
        return pooled(x, float(np.finfo(np.float32).min))
    if node.attributes.get("count_include_pad"):
        return pooled(x, 0)
    return b.div(pooled(x, 0), pooled(b.full([1, 1, *sizes_of(g, x)[2:]], x.dtype, 1), 0))


def pad_of_image(g: Emitter, node: NodeSpec) -> Value:
    """Paddle pads an image as a volume of depth 1."""
    x, pads = node[0], list(known(node.integers("pads", 1)))
    if x.rank != 5 or (x.dims or ())[2] != 1 or pads[2] or pads[7]:
        raise Unsupported("it is a real volume")
    image, fewer = g.build.squeeze(x, [2]), pads[:2] + pads[3:7] + pads[8:]
    if node.optional(1):
        flat = node.with_input(1, g.constant(np.array(fewer)))
    else:
        flat = replace(node, attributes={**node.attributes, "pads": fewer})
    return g.build.unsqueeze(g.emit(flat.with_input(0, image))[0], [2])


def pointwise_by_product(g: Emitter, node: NodeSpec) -> Value:
    """For filters that the model computes, as SOLOv2 does one for each object."""
    b, x, kernel, settings = g.build, node[0], node[1], node.attributes
    steps = {settings.get("group", 1), *settings.get("strides", ()), *(kernel.dims or ())[2:]}
    if fixed(kernel.dims) or steps != {1} or any(settings.get("pads", ())) or node.optional(2):
        raise Unsupported("it is no plain 1x1 convolution")
    images, channels, *sides = sizes_of(g, x)
    filters = b.size(kernel, 0)
    columns = b.reshape(x, [images, channels, reduce(b.mul, sides)])
    product = g.op("MatMul", b.reshape(kernel, [1, filters, channels]), columns)
    return b.reshape(product, [images, filters, *sides])


def _with_gaps(g: Emitter, kernel: Value, dilations: Sequence[int]) -> Value:
    b = g.build
    for axis, step in enumerate(dilations, start=2):
        size = known(fixed(kernel.dims))[axis]
        places = np.full((size - 1) * step + 1, size)
        places[::step] = range(size)
        zero_after = [int(other == axis) for other in range(kernel.rank)]
        kernel = b.gather(b.pad(kernel, [0] * kernel.rank, zero_after, 0), g.constant(places), axis)
    return kernel


def plain_deconvolution(g: Emitter, node: NodeSpec) -> Value:
    """Without padding or dilation."""
    pads, rank = known(node.attributes.get("pads")), node[0].rank - 2
    kernel = _with_gaps(g, node[1], node.attributes.get("dilations", ()))
    sizes = list(known(fixed(kernel.dims))[2:])
    plain = {"pads": [0] * len(pads), "dilations": [1] * rank, "kernel_shape": sizes}
    [out] = g.emit(replace(node.with_input(1, kernel), attributes={**node.attributes, **plain}))
    for axis, (before, after) in enumerate(zip(pads[:rank], pads[rank:], strict=True), start=2):
        out = g.build.slice(out, axis, before, g.build.sub(g.build.size(out, axis), after))
    return out
