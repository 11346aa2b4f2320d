"""Ops that read and write slices."""

import paddle

from ops.row import (
    BIG,
    N,
    Row,
    W,
    big,
    f32,
    f64,
    flags,
    i64,
    on_each,
)
from ops.tensors import (
    AT,
    INF,
    NONE,
    assigned,
    both_formats,
    dtypes,
    number,
)

ROWS = [
    *both_formats(
        "slice",
        "bounds",
        lambda x: [x[1:], x[:, -2:, :-1], x[..., -99:99], x[-1], x[0, 1:, -2], x[0, -1, 2]],
        big(N, 3, W),
    ),
    Row("slice", "empty", lambda x: [x[:, 3:1], x[5:], x[:, 1], x[:, None, 1:]], flags(NONE, 4)),
    Row(
        "slice",
        "run-time bounds",
        lambda x, a, b: [x[:, a:b], x[:, a], x[b, :a], paddle.slice(x, [-1], [a], [b])],
        f32(6, W),
        number(1, -4),
        number(4, -1),
    ),
    Row(
        "strided_slice",
        "steps",
        on_each(lambda x: [x[::-1], x[:, 1::2], x[1:, -2:0:-3], x[0, 99:-99:-2]]),
        *dtypes((3, 2), W),
    ),
    Row(
        "strided_slice",
        "nothing selected",
        lambda x: [x[:, 1:3:-1], x[:, -99::-1], x[:, 3:99:-1], x[:, 3:-1:-1], x[::2], x[::-2]],
        f32(NONE, W),
    ),
    Row(
        "strided_slice",
        "run-time steps",
        lambda x, a, b, step: paddle.strided_slice(x, [1], [a], [b], [step]),
        f32(N, W),
        number(1, -1),
        number(-1, -99),
        number(3, -2),
    ),
    *both_formats(
        "set_value",
        "dtypes",
        on_each(lambda x: [assigned(x, AT[:, 1:-1], 1), assigned(x, AT[0, ::2], 0)]),
        *dtypes(N, W),
    ),
    Row(
        "set_value",
        "numbers",
        lambda x, y: [
            assigned(x, AT[-1, ::-2], -INF),
            assigned(x, AT[..., 3:1], 5),
            assigned(x, AT[1:, None, -3:], 0.1),
            assigned(y, 1, BIG),
        ],
        f64(3, 5),
        i64(3),
        avoids="ScatterND",
    ),
    *both_formats(
        "set_value_with_tensor",
        "broadcast values",
        lambda x, row, column: [
            assigned(x, AT[:, 1], row),
            assigned(x, AT[:, 1:3, :], column),
            assigned(x, AT[0, -1], row),
            assigned(x, AT[..., 2], column[:1, 0]),
        ],
        big(N, 4, W),
        big(W),
        big(2, 1),
    ),
    Row(
        "set_value_with_tensor",
        "new axes",
        lambda x, y: [
            assigned(x, AT[1:, None], y[:, None]),
            assigned(x, AT[None, 1:], y[None]),
            assigned(x, AT[1:, :, None], y[..., None]),
            assigned(x, AT[0, None, :], y[:1]),
            assigned(x, AT[::-2], y[None, None]),
        ],
        f32(3, W),
        f32(2, W),
    ),
    Row(
        "set_value_with_tensor",
        "run-time bounds",
        lambda x, y, a, step: [
            assigned(x, AT[:, a], y),
            assigned(x, AT[:, a:], y),
            assigned(x, AT[1:, 4:1:step], y),
        ],
        f32((3, 2), W),
        f32(),
        number(2, -3),
        number(-2, 1),
    ),
    Row(
        "set_value_with_tensor",
        "the last entry by a run-time index",
        lambda x, y, i: assigned(x, i, y),
        f32(3, 2),
        f32(2),
        number(0, -1),
    ),
    Row(
        "set_value_with_tensor",
        "empty",
        lambda x, y: assigned(x, AT[:, 1], y),
        f32(NONE, 4),
        f32(NONE),
    ),
]
