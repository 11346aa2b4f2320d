"""A row: one form of one Paddle op, and the inputs to try it on.

    Row("relu", "dynamic", F.relu, f32(N, 3, W))
    Row("erf", "float64", paddle.erf, f64(4), refused="float64")

A size that is a pair is unknown in the saved model, and the row runs at both values.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

N, C, H, W = (2, 1), (4, 6), (7, 10), (9, 6)
#: Float32 cannot tell integers of this size from their neighbours, nor float64 those of the next.
BIG, HUGE = 2**24 + 1, 2**53 + 1


@dataclass(frozen=True)
class Input:
    shape: tuple
    draw: Callable  # From a generator and a shape to an array.

    @property
    def unknown_axes(self):
        return [axis for axis, size in enumerate(self.shape) if isinstance(size, tuple)]

    def array(self, rng, turn):
        return self.draw(rng, [n[turn] if isinstance(n, tuple) else n for n in self.shape])


def floats(dtype, *shape, low=-3, high=3):
    return Input(shape, lambda rng, size: np.asarray(rng.uniform(low, high, size), dtype))


def integers(dtype, *shape, low=-9, high=9):
    """Both bounds are included."""
    return Input(
        shape, lambda rng, size: np.asarray(rng.integers(low, high, size, endpoint=True), dtype)
    )


def f32(*shape, **bounds):
    return floats("float32", *shape, **bounds)


def f64(*shape, **bounds):
    return floats("float64", *shape, **bounds)


def i32(*shape, **bounds):
    return integers("int32", *shape, **bounds)


def i64(*shape, **bounds):
    return integers("int64", *shape, **bounds)


def big(*shape):
    """int64 numbers close together, which no float can hold."""
    return i64(*shape, low=HUGE, high=HUGE + 9)


def flags(*shape):
    return integers("bool", *shape, low=0, high=1)


def given(values, dtype="float32", second=None):
    """These very numbers, and on the row's second run `second`, which may have other sizes."""
    arrays = [np.asarray(item, dtype) for item in (values, values if second is None else second)]
    sizes = zip(arrays[0].shape, arrays[1].shape, strict=True)
    return _Given(tuple(a if a == b else (a, b) for a, b in sizes), arrays.__getitem__)


class _Given(Input):
    def array(self, rng, turn):
        return self.draw(turn)


class Row:
    """`graph` is a function of the `inputs`, and of `weights` (name -> Input) by keyword.

    `op` names the PIR op that the saved model must hold, or several, with spaces between.
    `lowest` is for a form that needs a higher opset than the op advertises.
    `opsets` replaces the usual ones, for a form that the op's limits rule out at some.
    `refused` is a pattern that the export's error must match at every opset.
    `emits` and `avoids` name ONNX ops, with spaces between, or map an opset to such names.
    """

    def __init__(
        self,
        op,
        form,
        graph,
        *inputs,
        weights=None,
        legacy=False,
        lowest=None,
        opsets=None,
        refused=None,
        tolerance=None,
        emits="",
        avoids="",
    ):
        self.ops, self.graph, self.inputs = op.split(), graph, inputs
        self.id = "-".join([*self.ops, form.replace(" ", "_"), *["legacy"] * legacy])
        self.weights, self.legacy, self.lowest = weights or {}, legacy, lowest
        self.opsets = opsets
        self.refused, self.tolerance, self.emits, self.avoids = refused, tolerance, emits, avoids


def call(function, *arguments, **keywords):
    """A graph that passes its tensors to `function`, and these arguments after them."""
    return lambda *tensors, **weights: function(*tensors, *weights.values(), *arguments, **keywords)


def on_each(function):
    """A graph that applies `function` to each of its tensors."""
    return lambda *tensors: [function(x) for x in tensors]
