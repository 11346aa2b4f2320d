"""Round a layer's weights so that its result changes least, and correct its bias.

The columns of the weight are rounded in turn, and those still to come make up for each one's
error, as far as their inputs are correlated with its input. This is the method of GPTQ
(Frantar and others, 2022).
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from p2o_ext.builder.value import Array
from p2o_ext.onnx_passes.quantize.layers import Layer

#: Inputs are taken in independent blocks of about this many, which bounds time and memory.
_BLOCK = 600
_WINDOWS_PER_SAMPLE = 192
#: How far correlations are distrusted: always, and in proportion to inputs per observed window.
_DAMPING, _DAMPING_IF_FEW = 0.01, 0.3
_LEAST_SCALE = 1e-20


@dataclass(frozen=True)
class Rounded:
    quantized: Array
    scales: Array
    #: The mean error of each output channel, for a bias to take back.
    drift: Array


class InputMoments:
    """The mean and the covariance of what a weight is multiplied with."""

    def __init__(self, layer: Layer) -> None:
        channels = layer.shape[1] if layer.is_conv else layer.shape[1 - layer.axis]
        window = math.prod(layer.shape[2:])
        sizes = (n for n in range(1, channels + 1) if channels % n == 0 and n * window <= _BLOCK)
        self.width = max(sizes, default=1) * window
        blocks = layer.groups * channels * window // self.width
        self.count = 0
        self._sums = np.zeros((blocks, self.width))
        self._products = np.zeros((blocks, self.width, self.width), np.float32)
        self._origin: Array | None = None

    def add(self, layer: Layer, x: Array, rng: np.random.Generator) -> None:
        if layer.is_conv:
            rows = _windows(layer, x, rng)
        else:
            rows = x.reshape(-1, x.shape[-1])
            rows = rows[rng.permutation(len(rows))[:_WINDOWS_PER_SAMPLE]]
        if not np.isfinite(rows).all():
            return
        blocks = np.ascontiguousarray(rows.reshape(len(rows), -1, self.width).transpose(1, 0, 2))
        if self._origin is None:  # Sums about a point near the mean lose no digits.
            self._origin = blocks.mean(axis=1, keepdims=True)
        blocks = blocks - self._origin
        self.count += len(rows)
        self._sums += blocks.sum(axis=1)
        self._products += blocks.transpose(0, 2, 1) @ blocks

    def mean(self) -> Array:
        assert self._origin is not None
        return np.asarray(self._origin[:, 0] + self._sums / self.count)

    def second_moments(self, centred: bool) -> Array:
        shift, mean = self._sums / self.count, self.mean()
        covariance = self._products / self.count - shift[:, :, None] * shift[:, None]
        return covariance if centred else covariance + mean[:, :, None] * mean[:, None]


def _windows(layer: Layer, x: Array, rng: np.random.Generator) -> Array:
    """The inputs under the filter at random places, a row for each. Padding counts as 0."""
    kernel, given, count = layer.shape[2:], layer.node.attributes, _WINDOWS_PER_SAMPLE
    dilations = given.get_ints("dilations", [1] * len(kernel))
    count = min(count, x.size // x.shape[1])
    places = np.unravel_index(
        rng.choice(x.size // x.shape[1], count, replace=False), (len(x), *x.shape[2:])
    )
    taps = np.indices(kernel).reshape(len(kernel), -1)
    indices, inside = [], np.ones((count, taps.shape[1]), bool)
    for centre, tap, side, size, dilation in zip(
        places[1:], taps, kernel, x.shape[2:], dilations, strict=True
    ):
        index = centre[:, None] + (tap - side // 2) * dilation
        inside &= (index >= 0) & (index < size)
        indices.append(index.clip(0, size - 1))
    picked = np.moveaxis(x, 1, -1)[(places[0][:, None], *indices)] * inside[:, :, None]
    return np.asarray(picked.transpose(0, 2, 1).reshape(count, -1))


def round_weight(
    layer: Layer, highest: int, moments: InputMoments | None, centred: bool, least: Array | float
) -> Rounded:
    """`centred` says that a bias takes the mean error back. `least` bounds the scales."""
    rows = layer.rows()
    scales = np.maximum(np.abs(rows).max(axis=1) / highest, np.maximum(least, _LEAST_SCALE))
    scales = scales.astype(np.float32)
    exact = rows / scales[:, None]
    if moments is None or not moments.count:
        quantized, drift = np.round(exact), np.zeros(len(rows))
    else:
        groups, outputs = layer.groups, len(rows) // layer.groups
        blocks = exact.reshape(groups, outputs, -1, moments.width).transpose(0, 2, 3, 1)
        blocks = np.ascontiguousarray(blocks).reshape(-1, moments.width, outputs)
        rounded = _round_in_turn(blocks, _feedback(moments, centred), highest)
        drifts = moments.mean()[:, None].astype(np.float32) @ (rounded - blocks)
        drift = drifts.reshape(groups, -1, outputs).sum(axis=1).ravel() * scales
        quantized = rounded.reshape(groups, -1, moments.width, outputs).transpose(0, 3, 1, 2)
    return Rounded(layer.from_rows(quantized.reshape(rows.shape).astype(np.int8)), scales, drift)


def _feedback(moments: InputMoments, centred: bool) -> Array:
    """[block, j, i]: how much of the error of input i's weight goes to that of a later input j."""
    matrices = moments.second_moments(centred)
    diagonal = np.einsum("bii->bi", matrices)
    np.abs(diagonal, out=diagonal)
    floor = _DAMPING * diagonal.mean(axis=1, keepdims=True) + 1e-30
    diagonal += floor + diagonal * _DAMPING_IF_FEW * moments.width / moments.count
    # With the order reversed, Cholesky's factor gives each input in terms of the later ones.
    upper = np.linalg.cholesky(matrices[:, ::-1, ::-1])[:, ::-1, ::-1]
    shares = upper / np.einsum("bii->bi", upper)[:, None, :]
    return np.ascontiguousarray(shares.transpose(0, 2, 1), np.float32)


def _round_in_turn(weights: Array, feedback: Array, highest: int) -> Array:
    """`weights` is [block, input, output]."""
    rounded, errors = np.empty_like(weights), np.zeros_like(weights)
    for j in range(weights.shape[1]):
        wanted = weights[:, j] + (feedback[:, j : j + 1, :j] @ errors[:, :j])[:, 0]
        rounded[:, j] = np.round(wanted).clip(-highest, highest)
        errors[:, j] = weights[:, j] - rounded[:, j]
    return rounded
