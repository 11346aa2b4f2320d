"""Keep a map in the layout in which onnxruntime convolves it, with its channels in blocks.

Mul and Add with a constant need the plain layout, so the map is reordered before and after them.
BatchNormalization works on the blocks.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
from onnx_ir import DataType

from p2o_ext.paddle_passes.affine import Affine, as_affine
from p2o_ext.paddle_passes.fusion.replacement import (
    Candidate,
    Replacement,
    fuse,
    require,
    source_of,
)
from p2o_ext.paddle_passes.rewriter import ProgramRewriter, is_only_read_by, tensor_type
from p2o_ext.program import Op, Var

_CONVOLUTIONS = ("conv2d", "depthwise_conv2d")
_ON_BLOCKS = (*_CONVOLUTIONS, "pool2d")
#: Those that onnxruntime applies to the blocks.
_ACTIVATIONS = ("relu", "relu6", "leaky_relu", "hardswish", "silu", "swish", "sigmoid", "tanh")
_ARITHMETIC = ("add", "subtract", "multiply", "divide", "scale", "affine_channel")
#: As in fold_affine: a larger shift is there to cancel most of a value, before any factor.
_LARGEST_SHIFT = 16
#: Some runtimes refuse 0. Added to a variance of 1, this rounds away.
_EPSILON = 1e-12


def affine_to_batch_norm(rewriter: ProgramRewriter) -> None:
    """For the affine ops between a convolution's activation and the next convolution or pooling."""

    def find(last: Op) -> Iterator[Candidate]:
        if not any(map(_works_on_blocks, last.results[0].uses)):
            return
        if not (affine := _along_channels(rewriter, last)):
            return
        ops, before = [last], source_of(rewriter, affine.x, *_ARITHMETIC)
        inner = before and is_only_read_by(affine.x, last) and _along_channels(rewriter, before)
        if before and inner and np.abs(inner.shift).max() <= _LARGEST_SHIFT:
            ops, affine = [last, before], affine.after(inner)
        activation = source_of(rewriter, affine.x, *_ACTIVATIONS)
        layer = activation and source_of(rewriter, activation.operands[0], *_CONVOLUTIONS)
        if layer and _works_on_blocks(layer):
            yield ops, partial(_write, affine)

    if rewriter.target.has_fast("BatchNormalization"):
        fuse(rewriter, find, *_ARITHMETIC)


def _works_on_blocks(op: Op) -> bool:
    return op.name in _ON_BLOCKS and op.attributes.get("data_format") == "NCHW"


def _along_channels(rewriter: ProgramRewriter, op: Op) -> Affine | None:
    """With one factor and one shift for each channel of a float32 map."""
    affine = as_affine(rewriter, op)
    given = affine and tensor_type(affine.x)
    if not (affine and given and given.dtype == DataType.FLOAT and len(given.dims) == 4):
        return None
    channels = given.dims[1]
    vectors = isinstance(channels, int) and affine.per_channel(-3, channels)
    return Affine(affine.x, *(x.reshape(-1, 1, 1) for x in vectors)) if vectors else None


def _write(affine: Affine, new: Replacement) -> Var:
    scale, shift = affine.scale.ravel(), affine.shift.ravel()
    require(np.abs([scale, shift]).max() < np.finfo(np.float32).max)
    statistics = np.zeros_like(scale), np.ones_like(scale)
    return new.op(
        "batch_norm",
        affine.x,
        *map(new.floats, (*statistics, scale, shift)),
        epsilon=_EPSILON,
        data_format="NCHW",
        is_test=True,
        use_global_stats=True,
        trainable_statistics=False,
    )
