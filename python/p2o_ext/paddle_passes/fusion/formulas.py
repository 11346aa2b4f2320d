"""Activations and normalisations that a model spells out by hand."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial

from onnx_ir import DataType

from p2o_ext.paddle_passes.fusion.matching import (
    Match,
    Matcher,
    Number,
    Pattern,
    Tensor,
    call,
    calls_in,
)
from p2o_ext.paddle_passes.fusion.replacement import (
    Candidate,
    Replacement,
    dims,
    fuse,
    integers,
    require,
)
from p2o_ext.paddle_passes.rewriter import (
    ProgramRewriter,
    tensor_type,
)
from p2o_ext.program import Op, Var

Rule = tuple[Pattern, Callable[[Match, Replacement], Var]]

x, epsilon = Tensor("x"), Number("epsilon")
scale, bias = Tensor("scale", is_constant=True), Tensor("bias", is_constant=True)
relu6, clip, erf, tanh = (partial(call, name) for name in ("relu6", "clip", "erf", "tanh"))


def mean(of: Pattern, axes: str) -> Pattern:
    return call("mean", of, Tensor(axes, is_constant=True), keepdim=True)


def count(of: Pattern) -> Pattern:
    return call("cast", call("cast", call("numel", of)), dtype="float32")


HARDSWISH = [
    x * relu6(x + 3) / 6,
    x * clip(x + 3, 0, 6) / 6,
    x * clip(x / 6 + 0.5, 0, 1),
    x * call("hardsigmoid", x, slope=1 / 6, offset=0.5),
]
_ERF, _GAIN = erf(x / math.sqrt(2)), math.sqrt(2 / math.pi)
GELU = [x * 0.5 * (1 + _ERF), x * (0.5 + 0.5 * _ERF)]
TANH_GELU = [
    x * 0.5 * (1 + tanh(_GAIN * (x + 0.044715 * x**3))),
    x * 0.5 * (1 + tanh(_GAIN * x * (1 + 0.044715 * x**2))),
]
_CENTRED = x - mean(x, "axes")
_SQUARES = call("sum", _CENTRED**2, Tensor("other axes", is_constant=True), keepdim=True)
#: By hand, and as paddle.var saves it on a CPU build and on a GPU build.
_VARIANCES = [
    mean(_CENTRED**2, "other axes"),
    _SQUARES / count(x) * count(_SQUARES),
    call("var", x, correction=0, keepdim=True),
]
_STANDARD = [_CENTRED / (variance + epsilon) ** 0.5 for variance in _VARIANCES]
LAYER_NORM = [each for y in _STANDARD for each in (y * scale + bias, y * scale, y)]
_BY_SQUARES = x / (mean(x**2, "axes") + epsilon) ** 0.5
RMS_NORM = [_BY_SQUARES * scale, _BY_SQUARES]


def _activation(name: str, found: Match, new: Replacement, **attributes: bool) -> Var:
    return new.op(name, found.tensors["x"], **attributes)


def _normalisation(name: str, found: Match, new: Replacement) -> Var:
    source, shape = found.tensors["x"], dims(found.tensors["x"])
    listed = [integers(var) for key, var in found.tensors.items() if key.endswith("axes")]
    listed += [op.attributes["axis"] for op in found.ops if op.name == "var"]
    axes = [sorted(axis % len(shape) for axis in each if shape) for each in listed]
    first = len(shape) - len(axes[0])
    last_axes = list(range(first, len(shape)))
    require(last_axes and all(each == last_axes for each in axes))

    sizes, small = shape[first:], found.numbers["epsilon"]
    weights = [found.tensors[key] for key in ("scale", "bias") if key in found.tensors]
    require(all(require(tensor_type(var)).dtype == DataType.FLOAT for var in (source, *weights)))
    shapes = list(map(dims, weights))
    fit = all(w == (1,) * (len(w) - len(sizes)) + sizes and len(w) <= len(shape) for w in shapes)
    own = weights if fit else []
    if name == "rms_norm":
        result = new.op(name, source, *own, epsilon=small, normalized_shape=[0] * len(sizes))
    else:
        result = new.op(name, source, *own, epsilon=small, begin_norm_axis=first)
    for op_type, weight in zip(("multiply", "add"), [] if fit else weights, strict=False):
        result = new.op(op_type, result, weight)
    return result


RULES: list[Rule] = [
    *((each, partial(_activation, "hardswish")) for each in HARDSWISH),
    *((each, partial(_activation, "gelu", approximate=False)) for each in GELU),
    *((each, partial(_activation, "gelu", approximate=True)) for each in TANH_GELU),
    *((each, partial(_normalisation, "layer_norm")) for each in LAYER_NORM),
    *((each, partial(_normalisation, "rms_norm")) for each in RMS_NORM),
]


def fuse_formulas(rewriter: ProgramRewriter) -> None:
    matcher, present = Matcher(rewriter), {op.name for op in rewriter.program.body.all_ops()}
    possible = [rule for rule in RULES if calls_in(rule[0]) <= present]

    def find(op: Op) -> Iterator[Candidate]:
        for pattern, write in possible:
            for found in matcher.matches(pattern, op.results[0]):
                yield found.ops, partial(write, found)

    fuse(rewriter, find)
