"""Creation, shape, layout, indexing and sorting ops. The random ones are in ops/test_random.py."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import _C_ops
from paddle.incubate.layers import nn

from audit.row import (
    BIG,
    HUGE,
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
    integers,
)

#: A size that is 0 on the row's second run.
NONE = (3, 0)
AT = np.s_
INF = float("inf")
CPU = paddle.CPUPlace()


def number(first, second, dtype="int64"):
    """A 0-D input, with its value on each run."""
    return given(first, dtype, second)


def ids(first, second=None):
    return given(first, "int64", second)


def size(x, axis):
    return paddle.shape(x)[axis]


def each(graph):
    """Applies a graph of one tensor to every input."""
    return lambda *xs: [graph(x) for x in xs]


def assigned(x, index, value):
    return paddle.static.setitem(paddle.assign(x), index, value)


def dtypes(*shape):
    return f32(*shape), f64(*shape), i32(*shape), big(*shape), flags(*shape)


def numbers(*shape):
    return dtypes(*shape)[:-1]


def both_formats(*args, **kwargs):
    return [Row(*args, **kwargs, legacy=legacy) for legacy in (False, True)]


CLOSE_CALLS = [(1, 1.3, 0.1), (0, 2.1, 0.7), (0, 0.6, 0.2), (1, -0.2, -0.3), (0.1, 0.4, 0.1)]
CREATION = [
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
    Row("assign", "dtypes", each(paddle.assign), *dtypes(NONE), f32()),
    Row("share_data", "dynamic", _C_ops.share_data, f32(N, 3)),
    Row("print", "silent", lambda x: paddle.static.Print(x, print_phase="backward") * 2, f32(N)),
    Row("increment", "negative", each(lambda x: _C_ops.increment(x, -2.0)), *numbers(1)),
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
        each(lambda x: [x.cast(to) for to in ("float32", "float64", "int32", "int64", "bool")]),
        f32(N, 5),
        f64(),
        i64(4, low=BIG, high=BIG + 9),
        flags(NONE),
        integers("uint8", 4, low=0, high=255),
    ),
    Row("shape64", "ranks", each(paddle.shape), f32(N, 3, NONE), flags()),
    Row("shape", "dynamic", paddle.shape, f32(N, 3, W), legacy=True),
    Row("numel", "ranks", each(paddle.numel), f32(N, 3, W), flags(), f32(NONE)),
    Row("is_empty", "dynamic", paddle.is_empty, f32(2, NONE)),
    Row("one_hot", "ranks", each(lambda x: F.one_hot(x, 4)), i64(NONE, 2, low=0, high=3), ids(2)),
    Row("one_hot", "run-time depth", F.one_hot, i32(W, low=0, high=2), number(3, 5, "int32")),
]

LAYOUT = [
    Row("reshape", "shorthands", each(lambda x: x.reshape([0, -1, 2])), *dtypes(N, 4, W)),
    Row("reshape", "0-D", lambda x, y: [x.reshape([]), y.reshape([1, -1])], f32(1, 1), f32()),
    Row("reshape", "fed shape", paddle.reshape, f32(4, 6), given([0, 2, -1], "int32", [-1, 3, 2])),
    Row(
        "reshape",
        "empty at run time",
        lambda x: [x.reshape([-1, 12]), x.reshape([size(x, 0), -1]), x.reshape([2, size(x, 0), 6])],
        f32(NONE, 4, 3),
    ),
    Row("reshape", "empty", lambda x: [x.reshape([3, 0]), x.reshape([-1, 2])], f32(0, 4)),
    Row(
        "flatten",
        "axes",
        lambda x, y: [x.flatten(), x.flatten(1, 2), x.flatten(-2), x.flatten(0, 1), y.flatten()],
        f32(N, 3, H, W),
        big(),
    ),
    Row("flatten", "empty", lambda x: [x.flatten(1), x.flatten(0, 1)], flags(NONE, 2, W)),
    *both_formats(
        "squeeze",
        "axes",
        lambda x, y: [x.squeeze([-1, 1]), x.squeeze(2), x.squeeze([1, 2]), y.squeeze()],
        f32(N, 1, 3, 1),
        big(1, 2, 1),
    ),
    Row("squeeze", "0-D", lambda x, y: [x.squeeze(0), y.squeeze()], f32(), flags(1, 1)),
    Row("squeeze", "every axis of a dynamic tensor", paddle.squeeze, f32((2, 3), 1, W), lowest=9),
    Row("squeeze", "run-time axis", paddle.squeeze, f32(1, 1), ids([0], [1]), refused="run time"),
    *both_formats(
        "unsqueeze",
        "axes in any order",
        lambda x, y: [x.unsqueeze(a) for a in (-1, [2, 0], [0, 0], [-1, -3, 1])] + [y.unsqueeze(0)],
        f32(N, 3),
        big(),
    ),
    Row("transpose", "dtypes", each(lambda x: x.transpose([2, 0, 1])), *dtypes(NONE, 2, W)),
    Row(
        "transpose",
        "negative axes and 0-D",
        lambda x, y: [x.transpose([-1, 0, -2]), y.transpose([])],
        f32(N, 3, W),
        f32(),
    ),
    Row("concat", "dtypes", each(lambda x: paddle.concat([x, x], -1)), *dtypes(N, W)),
    Row("concat", "empty parts", lambda *xs: paddle.concat(xs), f32(0, 2), f32(NONE, 2), f32(N, 2)),
    Row(
        "concat",
        "run-time axis",
        lambda x, axis: paddle.concat([x, x], axis),
        f32(2, 2),
        ids([0], [1]),
        refused="run time",
    ),
    Row(
        "stack",
        "axes",
        each(lambda x: [paddle.stack([x, x], -1), paddle.stack([x])]),
        *dtypes(NONE, 2),
        f32(),
    ),
    *both_formats(
        "expand reshape tile",
        "sizes that mix 0-D and 1-D tensors",
        lambda x, y: [
            y.expand([size(x, 0), paddle.shape(x)[1:2], -1]),
            x.reshape([paddle.shape(x)[1:2], 1, size(x, 0)]),
            y.tile([paddle.shape(x)[:1], size(x, 1)]),
        ],
        f32(N, W),
        f32(3),
    ),
    Row("split", "a rest", each(lambda x: x.split([2, -1, 1], -1)), *dtypes(NONE, W)),
    Row("split", "an empty part", lambda x: x.split([2, 0, 3]), f32(5, N)),
    Row(
        "split",
        "run-time sizes",
        lambda x, a, b: [x.split([a, -1], 1), x.split([1, a, b], 1)],
        f32(N, W),
        number(3, 2),
        number(5, -1),
    ),
    Row("split_with_num", "dtypes", each(lambda x: x.split(3, -1)), *dtypes(N, W)),
    Row("split_with_num", "fixed", lambda x: [x.split(2, 1), x.split(1)], f32(NONE, 4)),
    Row(
        "unbind",
        "axes",
        each(lambda x: x.unbind(-1)),
        *dtypes(NONE, 3),
        f32(2),
        f32(N, 1),
        f32(2, 2, 3),
    ),
    Row(
        "unbind unstack", "first axis", lambda x: [x.unbind(), x.unstack()], f32(3, W), legacy=True
    ),
    Row("unstack", "axes", each(lambda x: x.unstack(-1)), *numbers(N, 3), f32(2), f32(N, 1)),
    Row("expand", "dtypes", each(lambda x: x.expand([2, -1, 3])), *dtypes(N, 1)),
    Row("expand", "0-D", lambda x: [x.expand([]), x.expand([2]), x.expand([0, 2])], f32()),
    Row("expand", "fed shape", paddle.expand, f32(3, 1), given([2, -1, 4], "int32", [1, 3, -1])),
    Row("expand_as", "dynamic", paddle.expand_as, big(1, W), big(N, 3, W)),
    Row("expand_as", "fixed", paddle.expand_as, f32(), f32(2, 3)),
    Row("tile", "ranks", each(lambda x: [x.tile([2]), x.tile([2, 1, 3])]), *dtypes(N, 2), f32()),
    Row("tile", "fed repeats", paddle.tile, f32(NONE, 2), given([2, 1, 3], "int32", [1, 2, 1])),
    Row(
        "broadcast_tensors",
        "dynamic",
        lambda *xs: paddle.broadcast_tensors(xs),
        big(N, 1, W),
        big((1, 4), 1),
        big(),
    ),
    Row("broadcast_tensors", "empty", lambda *xs: paddle.broadcast_tensors(xs), f32(NONE), f32(1)),
    Row("meshgrid", "dynamic", paddle.meshgrid, big(N), big(3), big(W)),
    Row("meshgrid", "0-D", paddle.meshgrid, f32(), f32(W)),
    Row("flip", "dtypes", each(lambda x: x.flip([0, -1])), *dtypes(N, 3, W)),
    Row("flip", "empty", lambda x: [x.flip(0), x.flip(1)], f32(NONE, 2)),
    Row("reverse", "two axes", lambda x: _C_ops.reverse(x, [0, -1]), f32(N, 3, W)),
    Row("roll", "dtypes", each(lambda x: x.roll([-11, 4], [-1, 1])), *dtypes(N, 3, W)),
    Row("roll", "flat", lambda x: [x.roll(5), x.roll(0, 0), x.roll(1, 0)], f32(NONE, 4)),
    Row("roll", "fed shifts", lambda x, by: x.roll(by, [0, 1]), f32(3, W), ids([1, -2], [-7, 20])),
    Row(
        "repeat_interleave",
        "axes",
        each(lambda x: [x.repeat_interleave(2, -1), x.repeat_interleave(3)]),
        *numbers(N, W),
    ),
    Row(
        "repeat_interleave_with_tensor_index",
        "some not at all",
        lambda x, repeats: x.repeat_interleave(repeats, -1),
        big(N, (3, 4)),
        ids([2, 0, 3], [0, 1, 1, 4]),
    ),
    Row("tril", "diagonals", each(lambda x: [x.tril(), x.tril(-2)]), *dtypes(N, H, W)),
    Row("triu", "diagonals", each(lambda x: [x.triu(1), x.triu(-20)]), *dtypes(NONE, 4)),
    Row(
        "triu",
        "infinities",
        lambda x: paddle.full([size(x, 0), size(x, 0)], -INF).triu(1),
        f32(W),
        emits={14: "Trilu"},
    ),
    Row(
        "partial_concat partial_sum",
        "columns",
        lambda *xs: [
            *(nn.partial_concat(list(xs), *span) for span in [(0, -1), (1, 2), (-2, 2)]),
            *(nn.partial_sum(list(xs), *span) for span in [(0, -1), (1, 2)]),
        ],
        f32(N, 5),
        f32(N, 5),
        legacy=True,
    ),
]

SLICES = [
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
        each(lambda x: [x[::-1], x[:, 1::2], x[1:, -2:0:-3], x[0, 99:-99:-2]]),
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
        each(lambda x: [assigned(x, AT[:, 1:-1], 1), assigned(x, AT[0, ::2], 0)]),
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

READS = [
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
    Row("nonzero", "dtypes", each(paddle.nonzero), *dtypes(NONE, W), given([0, 0.5, np.nan, -0.0])),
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

REDUCTIONS = ("add", "mul", "mean", "amax", "amin")
WRITES = [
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

DISTINCT = ids([[HUGE + 1, HUGE, HUGE + 3, HUGE + 2]])
ORDER = [
    Row(
        "topk",
        "axes and directions",
        lambda x: [x.topk(3), x.topk(2, 1, largest=False), x.topk(1, -3)],
        f32(N, 4, W),
    ),
    Row("topk", "dtypes", each(lambda x: x.topk(2)), DISTINCT, f64(N, W), lowest=11),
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
        each(lambda x: [x.argsort(-1, down, stable=True) for down in (False, True)]),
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
                each(lambda x, op=op: [op(x), op(x, -1, True, "int32"), op(x, keepdim=True)]),
                f32(N, 3, W),
                i32(N, W, low=0, high=2),
                integers("uint8", W, low=0, high=255),
            ),
            Row(name, "0-D", op, f32()),
            Row(name, "run-time axis", op, f32(2, 3), ids([0], [1]), refused="run time"),
            Row(name, "empty batch", lambda x, op=op: op(x, 1), f32(NONE, 4)),
            Row(name, "wide", each(lambda x, op=op: op(x, 1)), big(N, W), f64(2, W), lowest=11),
        )
    ],
    Row(
        "unique",
        "all results",
        each(lambda x: paddle.unique(x, True, True, True)),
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

NARROW = [
    Row(
        "slice concat transpose gather",
        "narrow dtypes",
        each(lambda x: paddle.concat([x[1:], x]).T.gather(paddle.arange(2))),
        integers("int16", 3, W),
    ),
]

ROWS = [*CREATION, *LAYOUT, *SLICES, *READS, *WRITES, *ORDER, *NARROW]
