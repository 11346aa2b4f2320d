"""Ops that scan, rank, count or decode along an axis."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import _C_ops

from ops.row import H, Input, N, Row, W, big, call, f32, f64, given, i32, i64, on_each
from ops.tensors import INF, ids, number

NAN = float("nan")
GAPS = given([[3, NAN, 1, 2, 7], [NAN] * 5, [4, 8, 6, 5, 9], [NAN, 2, NAN, 1, 0]])


def ascending(dtype, *shape):
    return Input(shape, lambda rng, size: np.sort(rng.integers(-5, 5, size)).astype(dtype))


def products(x):
    return [x.cumprod(1), _C_ops.cumprod(x, -1, True, True), _C_ops.cumprod(x, 1, True, False)]


def extremes(x):
    return [paddle.cummax(x, 1), paddle.cummin(x, -1, "int32"), paddle.cummax(x)]


def medians(function):
    return lambda x: [
        function(x),
        function(x, 1, True),
        function(x, 0),
        function(x, -1, mode="min"),
    ]


def searches(sequence, values):
    return [
        paddle.searchsorted(sequence, values),
        paddle.searchsorted(sequence, values, True, True),
    ]


SCANS = [
    Row("cumprod", "known length", on_each(products), f32(N, 5, low=-2, high=2), i64(N, 4)),
    Row("cumprod", "unknown length", products, f32(N, (9, 1), low=-2, high=2), lowest=11),
    Row("cummax cummin", "ties and NaN", on_each(extremes), GAPS, i32(2, 9, low=0, high=3)),
    Row("cummax cummin", "unknown length", on_each(extremes), f32(N, W), big(N, W), lowest=11),
    Row(
        "logcumsumexp",
        "axes",
        on_each(
            lambda x: [
                x.logcumsumexp(),
                x.logcumsumexp(1),
                _C_ops.logcumsumexp(x, 1, False, False, True),
            ]
        ),
        f32(2, 5, low=-200, high=200),
        given([[-INF, -INF, 1, 1]]),
    ),
]
RANKS = [
    Row("kthvalue", "axes", lambda x: [x.kthvalue(3), x.kthvalue(2, 1, True)], f32(N, H, W)),
    Row("median", "NaN", medians(paddle.median), GAPS),
    Row(
        "median", "unknown sizes", on_each(medians(paddle.median)), f32(H, W), f64(N, 4), lowest=11
    ),
    Row("nanmedian", "NaN", medians(paddle.nanmedian), GAPS),
    Row("nanmedian", "two axes", call(paddle.nanmedian, [0, 2]), f32(N, 3, W), lowest=10),
    Row(
        "mode",
        "ties",
        lambda x: [x.mode(), x.mode(0, True)],
        given([[2, 1, 2, 1, 0], [3, 4, 2, 4, 4]]),
    ),
    Row("mode", "unknown length", paddle.mode, i64(N, W, low=0, high=3), lowest=11),
    Row(
        "searchsorted",
        "one sequence",
        searches,
        given([-1, 0, 0, 2, 5]),
        given([[0, -3, 9], [2.5, INF, NAN]]),
    ),
    Row(
        "searchsorted",
        "mixed dtypes",
        searches,
        ascending("int64", N, 8),
        f32(N, W, low=-6, high=6),
    ),
    Row(
        "searchsorted",
        "unknown length",
        searches,
        ascending("int32", N, (8, 3)),
        i32(N, W),
        lowest=11,
    ),
]
COUNTS = [
    Row(
        "bincount",
        "weights",
        lambda x, weights: [x.bincount(), x.bincount(weights, 12), x.bincount(x)],
        *(i64(W, low=0, high=5), f32(W)),
    ),
    Row(
        "histogram",
        "ranges",
        lambda x, weights: [
            x.histogram(5),
            x.histogram(4, -2, 1),
            x.histogram(3, -2, 2, weights),
            x.histogram(3, -2, 2, density=True),
        ],
        *(f32(H, W), f32(H, W)),
    ),
    Row("histogram", "integers", lambda x: [x.histogram(4), x.histogram(3, 0, 7)], i64(H, W)),
    Row(
        "unique_consecutive",
        "flat and by rows",
        lambda x: [x.unique_consecutive(True, True), x.unique_consecutive(True, True, 0, "int32")],
        given([[1, 1], [1, 1], [2, 1], [1, 1]], second=[[5, 5]]),
    ),
]
DECODERS = [
    Row(
        "sequence_mask",
        "widths",
        lambda x, width: [
            F.sequence_mask(x),
            F.sequence_mask(x, 4, "bool"),
            F.sequence_mask(x, width, "float32"),
        ],
        *(i32(N, 3, low=0, high=6), number(3, 8, "int32")),
    ),
    Row("gather_tree", "known steps", F.gather_tree, i32(5, N, 3), i32(5, N, 3, low=0, high=2)),
    Row(
        "gather_tree",
        "unknown steps",
        F.gather_tree,
        i64(H, N, 3),
        i64(H, N, 3, low=0, high=2),
        lowest=11,
    ),
    Row(
        "viterbi_decode",
        "with and without end tags",
        lambda *x: [paddle.text.viterbi_decode(*x, ends) for ends in (True, False)],
        *(f32((4, 2), (7, 1), 5), f32(5, 5), ids([6, 1, 3, 0], [1, 1])),
    ),
]
ROWS = [*SCANS, *RANKS, *COUNTS, *DECODERS]
