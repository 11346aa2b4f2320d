"""Element-wise functions of complex tensors, in terms of their parts."""

from __future__ import annotations

from collections.abc import Callable

from p2o_ext import _core
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.value import Value
from p2o_ext.lower.lowered_value import tensor

Parts = tuple[Value, Value]


def _real_op(g: Emitter, name: str, *operands: Value) -> Value:
    return tensor(_core.lower(g, name, list(operands), {}, [True])[0][0])


def _times(g: Emitter, x: Parts, y: Parts) -> Parts:
    mul = g.build.mul
    return (
        g.build.sub(mul(x[0], y[0]), mul(x[1], y[1])),
        g.build.add(mul(x[0], y[1]), mul(x[1], y[0])),
    )


def _reciprocal(g: Emitter, x: Parts) -> Parts:
    """Scaled first, so that the squares neither overflow nor vanish."""
    b = g.build
    size = b.add(g.op("Abs", x[0]), g.op("Abs", x[1]))
    real, imaginary = b.div(x[0], size), b.div(x[1], size)
    divisor = b.add(b.mul(real, x[0]), b.mul(imaginary, x[1]))
    return b.div(real, divisor), g.op("Neg", b.div(imaginary, divisor))


def _exp(g: Emitter, x: Parts) -> Parts:
    size = g.op("Exp", x[0])
    return g.build.mul(size, g.op("Cos", x[1])), g.build.mul(size, g.op("Sin", x[1]))


def _squared_size(g: Emitter, x: Parts) -> Value:
    return g.build.add(g.build.mul(x[0], x[0]), g.build.mul(x[1], x[1]))


def _log(g: Emitter, x: Parts) -> Parts:
    return g.build.mul(g.op("Log", _squared_size(g, x)), 0.5), _real_op(g, "atan2", x[1], x[0])


def _power(g: Emitter, x: Parts, exponent: Parts) -> Parts:
    b = g.build
    real, imaginary = _exp(g, _times(g, _log(g, x), exponent))
    # Zero has no logarithm. Its powers are 0, but for the zeroth.
    has_log = g.op("Not", b.equal(_squared_size(g, x), 0))
    of_zero = b.cast(b.equal(_squared_size(g, exponent), 0), real.dtype)
    return b.where(has_log, real, of_zero), b.where(has_log, imaginary, 0)


def raised(g: Emitter, x: Parts, exponent: float) -> Parts:
    real, imaginary = (g.build.full([], x[0].dtype, number) for number in (exponent, 0))
    return _power(g, x, (real, imaginary))


def _equal(g: Emitter, x: Parts, y: Parts) -> Value:
    return g.op("And", g.build.equal(x[0], y[0]), g.build.equal(x[1], y[1]))


#: Paddle's op -> a function of the emitter and the operands.
FUNCTIONS: dict[str, Callable[..., Parts | Value]] = {
    "divide": lambda g, x, y: _times(g, x, _reciprocal(g, y)),
    "elementwise_pow": _power,
    "equal": _equal,
    "exp": _exp,
    "isfinite": lambda g, x: g.op("And", *(_real_op(g, "isfinite", part) for part in x)),
    "isinf": lambda g, x: g.op("Or", *(_real_op(g, "isinf", part) for part in x)),
    "isnan": lambda g, x: g.op("Or", *(_real_op(g, "isnan", part) for part in x)),
    "log": _log,
    "not_equal": lambda g, x, y: g.op("Not", _equal(g, x, y)),
    "reciprocal": _reciprocal,
    "sqrt": lambda g, x: raised(g, x, 0.5),
    "square": lambda g, x: _times(g, x, x),
}
