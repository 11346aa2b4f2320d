"""Ops that sort and search."""

import paddle

from ops.row import (
    HUGE,
    N,
    Row,
    W,
    big,
    f32,
    f64,
    given,
    i32,
    i64,
    integers,
    on_each,
)
from ops.tensors import (
    NONE,
    ids,
    number,
)

DISTINCT = ids([[HUGE + 1, HUGE, HUGE + 3, HUGE + 2]])
ROWS = [
    Row(
        "topk",
        "axes and directions",
        lambda x: [x.topk(3), x.topk(2, 1, largest=False), x.topk(1, -3)],
        f32(N, 4, W),
    ),
    Row("topk", "dtypes", on_each(lambda x: x.topk(2)), DISTINCT, f64(N, W), lowest=11),
    Row("topk", "run-time k", paddle.topk, f32(N, W), number(4, 6, "int32"), lowest=10),
    Row("topk", "0-D", lambda x: x.topk(1), f32()),
    Row(
        "argsort",
        "directions",
        lambda x, y: [x.argsort(1), x.sort(1, descending=True), y.argsort()],
        f32(N, 5, W),
        f32(),
    ),
    Row(
        "argsort",
        "stable",
        on_each(lambda x: [x.argsort(-1, down, stable=True) for down in (False, True)]),
        big(N, 30),
        i32(W, low=0, high=2),
        f64(NONE),
        lowest=11,
    ),
    *[
        row
        for name, op in [("argmax", paddle.argmax), ("argmin", paddle.argmin)]
        for row in (
            Row(
                name,
                "axes and ties",
                on_each(lambda x, op=op: [op(x), op(x, -1, True, "int32"), op(x, keepdim=True)]),
                f32(N, 3, W),
                i32(N, W, low=0, high=2),
                integers("uint8", W, low=0, high=255),
            ),
            Row(name, "0-D", op, f32()),
            Row(name, "run-time axis", op, f32(2, 3), ids([0], [1]), refused="run time"),
            Row(name, "empty batch", lambda x, op=op: op(x, 1), f32(NONE, 4)),
            Row(name, "wide", on_each(lambda x, op=op: op(x, 1)), big(N, W), f64(2, W), lowest=11),
        )
    ],
    Row(
        "unique",
        "all results",
        on_each(lambda x: paddle.unique(x, True, True, True)),
        big(N, W),
        i32(W),
        given([2.5, -1, 2.5]),
        given([0.1, -1, 0.1], "float64"),
        f32(),
    ),
    Row(
        "unique",
        "along an axis",
        lambda x: paddle.unique(x, False, True, True, axis=-1, dtype="int32"),
        i64(2, W, low=-1, high=0),
    ),
    Row("unique", "empty", paddle.unique, i64(NONE)),
]
