"""Ops that read by index or by mask."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import _C_ops

from ops.row import (
    BIG,
    H,
    N,
    Row,
    W,
    big,
    f32,
    flags,
    given,
    i32,
    i64,
    on_each,
)
from ops.tensors import (
    INF,
    NONE,
    both_formats,
    dtypes,
    ids,
    number,
    numbers,
)

ROWS = [
    Row(
        "gather", "dtypes", lambda i, *xs: [x.gather(i, -1) for x in xs], ids([2, 0]), *dtypes(N, W)
    ),
    Row(
        "gather",
        "index shapes",
        lambda x, *indices: [x.gather(index, 1) for index in indices],
        f32(N, W, 2),
        number(3, -1),
        i32(4, 1, low=0, high=5),
        i64(W, low=-6, high=5),
    ),
    Row("gather", "no indices", paddle.gather, f32(3, W), ids([2], [])),
    Row(
        "gather", "run-time axis", paddle.gather, f32(2, 2), ids([1]), ids([0]), refused="run time"
    ),
    Row(
        "index_select",
        "negative",
        lambda x, *indices: [x.index_select(index, -1) for index in indices],
        big(N, W),
        i32(5, low=-6, high=5),
        i64(NONE, low=0, high=5),
    ),
    Row(
        "gather_nd",
        "depths",
        lambda x, *indices: [x.gather_nd(index) for index in indices],
        big((3, 4), H, W),
        i64(N, 4, 2, low=-3, high=2),
        i32(5, 3, low=-3, high=2),
        i64(3, low=0, high=2),
        i64(4, 1, low=-3, high=2),
        i64(1, low=0, high=2),
        emits={11: "GatherND"},
    ),
    Row("gather_nd", "no indices", paddle.gather_nd, flags(3, 4, 2), i64(NONE, 2, low=0, high=2)),
    Row("gather_nd", "no coordinates", paddle.gather_nd, f32(3, W), i64(2, 0)),
    Row(
        "index_sample",
        "dtypes",
        lambda index, *xs: [x.index_sample(index) for x in xs],
        i32(N, 4, low=0, high=5),
        *numbers(N, W),
    ),
    Row(
        "take_along_axis",
        "negative and smaller than the input",
        lambda x, index: [paddle.take_along_axis(x, index, a, broadcast=False) for a in (-1, 1)],
        big(3, 6, 7),
        i64(2, 4, 5, low=-6, high=5),
        emits={11: "GatherElements"},
    ),
    Row(
        "take_along_axis",
        "dynamic",
        lambda x, index: _C_ops.take_along_axis(x, index, 1),
        f32(N, W),
        i32(N, H, low=0, high=5),
    ),
    *both_formats(
        "embedding",
        "padding",
        lambda x, y, table: [
            F.embedding(x, table, -2),
            F.embedding(y, table, 0),
            F.embedding(y, table),
        ],
        i64(N, W, low=0, high=4),
        i32(W, low=0, high=4),
        weights={"table": f32(5, 3)},
    ),
    Row(
        "embedding",
        "padding that is not finite",
        lambda x, table: F.embedding(x, table, 1),
        ids([1, 0, 1]),
        given([[1, 2], [INF, np.nan]]),
    ),
    Row(
        "where",
        "dtypes",
        lambda mask, *xs: [paddle.where(mask, x, x.flip(0)) for x in xs],
        flags(3, W),
        *dtypes(3, W),
    ),
    Row("where", "broadcast", paddle.where, flags(N, 1), given([INF, np.nan, -INF, 1]), f32()),
    Row(
        "masked_fill",
        "broadcast",
        lambda mask, x, y: [x.masked_fill(mask, -INF), y.masked_fill(mask, BIG)],
        flags(W),
        f32(N, W),
        big(NONE, W),
    ),
    Row(
        "masked_select",
        "dtypes",
        lambda mask, *xs: [x.masked_select(mask) for x in xs],
        flags(NONE, W),
        *numbers(NONE, W),
    ),
    Row(
        "masked_select",
        "broadcast and 0-D",
        lambda x, mask, y, flag: [x.masked_select(mask), y.masked_select(flag)],
        f32(N, 1),
        flags(W),
        f32(),
        number(True, False, "bool"),
    ),
    Row(
        "nonzero",
        "dtypes",
        on_each(paddle.nonzero),
        *dtypes(NONE, W),
        given([0, 0.5, np.nan, -0.0]),
    ),
    Row(
        "gather_nd",
        "Python indexing",
        lambda x, mask, i, j: [
            x[mask],
            x[i],
            x[:, i],
            x[i, j],
            x[i, :, j],
            x[1:, mask[0]],
            x[x > 0],
        ],
        f32(3, 4, W),
        flags(3, 4),
        i64(NONE, low=-3, high=2),
        i64(2, 1, low=-3, high=2),
        lowest=9,
    ),
]
