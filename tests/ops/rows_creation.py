"""Ops that make tensors. The random ones are in ops/test_random.py."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import _C_ops

from ops.row import (
    BIG,
    HUGE,
    N,
    Row,
    W,
    big,
    f32,
    f64,
    flags,
    given,
    i32,
    i64,
    integers,
    on_each,
)
from ops.tensors import (
    CPU,
    INF,
    NONE,
    both_formats,
    dtypes,
    ids,
    number,
    numbers,
    size,
)

CLOSE_CALLS = [(1, 1.3, 0.1), (0, 2.1, 0.7), (0, 0.6, 0.2), (1, -0.2, -0.3), (0.1, 0.4, 0.1)]
ROWS = [
    *both_formats(
        "full",
        "dtypes and extremes",
        lambda: [
            paddle.full([2, 3], -1.5),
            paddle.full([], BIG, "int64"),
            paddle.full([2], -BIG, "int32"),
            paddle.full([2], True, "bool"),
            paddle.full([1], 0.1, "float64"),
            paddle.full([2], -INF),
            paddle.full([0, 2], 1),
        ],
    ),
    Row("full_int_array", "large", lambda: _C_ops.full_int_array([HUGE, -1], paddle.int64, CPU)),
    Row(
        "full_with_tensor",
        "run-time value and sizes",
        lambda x, v: [paddle.full([size(x, 0), 2], v, "int64"), paddle.full(paddle.shape(x), 2.5)],
        f32(NONE, W),
        big(1),
    ),
    Row(
        "full_like",
        "dtypes",
        lambda x, y: [
            paddle.full_like(x, -2.5),
            paddle.full_like(x, BIG, "int64"),
            paddle.ones_like(x, "bool"),
            paddle.zeros_like(y),
        ],
        f32(NONE, W),
        i32(),
    ),
    Row("fill", "dynamic", lambda x: _C_ops.fill(x, -2.0), f32(N, 3)),
    Row(
        "full_batch_size_like",
        "other axes",
        lambda x: _C_ops.full_batch_size_like(x, [2, -1], paddle.int64, -7.0, 2, 1, CPU),
        f32(N, 3, W),
    ),
    Row("empty", "sizes", lambda x: paddle.shape(paddle.empty([size(x, 0), 2], "int32")), f32(N)),
    Row("empty_like", "sizes", lambda x: paddle.shape(_C_ops.empty_like(x, x.dtype, CPU)), f32(N)),
    *both_formats(
        "assign_value",
        "dtypes",
        lambda: [
            paddle.assign(np.array([[1.5, -INF]], "float32")),
            paddle.assign(np.array([BIG, -3], "int64")),
            paddle.assign(np.array([BIG], "int32")),
            paddle.assign(np.array([True, False])),
            paddle.assign(np.array(0.1, "float64")),
        ],
    ),
    Row("assign", "dtypes", on_each(paddle.assign), *dtypes(NONE), f32()),
    Row("share_data", "dynamic", _C_ops.share_data, f32(N, 3)),
    Row("print", "silent", lambda x: paddle.static.Print(x, print_phase="backward") * 2, f32(N)),
    Row("increment", "negative", on_each(lambda x: _C_ops.increment(x, -2.0)), *numbers(1)),
    Row("eye", "fixed", lambda: [paddle.eye(3), paddle.eye(2, 4, "int64"), paddle.eye(0, 2)]),
    Row("eye", "run-time", lambda n: [paddle.eye(n), paddle.eye(3, n, "float64")], number(4, 2)),
    *both_formats(
        "arange",
        "fixed",
        lambda: [
            paddle.arange(5),
            paddle.arange(7, -4, -3, "int32"),
            paddle.arange(BIG, BIG + 3),
            paddle.arange(0.5, 4, 0.75, "float32"),
            paddle.arange(-1, 2.5, dtype="float64"),
            paddle.arange(3, 3),
            paddle.arange(0.5, 4.5, 1.5, "int64"),
        ],
        avoids="Range",
    ),
    *both_formats(
        "arange",
        "steps that nearly reach the end",
        lambda: [
            paddle.arange(start, end, step, dtype)
            for start, end, step in CLOSE_CALLS
            for dtype in ("float32", "float64")
        ],
    ),
    Row(
        "arange",
        "a size",
        lambda x: [paddle.arange(size(x, 0)), paddle.arange(size(x, 0), dtype="float32")],
        f32(NONE),
        emits={11: "Range"},
    ),
    Row(
        "arange",
        "run-time integers",
        paddle.arange,
        number(HUGE, 9),
        number(HUGE + 8, -2),
        number(3, -4),
    ),
    Row(
        "arange",
        "run-time floats",
        lambda a, b, c: [paddle.arange(a, b, c, "float32"), paddle.arange(0, b, 2, "float32")],
        number(0.5, 2, "float32"),
        number(4.2, -1, "float32"),
        number(0.7, -0.3, "float32"),
    ),
    *both_formats(
        "linspace",
        "fixed",
        lambda: [
            paddle.linspace(-1, 1, 7),
            paddle.linspace(2, 5, 1),
            paddle.linspace(0.1, -3, 4, "float64"),
            paddle.linspace(-7, 10, 6, "int32"),
            paddle.linspace(BIG, BIG + 8, 5, "int64"),
        ],
    ),
    Row(
        "linspace",
        "run-time",
        lambda a, b, n: [paddle.linspace(a, b, n, dtype) for dtype in ("float32", "int64")],
        f32(1),
        f32(1, low=5, high=20),
        given([6], "int32", [1]),
    ),
    Row(
        "cast",
        "every pair",
        on_each(lambda x: [x.cast(to) for to in ("float32", "float64", "int32", "int64", "bool")]),
        f32(N, 5),
        f64(),
        i64(4, low=BIG, high=BIG + 9),
        flags(NONE),
        integers("uint8", 4, low=0, high=255),
    ),
    Row("shape64", "ranks", on_each(paddle.shape), f32(N, 3, NONE), flags()),
    Row("shape", "dynamic", paddle.shape, f32(N, 3, W), legacy=True),
    Row("numel", "ranks", on_each(paddle.numel), f32(N, 3, W), flags(), f32(NONE)),
    Row("is_empty", "dynamic", paddle.is_empty, f32(2, NONE)),
    Row(
        "one_hot", "ranks", on_each(lambda x: F.one_hot(x, 4)), i64(NONE, 2, low=0, high=3), ids(2)
    ),
    Row("one_hot", "run-time depth", F.one_hot, i32(W, low=0, high=2), number(3, 5, "int32")),
]
