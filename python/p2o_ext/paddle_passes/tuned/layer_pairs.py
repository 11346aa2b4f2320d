"""Two layers in a row that are cheaper when taken together."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from p2o_ext.builder.value import Array
from p2o_ext.paddle_passes.fusion.replacement import Candidate, Replacement, fuse, source_of
from p2o_ext.paddle_passes.rewriter import ProgramRewriter
from p2o_ext.paddle_passes.tuned.convolution import POINT, Convolution, as_convolution
from p2o_ext.program import Constant, Op, Var

#: They take one operand, and treat each element alike.
_ACTIVATIONS = ("relu", "relu6", "leaky_relu", "hardswish", "silu", "swish", "gelu")
#: From here on DepthToSpace can take the channels in pixel_shuffle's order.
_CHANNELS_FIRST_OPSET = 11


def merge_convolutions(rewriter: ProgramRewriter) -> None:
    """A convolution takes in the 1x1 convolution after it, if that saves multiplications."""

    def find(op: Op) -> Iterator[Candidate]:
        if not (before := source_of(rewriter, op.operands[0], "conv2d")):
            return
        first, second = as_convolution(before), as_convolution(op)
        if not (first and second and second.is_pointwise):
            return
        merged_size = first.weight.size // first.out_channels * second.out_channels
        if merged_size < first.weight.size + second.weight.size:
            yield [op, before], partial(_write_merged, first, second)

    fuse(rewriter, find, "conv2d")


def _write_merged(first: Convolution, second: Convolution, new: Replacement) -> Var:
    def applied(array: Array) -> Array:
        return np.tensordot(second.weight.read()[:, :, 0, 0], array, 1)

    shape = (second.out_channels, *first.weight.shape[1:])
    weight = Constant(first.weight.dtype, shape, lambda: applied(first.weight.read()))
    bias = second.bias
    if first.bias is not None:
        bias = applied(first.bias.astype(np.float64)) + (0 if bias is None else bias)
    return replace(first, weight=weight, bias=bias).write(new)


def merge_depth_to_space(rewriter: ProgramRewriter) -> None:
    """For two transposed convolutions whose kernels equal their strides, as in DB's head.

    Each is a 1x1 convolution and a DepthToSpace, which is slow for many channels. So both
    convolutions run on the small map, and only the few channels of the result are moved.
    """

    def find(op: Op) -> Iterator[Candidate]:
        if not (second := _without_overlap(op)):
            return
        activation = source_of(rewriter, second.x, *_ACTIVATIONS)
        before = activation and source_of(rewriter, activation.operands[0], "conv2d_transpose")
        if not (activation and before and (first := _without_overlap(before))):
            return
        # The second filter repeats for each pixel of a block, with zeros between.
        if second.weight.size * first.strides[0] ** 4 <= first.weight.size:
            yield [op, activation, before], partial(_write_blocks, first, activation, second)

    if rewriter.target.has_fast("DepthToSpace") and rewriter.target.opset >= _CHANNELS_FIRST_OPSET:
        fuse(rewriter, find, "conv2d_transpose")


def _without_overlap(op: Op) -> Convolution | None:
    layer = as_convolution(op)
    if layer and layer.strides[0] == layer.strides[1] > 1:
        return layer if layer.window == replace(POINT, kernel=layer.strides) else None
    return None


def _write_blocks(first: Convolution, activation: Op, second: Convolution, new: Replacement) -> Var:
    outer, inner = first.strides[0], second.strides[0]
    block = outer * inner

    def pointwise(x: Var, weight: Array, layer: Convolution, pixels: int) -> Var:
        bias = None if layer.bias is None else layer.bias.repeat(pixels)
        rows = np.ascontiguousarray(weight.reshape(layer.out_channels * pixels, -1, 1, 1))
        return Convolution(x, Constant.of(rows), bias).write(new)

    hidden = pointwise(first.x, np.moveaxis(first.weight.read(), 0, -1), first, outer**2)
    hidden = new.op(activation.name, hidden, **activation.attributes)
    same = np.eye(outer, dtype=np.float32)
    weight = np.einsum("iors,ac,bd->oarbsicd", second.weight.read(), same, same)
    blocks = pointwise(hidden, weight, second, block**2)
    return new.op("pixel_shuffle", blocks, upscale_factor=block, data_format="NCHW")
