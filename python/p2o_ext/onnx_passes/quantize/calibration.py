"""All that the samples tell about a model, from which any choice of layers can be written."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from p2o_ext.builder.value import Array
from p2o_ext.onnx_passes.int8.layers import LARGEST_BIAS
from p2o_ext.onnx_passes.quantize.kernels import HARD_SWISH, Kernel
from p2o_ext.onnx_passes.quantize.layers import Layer
from p2o_ext.onnx_passes.quantize.ranges import Histogram, Quantization, signed, unsigned
from p2o_ext.onnx_passes.quantize.rounding import InputMoments, Rounded, round_weight
from p2o_ext.targets.int8 import Int8Form

#: A hard swish gives 0 from here down, and its least value in between.
_SWISH_KNEE, _SWISH_LEAST = 3, -0.375
#: How much a scale may grow so that a shift becomes a whole number of it.
_MOST_GROWTH = 1.25


class Calibration:
    def __init__(self, form: Int8Form, layers: Sequence[Layer], kernels: Sequence[Kernel]) -> None:
        """`layers` are the linear ones of the main graph."""
        self._form, self._layers = form, layers
        self._writers = {kernel.output: kernel for kernel in kernels if kernel.is_requantized}
        self._before_swish = {x.inputs[0] for x in kernels if x.kind == HARD_SWISH}
        names = [
            *(x.input for x in layers),
            *self._writers,
            *(n for x in kernels for n in x.inputs),
        ]
        self._histograms = {name: Histogram() for name in names}
        self._moments = {layer.key: InputMoments(layer) for layer in layers}
        self._rounded: dict[tuple[tuple[str, int], int], Rounded] = {}
        self._quantizations: dict[str, Quantization] = {}

    @property
    def names(self) -> list[str]:
        """Of the activations to observe."""
        return list(self._histograms)

    def observe(self, activations: Iterable[tuple[str, Array]]) -> None:
        rng, readers = np.random.default_rng(0), defaultdict(list)
        for layer in self._layers:
            readers[layer.input].append(layer)
        for name, x in activations:
            self._histograms[name].add(x, rng)
            for layer in readers[name]:
                self._moments[layer.key].add(layer, x, rng)

    def has_ranges(self, kernel: Kernel) -> bool:
        names = [*kernel.inputs, *[kernel.output] * kernel.is_requantized]
        return all(self._histograms[name].is_usable for name in names)

    def quantization(self, name: str) -> Quantization:
        if name not in self._quantizations:
            self._quantizations[name] = self._choose(name)
        return self._quantizations[name]

    def rounded(self, layer: Layer, on_integers: bool) -> Rounded:
        is_narrow = on_integers and not layer.is_depthwise
        key = layer.key, self._form.highest_weight if is_narrow else 127
        if key not in self._rounded:
            sharing = [other for other in self._layers if other.key == layer.key]
            centred = all(other.bias_place() for other in sharing)
            least: Array | float = 0.0
            for other in (x for x in sharing if self._histograms[x.input].is_usable):
                # A nearly dead channel's bias must still fit the kernel's int32.
                unit = self.quantization(other.input).scale * LARGEST_BIAS / 4
                least = np.maximum(least, np.abs(other.bias()) / unit)
            moments = self._moments.get(layer.key) if layer.is_linear else None
            self._rounded[key] = round_weight(layer, key[1], moments, centred, least)
        return self._rounded[key]

    def _choose(self, name: str) -> Quantization:
        writer = self._writers.get(name)
        floor, ceiling = writer.bounds if writer else (-math.inf, math.inf)
        if name in self._before_swish:
            floor = max(floor, -_SWISH_KNEE)
        low, high = self._histograms[name].best_range(floor, ceiling, self._form.is_symmetric)
        if self._form.is_symmetric:
            return signed(high)
        if name in self._before_swish and floor < 0:
            # The knee is the lowest value, so the gate is a Clip of the quantized values.
            zero_point = min(max(int(255 * _SWISH_KNEE / (_SWISH_KNEE + high)), 1), 255)
            return Quantization(_SWISH_KNEE / zero_point, zero_point)
        if writer and writer.kind == HARD_SWISH:
            return _after_swish(writer, high)
        return unsigned(low, high)


def _after_swish(kernel: Kernel, high: float) -> Quantization:
    """The shift becomes a change of zero point, so 0 must be in range before it and after it."""
    low, shift = min(kernel.factor * _SWISH_LEAST + kernel.shift, 0), kernel.shift
    scale = (max(high, shift) - low) / 254
    if (whole := math.floor(abs(shift) / scale)) and abs(shift) / whole < scale * _MOST_GROWTH:
        scale = abs(shift) / whole
    steps = round(shift / scale)
    return Quantization(scale, min(max(round(-low / scale), -steps), 255 - max(steps, 0)))
