"""A convolution or a product with a weight, and the algebra by which it absorbs other ops."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from p2o_ext.builder.value import Array
from p2o_ext.paddle_passes.affine import Affine, channel_axis, float_type
from p2o_ext.paddle_passes.rewriter import (
    ProgramRewriter,
    array_of,
    constant_of,
)
from p2o_ext.program import Constant, Op, Var

_CONVOLUTIONS = (
    "conv2d",
    "conv3d",
    "depthwise_conv2d",
    "depthwise_conv2d_bias",
    "depthwise_conv3d_bias",
)
_TRANSPOSED = ("conv2d_transpose", "depthwise_conv2d_transpose", "conv3d_transpose")
_PRODUCTS = ("matmul", "linear_v2")

Ints = tuple[int, ...]


@dataclass(frozen=True)
class Window:
    """Where a convolution's taps lie. Each field has an entry for each spatial axis."""

    kernel: Ints
    dilations: Ints
    before: Ints
    after: Ints

    def enclosing(self, other: Window) -> Window | None:
        """One that has the taps of both, for the same outputs, and no more taps than they."""
        axes = []
        for ours, theirs in zip(self._axes(), other._axes(), strict=True):
            (taps, gap, before, after), (taps2, gap2, before2, after2) = sorted(
                (ours, theirs), reverse=True
            )
            skipped, rest = divmod(before - before2, gap)
            is_aligned = (taps - 1) * gap - before - after == (taps2 - 1) * gap2 - before2 - after2
            if not is_aligned or rest or not 0 <= skipped <= taps - taps2:
                return None
            if taps2 > 1 and gap2 != gap:
                return None
            axes.append((taps, gap, before, after))
        whole = Window(*zip(*axes, strict=True))
        is_cheaper = math.prod(whole.kernel) <= math.prod(self.kernel) + math.prod(other.kernel)
        return whole if is_cheaper else None

    def place_of(self, part: Window) -> tuple[slice, ...]:
        rows = zip(self.before, part.before, self.dilations, part.kernel, strict=True)
        return tuple(slice((a - b) // gap, (a - b) // gap + taps) for a, b, gap, taps in rows)

    def _axes(self) -> list[tuple[int, int, int, int]]:
        return list(zip(self.kernel, self.dilations, self.before, self.after, strict=True))


@dataclass(frozen=True)
class Term:
    """One of the filters that are added up, times a factor for each output and input channel."""

    weight: Constant
    window: Window | None
    outputs: Array
    inputs: Array


@dataclass(frozen=True)
class Linear:
    #: The op whose name and attributes it keeps.
    op: Op
    x: Var
    rank: int
    #: The channels' axis, counted from the end.
    axis: int
    groups: int
    #: Whether the weight's first axis is that of the input's channels.
    is_transposed: bool
    #: None unless it is a convolution whose padding is known.
    window: Window | None
    terms: tuple[Term, ...]
    bias: Array

    @property
    def in_channels(self) -> int:
        return len(self.terms[0].inputs)

    @property
    def is_product(self) -> bool:
        return self.op.name in _PRODUCTS

    @property
    def reads_padding(self) -> bool:
        """Whether a shift of its input would move some outputs less than others."""
        if self.is_product:
            return False
        return not self.window or any(self.window.before) or any(self.window.after)

    @property
    def keeps_weight(self) -> bool:
        [first, *others] = self.terms
        return not others and bool((first.outputs == 1).all() and (first.inputs == 1).all())

    def then(self, affine: Affine) -> Linear | None:
        if not (vectors := affine.per_channel(self.axis, len(self.bias))):
            return None
        scale, shift = vectors
        terms = tuple(replace(term, outputs=term.outputs * scale) for term in self.terms)
        return replace(self, terms=terms, bias=self.bias * scale + shift)

    def after(self, affine: Affine) -> Linear | None:
        if not (vectors := self._of_input(affine)):
            return None
        (scale, shift), bias = vectors, self.bias
        if shift.any():
            if self.reads_padding:
                return None
            response = self._grouped(self.weight().read()).sum(-1, np.float64)
            product = "gio,gi->go" if self.is_transposed else "goi,gi->go"
            bias = bias + np.einsum(product, response, shift.reshape(self.groups, -1)).ravel()
        terms = tuple(replace(term, inputs=term.inputs * scale) for term in self.terms)
        return replace(self, x=affine.x, terms=terms, bias=bias)

    def plus(self, other: Linear) -> Linear | None:
        if not (self.window and other.window and self.x is other.x):
            return None
        sizes = [(layer.in_channels, len(layer.bias), layer._settings()) for layer in (self, other)]
        if sizes[0] != sizes[1] or not (window := self.window.enclosing(other.window)):
            return None
        terms = self.terms + other.terms
        return replace(self, window=window, terms=terms, bias=self.bias + other.bias)

    def plus_input(self, affine: Affine) -> Linear | None:
        """With a branch that has no convolution."""
        channels, spatial = len(self.bias), self.rank - 2
        if not self.window or channels != self.in_channels or affine.x is not self.x:
            return None
        if self.op.attributes.get("strides") != [1] * spatial:
            return None
        width, first = channels // self.groups, self.terms[0].weight

        def identity() -> Array:
            return np.tile(np.eye(width, dtype=first.dtype.numpy()), (self.groups, 1))

        ones, zeros = (1,) * spatial, (0,) * spatial
        window = Window(ones, ones, zeros, zeros)
        weight = Constant(first.dtype, (channels, width, *ones), identity)
        term = Term(weight, window, np.ones(channels), np.ones(channels))
        branch = replace(self, window=window, terms=(term,), bias=np.zeros(channels)).then(affine)
        return branch and self.plus(branch)

    def weight(self) -> Constant:
        first = self.terms[0].weight
        shape = (*first.shape[:2], *self.window.kernel) if self.window else first.shape

        def compute() -> Array:
            if len(self.terms) == 1:
                return self._scaled(self.terms[0])
            total = np.zeros(shape, first.dtype.numpy())
            for term in self.terms:
                assert self.window
                assert term.window
                total[:, :, *self.window.place_of(term.window)] += self._scaled(term)
            return total

        return Constant(first.dtype, shape, compute)

    def attributes(self) -> dict[str, Any]:
        if len(self.terms) == 1 or not self.window:
            return self.op.attributes
        pairs = zip(self.window.before, self.window.after, strict=True)
        return self.op.attributes | {
            "padding_algorithm": "EXPLICIT",
            "paddings": [size for pair in pairs for size in pair],
            "dilations": list(self.window.dilations),
        }

    def _of_input(self, affine: Affine) -> tuple[Array, Array] | None:
        x_type = float_type(affine.x)
        is_scalar = affine.scale.size == affine.shift.size == 1
        # Otherwise the constants might be what gives the input its channels.
        if not (x_type and (is_scalar or x_type.dims[self.axis] == self.in_channels)):
            return None
        return affine.per_channel(self.axis, self.in_channels)

    def _settings(self) -> dict[str, Any]:
        own = ("padding_algorithm", "paddings", "dilations")
        return {key: value for key, value in self.op.attributes.items() if key not in own}

    def _grouped(self, weight: Array) -> Array:
        return weight.reshape(self.groups, len(weight) // self.groups, weight.shape[1], -1)

    def _scaled(self, term: Term) -> Array:
        weight = term.weight.read()
        first, second = (term.outputs, term.inputs)[:: -1 if self.is_transposed else 1]
        first, second = first.astype(weight.dtype), second.astype(weight.dtype)
        scaled = self._grouped(weight) * first.reshape(self.groups, -1, 1, 1)
        scaled *= second.reshape(self.groups, 1, -1, 1)
        return scaled.reshape(weight.shape)


def is_quantized(var: Var) -> bool:
    """An int8 model's scales were measured on its layers as they are."""
    return bool(var.producer and "quantize" in var.producer.name)


def as_linear(rewriter: ProgramRewriter, op: Op) -> Linear | None:
    if op.name not in (*_CONVOLUTIONS, *_TRANSPOSED, *_PRODUCTS) or not rewriter.is_ordinary(op):
        return None
    x, filter_, third, *_ = *op.operands, None, None, None
    x_type, weight = float_type(x), constant_of(filter_)
    if not (x and x_type and weight) or weight.dtype != x_type.dtype or 0 in weight.shape:
        return None
    if constant_of(x) or is_quantized(x):
        return None
    rank, given = len(x_type.dims), op.attributes
    if op.name in _PRODUCTS:
        if rank < 2 or len(weight.shape) != 2 or given.get("transpose_x"):
            return None
        axis: int | None = -1
        groups, is_transposed = 1, not (given.get("transpose_y") or given.get("transpose_weight"))
    else:
        axis, groups = channel_axis(given.get("data_format"), rank), given["groups"]
        is_transposed = op.name in _TRANSPOSED
        if len(weight.shape) != rank or groups < 1:
            return None
    if not axis or weight.shape[0] % groups:
        return None
    outputs, inputs = (weight.shape[0], weight.shape[1] * groups)[:: -1 if is_transposed else 1]
    bias = np.zeros(outputs)
    if third and op.name not in _TRANSPOSED:
        if (own := array_of(third)) is None or own.shape != bias.shape:
            return None
        bias += own
    window = window_of(given, weight.shape[2:]) if op.name in _CONVOLUTIONS else None
    term = Term(weight, window, np.ones(outputs), np.ones(inputs))
    return Linear(op, x, rank, axis, groups, is_transposed, window, (term,), bias)


def window_of(given: dict[str, Any], kernel: Ints) -> Window | None:
    count, algorithm = len(kernel), given.get("padding_algorithm")
    paddings, dilations = given.get("paddings"), given.get("dilations")
    if not (paddings and dilations) or min(paddings) < 0:
        return None
    if algorithm == "VALID" or (algorithm == "SAME" and math.prod(kernel) == 1):
        paddings = [0] * count
    elif algorithm != "EXPLICIT":
        return None
    if len(dilations) != count or len(paddings) not in (count, 2 * count):
        return None
    before, after = (
        (paddings, paddings) if len(paddings) == count else (paddings[::2], paddings[1::2])
    )
    return Window(kernel, tuple(dilations), tuple(before), tuple(after))
