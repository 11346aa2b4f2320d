"""Exact ways to compute an ONNX op, or one form of it, for a target that lacks it."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING

from onnx_ir import DataType

from p2o_ext._core import Unsupported
from p2o_ext.graph.request import Request
from p2o_ext.graph.sizes import fixed
from p2o_ext.graph.value import Value

if TYPE_CHECKING:
    from p2o_ext.graph.emitter import Emitter

Respelling = Callable[["Emitter", Request], Value]


def _count_of_true(g: Emitter, node: Request) -> Value:
    return g.build.add(*(g.build.cast(node[i], DataType.FLOAT) for i in (0, 1)))


def _negation(g: Emitter, flags: Value) -> Value:
    return g.build.less(g.build.cast(flags, DataType.FLOAT), 0.5)


def _sign(g: Emitter, node: Request) -> Value:
    b, x = g.build, node[0]
    return b.sub(b.cast(b.greater(x, 0), x.element), b.cast(b.less(x, 0), x.element))


def _or_equal(strict: str) -> Respelling:
    return lambda g, n: g.op("Or", g.op(strict, n[0], n[1]), g.op("Equal", n[0], n[1]))


def _sizes(g: Emitter, x: Value) -> list[Value]:
    return [g.build.size(x, axis) for axis in range(x.rank)]


def _size(g: Emitter, node: Request) -> Value:
    return g.build.reshape(reduce(g.build.mul, _sizes(g, node[0])), [])


def _unsqueeze(g: Emitter, node: Request) -> Value:
    shape = fixed(node.outputs[0].dims)
    if shape is None:
        raise Unsupported("its sizes are unknown")
    return g.build.reshape(node[0], shape)


RESPELLINGS: dict[str, Respelling] = {
    "Abs": lambda g, n: g.build.maximum(n[0], g.build.mul(n[0], -1)),
    "And": lambda g, n: g.build.greater(_count_of_true(g, n), 1.5),
    "Ceil": lambda g, n: g.build.mul(g.op("Floor", g.build.mul(n[0], -1)), -1),
    "GreaterOrEqual": _or_equal("Greater"),
    "IsNaN": lambda g, n: g.op("Not", g.build.equal(n[0], n[0])),
    "LessOrEqual": _or_equal("Less"),
    "Neg": lambda g, n: g.build.mul(n[0], -1),
    "Not": lambda g, n: _negation(g, n[0]),
    "Or": lambda g, n: g.build.greater(_count_of_true(g, n), 0.5),
    "Reciprocal": lambda g, n: g.build.div(g.build.full([], n[0].element, 1), n[0]),
    "Round": lambda g, n: g.build.round(n[0]),
    "Sign": _sign,
    "Size": _size,
    "Sum": lambda g, n: reduce(g.build.add, filter(None, n.inputs)),
    "Unsqueeze": _unsqueeze,
    "Xor": lambda g, n: g.build.equal(_count_of_true(g, n), 1),
}
