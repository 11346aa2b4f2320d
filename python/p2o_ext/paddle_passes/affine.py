"""Read an op as `x * scale + shift`, where both are constants."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from onnx_ir import DataType

from p2o_ext.builder.value import Array
from p2o_ext.paddle_passes.rewriter import (
    ProgramRewriter,
    array_of,
    constant_of,
    tensor_type,
)
from p2o_ext.program import InferredType, Op, Var

#: Half precision is left alone: each of its steps rounds too much to be moved.
FLOATS = (DataType.FLOAT, DataType.DOUBLE)
#: A larger one costs a float32 its fraction, and may be meant to.
_LARGEST_SHIFT = 2**20
_ONE, _ZERO = np.ones(()), np.zeros(())


@dataclass(frozen=True)
class Affine:
    """Both are float64, and broadcast against `x` without adding axes to it."""

    x: Var
    scale: Array
    shift: Array

    @classmethod
    def identity(cls, x: Var) -> Affine:
        return cls(x, _ONE, _ZERO)

    @property
    def changes_nothing(self) -> bool:
        return bool((self.scale == 1).all() and (self.shift == 0).all())

    def after(self, inner: Affine) -> Affine:
        return Affine(inner.x, inner.scale * self.scale, inner.shift * self.scale + self.shift)

    def unsqueezed(self, axis: int, rank: int) -> Affine:
        """For an `x` that has this further axis, and so this rank."""
        scale, shift = (
            np.expand_dims(np.array(array, ndmin=rank - 1), axis)
            for array in (self.scale, self.shift)
        )
        return Affine(self.x, scale, shift)

    def per_channel(self, axis: int, channels: int) -> tuple[Array, Array] | None:
        """As two vectors, if it varies along no other axis. `axis` is negative."""
        for array in (self.scale, self.shift):
            is_along = array.ndim >= -axis and array.shape[axis] == array.size == channels
            if array.size != 1 and not is_along:
                return None
        zeros = np.zeros(channels)
        return zeros + self.scale.ravel(), zeros + self.shift.ravel()


def float_type(var: Var | None) -> InferredType | None:
    found = tensor_type(var)
    return found if found and found.dtype in FLOATS else None


def as_affine(rewriter: ProgramRewriter, op: Op) -> Affine | None:
    read = _READERS.get(op.name)
    if not (read and rewriter.is_ordinary(op) and (result := float_type(op.results[0]))):
        return None
    variables = [var for var in op.operands if var and not constant_of(var)]
    if len(variables) != 1:
        return None
    [x], rank = variables, len(result.dims)
    given = float_type(x)
    if not given or (given.dtype, len(given.dims)) != (result.dtype, rank):
        return None
    arrays = [array_of(var) for var in op.operands]
    constants = [x for var, x in zip(op.operands, arrays, strict=True) if constant_of(var)]
    if any(array is None or array.dtype.kind != "f" for array in constants):
        return None
    wide = [None if array is None else array.astype(np.float64) for array in arrays]
    try:
        with np.errstate(all="ignore"):
            [(scale, shift)] = read(op, op.operands.index(x), rank, *wide)
            fits = all(np.isfinite(a).all() and a.size and a.ndim <= rank for a in (scale, shift))
    except (TypeError, ValueError):
        return None  # It is not affine.
    return Affine(x, scale, shift) if fits and np.abs(shift).max() < _LARGEST_SHIFT else None


Found = Iterator[tuple[Array, Array]]


def _arithmetic(op: Op, position: int, rank: int, left: Array, right: Array) -> Found:
    number = left if position else right
    if op.name == "add":
        yield _ONE, number
    elif op.name == "subtract":
        yield (-_ONE, number) if position else (_ONE, -number)
    elif op.name == "multiply":
        yield number, _ZERO
    elif position == 0:
        yield 1 / number, _ZERO


def _scale(op: Op, position: int, rank: int, x: None, factor: Array) -> Found:
    if position == 0 and factor is not None:
        factor, bias = factor.reshape(()), np.asarray(float(op.attributes["bias"]))
        yield factor, bias if op.attributes["bias_after_scale"] else bias * factor


def _batch_norm(op: Op, position: int, rank: int, x: None, *parameters: Array | None) -> Found:
    given = op.attributes
    is_frozen = given["use_global_stats"] or (
        given["is_test"] and not given["trainable_statistics"]
    )
    mean, variance, scale, bias = parameters
    if position == 0 and is_frozen and mean is not None and variance is not None:
        factor = (_ONE if scale is None else scale) / np.sqrt(variance + given["epsilon"])
        shift = (_ZERO if bias is None else bias) - mean * factor
        yield from _along_channels(given["data_format"], rank, factor, shift)


def _affine_channel(op: Op, position: int, rank: int, x: None, scale: Array, bias: Array) -> Found:
    if position == 0 and scale is not None and bias is not None:
        yield from _along_channels(op.attributes["data_layout"], rank, scale, bias)


def _along_channels(layout: str, rank: int, scale: Array, shift: Array) -> Found:
    if axis := channel_axis(layout, rank):
        shape = (-1, *[1] * (-axis - 1))
        yield scale.reshape(shape), shift.reshape(shape)


def channel_axis(layout: object, rank: int) -> int | None:
    """Counted from the end."""
    if rank < 2:
        return None
    if layout in ("NCHW", "NCDHW", "AnyLayout", "ANYLAYOUT"):
        return 1 - rank
    return -1 if layout in ("NHWC", "NDHWC") else None


_READERS: dict[str, Callable[..., Found]] = {
    **dict.fromkeys(("add", "subtract", "multiply", "divide"), _arithmetic),
    **dict.fromkeys(("batch_norm", "sync_batch_norm"), _batch_norm),
    "affine_channel": _affine_channel,
    "scale": _scale,
}
