"""Ops that write by index or by mask."""

import paddle
from paddle import _C_ops

from ops.row import (
    BIG,
    H,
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
)
from ops.tensors import (
    AT,
    INF,
    NONE,
    assigned,
    ids,
    number,
    numbers,
)

REDUCTIONS = ("add", "mul", "mean", "amax", "amin")
ROWS = [
    *[
        Row(
            "scatter",
            f"repeats with overwrite={overwrite}",
            lambda index, *xs, overwrite=overwrite: [
                paddle.scatter(x, index, x.flip(0), overwrite) for x in xs
            ],
            ids([2, 0, 2, 2], [1, 3]),
            *numbers(4, W),
        )
        for overwrite in (True, False)
    ],
    Row("scatter", "0-D index", paddle.scatter, f32(4, W), number(1, 3), f32(W)),
    Row("scatter", "negative", paddle.scatter, f32(4), given([[-1], [0]], "int32"), f32(2)),
    Row("scatter", "no updates", paddle.scatter, f32(4, 2), ids([3, 0, 1], []), f32(NONE, 2)),
    Row(
        "scatter_nd_add",
        "repeats",
        paddle.scatter_nd_add,
        f32((3, 4), 2, W),
        i64(H, 4, 2, low=-2, high=1),
        f32(H, 4, W),
        avoids={16: "Loop"},
    ),
    Row(
        "scatter_nd_add",
        "elements",
        paddle.scatter_nd_add,
        big(3, 2),
        i32(NONE, 2, low=0, high=1),
        big(NONE),
    ),
    Row("scatter_nd_add", "one index", paddle.scatter_nd_add, f64(3, 2), ids([1]), f64(2)),
    Row(
        "index_add",
        "repeats",
        lambda x, index, value: paddle.index_add(x, index, 1, value),
        f32(N, 3, 2),
        i32(W, low=0, high=2),
        f32(N, W, 2),
    ),
    Row(
        "index_put",
        "one mask and one value",
        lambda x, mask, row: [assigned(x, x > 0, -INF), assigned(x, mask, row)],
        f32(N, 4, W),
        flags(N, 4),
        f32(W),
        avoids="NonZero",
    ),
    Row(
        "index_put",
        "Python indexing",
        lambda x, i, j, mask, row: [
            assigned(x, i, row),
            assigned(x, AT[:, i], 7),
            assigned(x, AT[i, :, j], -BIG),
            assigned(x, AT[1:, mask], row),
            assigned(x, x % 2 == 0, -x[x % 2 == 0]),
        ],
        big(3, 4, W),
        ids([2, -3], [1, 0, -1]),
        i64(2, 1, low=-6, high=5),
        flags(4),
        big(W),
        lowest=11,
    ),
    Row(
        "index_put",
        "mask of an empty tensor",
        lambda x: assigned(x, x > 0, -x[x > 0]),
        f32(2, (3, 0), (4, 2)),
        lowest=11,
    ),
    Row(
        "index_put",
        "accumulating",
        lambda x, i, j, value, mask: [
            paddle.index_put(x, (i, j), value, accumulate=True),
            paddle.index_put(x, (mask,), value[:1], accumulate=True),
        ],
        f32(3, 4),
        i64(W, low=-3, high=2),
        i64(W, low=0, high=1),
        f32(W),
        flags(3, 4),
        lowest=11,
    ),
    Row(
        "put_along_axis",
        "assigning",
        lambda index, *xs: [paddle.put_along_axis(x, index, x[:1, :1], -1) for x in xs],
        ids([[3, -4]]),
        *numbers(3, 4),
    ),
    *[
        Row(
            "put_along_axis",
            f"every reduction of {make.__name__} with include_self={include_self}",
            lambda x, index, values, include_self=include_self: [
                _C_ops.put_along_axis(x, index, values, 1, reduce, include_self)
                for reduce in REDUCTIONS
            ],
            make((3, 2), W),
            i64(2, H, low=0, high=4),
            make(2, H),
            avoids={18: "Loop"},
        )
        for make in (f32, i64)
        for include_self in (True, False)
    ],
    Row(
        "put_along_axis",
        "more values than indices",
        lambda x, index, values: paddle.put_along_axis(x, index, values, 0, "add", broadcast=False),
        f64(4, 5),
        i32(2, 3, low=-4, high=3),
        f64(3, 4),
    ),
]
