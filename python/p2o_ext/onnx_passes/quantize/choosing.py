"""Keep the fewest and cheapest layers in float that bring the error within the tolerance."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from p2o_ext.onnx_passes.accuracy.guard import Errors, Guard, first_passing
from p2o_ext.onnx_passes.quantize.kernels import Kernel
from p2o_ext.onnx_passes.quantize.layers import Layer

#: Rounding the weights may use this share of the tolerance. The rest is for the activations.
_SHARE_OF_WEIGHTS = 0.8
#: The prices of error that are tried, as the time that is worth the whole error.
_PRICES = np.geomspace(1e-2, 1e4, 96)


@dataclass(frozen=True)
class Choice:
    #: They run on integers. Both are in the order of the graph.
    kernels: tuple[Kernel, ...]
    #: Their weights are int8.
    stored: tuple[Layer, ...]


@dataclass(frozen=True)
class Chooser:
    model: ir.Model
    guard: Guard
    #: A copy of the model, quantised as chosen.
    trial: Callable[[Choice], ir.Model]
    #: The best of some kernels, given a penalty in nanoseconds for each.
    fastest: Callable[[Sequence[Kernel], Mapping[Kernel, float]], Collection[Kernel]]
    saving: Callable[[Kernel], float]

    def choose(self, whole: Choice) -> tuple[Choice, Errors]:
        measure = functools.cache(lambda choice: self.guard.measure(self.trial(choice)))
        if self.guard.passes(measure(whole)):
            return whole, measure(whole)
        stored = self._stored(whole, measure)
        allowed = [x for x in whole.kernels if x.layer is None or x.layer in stored]
        choices = [*self._ever_fewer_kernels(allowed, stored), Choice((), stored)]
        found = first_passing(len(choices) - 1, lambda i: measure(choices[i]), self.guard.passes)
        return choices[found], measure(choices[found])

    def _stored(self, whole: Choice, measure: Callable[[Choice], Errors]) -> tuple[Layer, ...]:
        """The layers whose weights can be int8. Those that harm most for their size cannot."""
        passes = functools.partial(self.guard.passes, share=_SHARE_OF_WEIGHTS)
        if passes(measure(Choice((), whole.stored))):
            return whole.stored
        sizes = {layer.key: math.prod(layer.shape) for layer in whole.stored}

        def only(keys: Collection[tuple[str, int]]) -> Choice:
            return Choice((), tuple(layer for layer in whole.stored if layer.key in keys))

        harms = self.guard.harms(self.model, list(sizes), lambda key: self.trial(only([key])))
        ranked = sorted(sizes, key=lambda key: -harms[key] / sizes[key])
        kept = first_passing(len(ranked), lambda i: measure(only(ranked[i:])), passes)
        if kept == len(ranked) and not self.guard.passes(least := measure(only(ranked[-1:]))):
            raise self.guard.refusal(measure(whole), least)
        return only(ranked[min(kept, len(ranked) - 1) :]).stored

    def _ever_fewer_kernels(self, kernels: list[Kernel], stored: tuple[Layer, ...]) -> list[Choice]:
        """As the price of error rises, the kernels that harm most for the time they save go."""

        def alone(kernel: Kernel) -> ir.Model:
            return self.trial(Choice((kernel,), (kernel.layer,) if kernel.layer else ()))

        kernels = list(self.fastest(kernels, {}))
        harms = self.guard.harms(self.model, kernels, alone)
        rate = sum(max(self.saving(x), 1) for x in kernels) / (sum(harms.values()) or 1)
        choices = []
        for price in (0, *_PRICES):
            kernels = list(self.fastest(kernels, {x: price * rate * harms[x] for x in kernels}))
            if not kernels:
                break
            choices.append(Choice(tuple(kernels), stored))
        return list(dict.fromkeys(choices))
