import numpy as np
import paddle

from ops.row import BIG, N, Row, W, big, call, f32, f64, flags, given, i32, i64, integers, on_each

SPECIAL = [-np.inf, -2.5, -1.5, -0.5, -0.0, 0.0, 0.49999997, 0.5, 1.5, 2.5, 2.0**23 + 1, np.inf]


def unary(op, float64=True, **bounds):
    graph = on_each(getattr(paddle, op))
    return [
        Row(op, "float32", graph, f32(N, W, **bounds), f32(**bounds)),
        Row(op, "float64", graph, f64(N, W, **bounds), refused=None if float64 else "float64"),
    ]


def on_pairs(function):
    return lambda *tensors: [function(a, b) for a, b in zip(tensors[::2], tensors[1::2])]  # noqa: B905


def binary(op, function, **bounds):
    """The bounds are those of the second operand."""
    graph = on_pairs(function)
    floats = f32(N, 1, W), f32(3, 1, **bounds), f32(), f32(W, **bounds), f32(), f32(**bounds)
    whole = big(N, W), i64(W, low=1), i32(N, W), i32(W, low=1), i64(N, W), i64(W, high=-1)
    return [
        Row(op, "float32", graph, *floats),
        Row(op, "float64", graph, f64(N, W), f64(W, **bounds)),
        Row(op, "integers", graph, *whole),
        Row(op, "mixed floats", graph, f32(N, W), f64(W, **bounds), tolerance=1e-6),
    ]


def comparison(op):
    graph, numbers = on_pairs(getattr(paddle, op)), [-np.inf, -1, 0, 1e-9, 1, np.inf, np.nan]
    column = np.reshape(numbers, (-1, 1))
    return [
        Row(op, "floats", graph, given(column), given(numbers), f32(), f32()),
        Row(op, "float64", graph, given([1, 1 + 1e-12, 2], "float64"), given(1 + 1e-12, "float64")),
        Row(
            op,
            "integers",
            graph,
            big(N, W),
            big(W),
            i32(N, W),
            i32(),
            *[integers("uint8", W, low=0)] * 2,
        ),
        Row(op, "bools", graph, flags(N, W), flags(W)),
    ]


def logic(op):
    graph = on_pairs(getattr(paddle, op))
    numbers = (
        given([0, 0.25, -3, 0]),
        given([[0], [0.5]]),
        i64(N, W, low=-1, high=1),
        i64(W, low=-1, high=1),
    )
    return [
        Row(op, "bools", graph, flags(N, W), flags(W), flags(), flags()),
        Row(op, "numbers", graph, *numbers),
    ]


def bitwise(op):
    graph = on_pairs(getattr(paddle, op))
    wide = {"low": -(2**63), "high": 2**63 - 1}
    whole = (
        i64(N, W, **wide),
        i64(W, **wide),
        i32(N, W),
        i32(),
        *[integers("uint8", W, low=0, high=255)] * 2,
    )
    return [
        Row(op, "bools", graph, flags(N, W), flags(W)),
        Row(op, "integers", graph, *whole, emits={18: f"Bitwise{op[8:].title()}"}),
    ]


ROWS = [
    Row(
        "fmax fmin",
        "rounded integers",
        on_pairs(lambda a, b: [paddle.fmax(a, b), paddle.fmin(a, b)]),
        given([BIG, -BIG], "int32"),
        i32(2),
        big(W),
        i64(W),
    ),
    Row(
        "remainder floor_divide",
        "by infinity",
        lambda a, b: [a % b, a // b],
        given([1.5, -2, 0]),
        given([[np.inf], [-np.inf]]),
    ),
    *(
        row
        for op in "abs ceil floor exp sin cos sign square trunc round expm1".split()
        for row in unary(op)
    ),
    *(
        row
        for op in "sqrt rsqrt log log2 log10 log1p reciprocal".split()
        for row in unary(op, low=0.01)
    ),
    *(row for op in "asin acos tan atanh".split() for row in unary(op, False, low=-0.9, high=0.9)),
    *(row for op in "atan sinh cosh asinh erf".split() for row in unary(op, False)),
    *unary("acosh", False, low=1.1),
    *(
        Row(op, "special values", getattr(paddle, op), given([*SPECIAL, np.nan]))
        for op in "abs ceil floor trunc round sign erf atan isnan isinf isfinite".split()
    ),
    *(
        Row(
            op,
            "other dtypes",
            on_each(getattr(paddle, op)),
            given([1e300, np.nan, -np.inf], "float64"),
            i64(N),
            f32(),
        )
        for op in "isnan isinf isfinite".split()
    ),
    *(
        Row(
            op, "integers", on_each(getattr(paddle, op)), i64(N, W, low=-BIG - 9, high=-BIG), i32(W)
        )
        for op in "abs sign square floor ceil round trunc".split()
    ),
    *(
        Row(op, "integers", getattr(paddle, op), i64(W, low=1))
        for op in "exp log log2 log10".split()
    ),
    Row("log1p", "integers", paddle.log1p, i64(W, low=0)),
    Row("log1p", "near zero", lambda x: paddle.log1p(x) / x, given([1e-10, -3e-8, 1e-5, 1e-3])),
    Row("expm1", "near zero", lambda x: paddle.expm1(x) / x, given([1e-10, -3e-8, 1e-5, -200, 50])),
    Row("round", "decimals", lambda x: [paddle.round(x, 2), paddle.round(x * 100, -1)], f32(N, W)),
    Row("rint", "special values", paddle._C_ops.rint, given(SPECIAL)),
    Row("logit", "eps", lambda x: paddle.logit(x, 0.1), f32(N, W, low=-0.2, high=1.2)),
    Row("logit", "no eps", paddle.logit, given([-0.5, 0, 0.3, 1, 1.5])),
    *binary("add", paddle.add),
    *binary("subtract", paddle.subtract),
    *binary("multiply", paddle.multiply),
    *binary("divide", paddle._C_ops.divide, low=0.5),
    *binary("maximum", paddle.maximum),
    *binary("minimum", paddle.minimum),
    *binary("floor_divide", paddle.floor_divide, low=0.5),
    *binary("remainder", paddle.remainder, high=-0.5),
    Row(
        "floor_divide remainder",
        "rounded quotient",
        lambda x, y: [x // y, x % y],
        given([1, -1, 6, 1e9, 0.3, -4]),
        given([0.1, 0.1, -0.2, 7, 0.1, 2]),
    ),
    Row("add multiply", "bools", lambda x, y: [x + y, x * y], flags(N, W), flags(W)),
    Row(
        "add subtract multiply divide",
        "constants",
        lambda x, n: [
            x + paddle.full([1], 1e-10),
            x / paddle.full([], 3.0),
            n - paddle.full([1], BIG, "int64"),
            n * paddle.full([], 3, "int64"),
        ],
        f32(),
        big(W),
    ),
    Row("add multiply", "broadcast", lambda x, y: [x + y, y * x], f32(N, W), f32(W), legacy=True),
    Row(
        "maximum minimum",
        "far apart",
        lambda x, y: [paddle.maximum(x, y), paddle.minimum(x, y)],
        *[i64(40, low=-(2**33), high=2**33)] * 2,
    ),
    Row(
        "maximum minimum",
        "infinite",
        lambda x, y: [paddle.maximum(x, y), paddle.minimum(x, y)],
        given(SPECIAL),
        given([[-np.inf], [1], [np.inf]]),
    ),
    Row(
        "fmax fmin",
        "NaN",
        lambda x, y: [paddle.fmax(x, y), paddle.fmin(x, y)],
        given([1, np.nan, 3]),
        given([[2], [np.nan]]),
    ),
    Row(
        "elementwise_pow",
        "floats",
        on_pairs(paddle.pow),
        f32(N, W, low=0.1),
        f32(W),
        f64(W, low=0.1),
        f64(),
    ),
    Row(
        "elementwise_pow",
        "integers",
        on_pairs(paddle.pow),
        i64(N, W, low=-99, high=99),
        i64(W, low=0, high=7),
        i32(W),
        i32(low=0),
    ),
    Row(
        "pow",
        "floats",
        on_each(lambda x: [paddle.pow(x, y) for y in (2, -1.5, 0.3, 0)]),
        f32(N, W, low=0.1),
        f32(low=0.1),
    ),
    Row("pow", "negative base", call(paddle.pow, 3), f32(N, W)),
    Row("pow", "float64", call(paddle.pow, 0.3), f64(N, W, low=0.1)),
    Row(
        "pow",
        "integers",
        on_each(lambda x: [paddle.pow(x, y) for y in (0, 2, 2.5, 3, 6)]),
        i64(N, W, low=2**20, high=2**20 + 9),
        i32(W),
    ),
    Row("atan2", "quadrants", paddle.atan2, given([[-2], [-0.0], [0], [3]]), given([-1, 0, 2])),
    Row("atan2", "dynamic", paddle.atan2, f32(N, W), f32(N, W)),
    Row("lerp", "broadcast", paddle.lerp, f32(N, W), f32(W), f32(N, 1)),
    *(
        row
        for op in "equal not_equal less_than less_equal greater_than greater_equal".split()
        for row in comparison(op)
    ),
    *(row for op in "logical_and logical_or logical_xor".split() for row in logic(op)),
    Row(
        "logical_not",
        "dtypes",
        on_each(paddle.logical_not),
        flags(N, W),
        flags(),
        given([0, 0.25, -3]),
        i64(W, low=-1, high=1),
    ),
    *(row for op in "bitwise_and bitwise_or bitwise_xor".split() for row in bitwise(op)),
    Row(
        "bitwise_not",
        "dtypes",
        on_each(paddle.bitwise_not),
        flags(N, W),
        big(W),
        i32(),
        integers("uint8", W, low=0),
    ),
    Row("add_n", "floats", lambda *terms: paddle.add_n(list(terms)), *[f32(N, W)] * 3),
    Row("add_n", "integers", lambda *terms: paddle.add_n(list(terms)), *[big(W)] * 2),
    Row("add_n", "one 0-D term", lambda x: paddle.add_n([x]), f64()),
    Row("scale", "bias last", on_each(call(paddle.scale, 2.5, 1e-10)), f32(N, W), f32(), f64(W)),
    Row("scale", "bias first", call(paddle.scale, -2.0, 0.1, False), f64(N, W)),
    Row(
        "scale",
        "integers",
        on_each(call(paddle.scale, 3.0, 2.0)),
        big(N, W),
        i32(W),
        integers("uint8", W, low=0),
    ),
    Row("scale", "fractions of integers", call(paddle.scale, 2.5, -1.5), i64(N, W)),
    Row("scale", "large bias", call(paddle.scale, -1.0, BIG), i64(N, W)),
    Row("scale", "tensor", paddle.scale, f32(N, W), f32(1)),
    Row("scale", "float64", call(paddle.scale, 0.1, 0.3), f64(N, W), legacy=True),
    Row(
        "clip",
        "floats",
        on_each(lambda x: [x.clip(-1, 0.5), x.clip(min=0.1), x.clip(max=0.1)]),
        f32(N, W),
        f32(),
        f64(W),
        given(SPECIAL),
    ),
    Row(
        "clip",
        "integers",
        on_each(lambda x: [x.clip(-2, 3), x.clip(min=0), x.clip(max=1)]),
        big(N, W),
        i64(W),
        i32(W),
    ),
    Row("clip", "tensor bounds", paddle.clip, f32(N, W), f32(1, high=0), f32(1, low=0)),
    Row("clip", "one bound", call(paddle.clip, 0), f32(N, W), legacy=True, emits="Clip"),
]
