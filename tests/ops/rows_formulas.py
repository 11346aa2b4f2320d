"""Losses, special functions, bits, and other ops that are a short formula."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import _C_ops

from ops.formulas import by_formula
from ops.row import H, N, Row, W, call, f32, f64, given, i32, i64, integers, on_each
from ops.tensors import INF, number

NAN = float("nan")
X, UNIT = f32(N, W), f32(N, W, low=0, high=1)
WHOLE_RANGES = [
    (dtype, -(2 ** (bits - 1)) * (dtype != "uint8"), 2 ** (bits - (dtype != "uint8")) - 1, bits)
    for dtype, bits in [("int64", 64), ("int32", 32), ("int8", 8), ("uint8", 8)]
]


def shifts(x, count):
    functions = paddle.bitwise_left_shift, paddle.bitwise_right_shift
    return [shift(x, count, keeps_sign) for shift in functions for keeps_sign in (True, False)]


def closeness(x, y):
    return [
        x.isclose(y),
        x.isclose(y, 0.1, 0.5, True),
        x.allclose(y),
        x.allclose(x, equal_nan=True),
    ]


# Paddle 3.3's CPU kernels can corrupt the heap, or hang, on the rows that have a formula here.
def only_maxima(x):
    largest = x
    for axis in range(2, x.ndim):
        largest = np.maximum(largest, largest.take(np.arange(x.shape[axis]) ^ 1, axis))
    return np.where(x == largest, x, 0)


def likelihood_losses(x, label, weight):
    losses, weights = -x[np.arange(len(x)), label], weight[label] * (label != 1)
    total = losses @ weights
    results = [losses.mean(), losses * weights, total, total / (weights.sum() or 1)]
    return list(map(np.asarray, results))


def unpooled(rank):
    pool, unpool = getattr(F, f"max_pool{rank}d"), getattr(F, f"max_unpool{rank}d")
    return by_formula(lambda x: unpool(*pool(x, 2, return_mask=True), 2), only_maxima)


def antialiased(x):
    resize = lambda **options: F.interpolate(x, antialias=True, **options)  # noqa: E731
    return [
        resize(size=[3, 13], mode="bilinear"),
        resize(size=[4, 1], mode="bicubic", align_corners=True),
        resize(scale_factor=[0.45, 1.3], mode="bicubic"),
    ]


ELEMENTWISE = [
    *(
        Row(
            "bitwise_left_shift bitwise_right_shift",
            dtype,
            shifts,
            integers(dtype, N, 200, low=low, high=high),
            integers(dtype, 200, low=max(low, -1), high=bits + 1),
            opsets=[7, 18],
        )
        for dtype, low, high, bits in WHOLE_RANGES
    ),
    Row("heaviside", "zeros", paddle.heaviside, given([[-1], [0], [2]]), f32(W)),
    Row("copysign", "signed zeros", paddle.copysign, f32(N, 1), given([-0.0, 0, -2, 3, -INF, INF])),
    Row("copysign", "integers", paddle.copysign, i64(N, W), i64(W)),
    Row(
        "isclose allclose",
        "special",
        closeness,
        given([1, 1, NAN, INF, 5, INF]),
        given([1, 1.4, NAN, INF, 7, 1]),
    ),
    Row(
        "equal_all",
        "sizes and values",
        lambda x, y: [x.equal_all(y), x.equal_all(x), x.equal_all(x * 2), x.equal_all(x[0])],
        *(given([[1, 2]], second=[[1, 2], [1, 2]]), given([[1, 2]])),
    ),
    Row("rrelu", "eval", call(F.rrelu, 0.1, 0.5, False), X),
    *(
        Row(
            op,
            "both signs",
            on_each(getattr(paddle, op)),
            f32(N, 50, low=low, high=high),
            f64(50, low=low, high=high),
            opsets=[7, 18],
        )
        for op, low, high in [("i0", -30, 30), ("i0e", -60, 60), ("i1", -30, 30), ("i1e", -60, 60)]
    ),
    *(
        Row(
            op,
            "both signs",
            on_each(getattr(paddle, op)),
            given([-7.3, -0.5, 1e-3, 1, 2, 3.7, 900]),
            f64(N, 50, low=-5, high=30),
            opsets=[7, 18],
        )
        for op in ("gammaln", "digamma")
    ),
    Row(
        "erfinv",
        "tails",
        on_each(paddle.erfinv),
        f32(N, 50, low=-1, high=1),
        given([-1, -0.9999, 0, 0.999, 1]),
    ),
]
LOSSES = [
    Row(
        "bce_loss",
        "ends",
        lambda x, y: [_C_ops.bce_loss(x, y)],
        given([0, 0.3, 1]),
        f32(3, low=0, high=1),
    ),
    Row(
        "log_loss",
        "epsilon",
        call(F.log_loss, 0.01),
        f32(N, 1, low=0, high=1),
        f32(N, 1, low=0, high=1),
    ),
    Row(
        "sigmoid_cross_entropy_with_logits",
        "weights and ignored labels",
        lambda x, y, weight: [
            _C_ops.sigmoid_cross_entropy_with_logits(x, y, None, True, -1),
            _C_ops.sigmoid_cross_entropy_with_logits(x, y, weight, False, -100),
        ],
        *(f32(2, 3, low=-20, high=20), given([[0, 1, -1], [0.3, -1, 1]]), f32(2, 3, low=0)),
    ),
    Row("huber_loss", "delta", call(F.smooth_l1_loss, "none", 2.0), X, X),
    Row(
        "kldiv_loss",
        "reductions",
        lambda x, y: [
            _C_ops.kldiv_loss(x, y, reduction, reduction == "sum")
            for reduction in ("none", "sum", "mean", "batchmean")
        ],
        *(X, f32(N, W, low=-0.2, high=1)),
    ),
    Row(
        "nll_loss",
        "reductions",
        by_formula(
            lambda x, y, weight: [
                F.nll_loss(x, y),
                *(F.nll_loss(x, y, weight, 1, how) for how in ("none", "sum", "mean")),
            ],
            likelihood_losses,
        ),
        *(f32(H, 4), i64(H, low=0, high=3), f32(4, low=0.5)),
    ),
    Row(
        "label_smooth",
        "prior",
        lambda x, prior: [F.label_smooth(x), F.label_smooth(x, prior, 0.3)],
        UNIT,
        f32(1, W),
    ),
]
IMAGES = [
    Row("unpool", "after pooling", unpooled(2), f32(N, 2, 6, 4)),
    Row("unpool3d", "after pooling", unpooled(3), f32(N, 2, 2, 6, 4)),
    Row(
        "lp_pool2d",
        "padding and layout",
        lambda x: [F.lp_pool2d(x, 2, 2), F.lp_pool2d(x, 3, [3, 2], 2, 1, True, "NHWC")],
        f32(N, 4, H, W, low=0),
    ),
    Row("interp_antialias", "methods", antialiased, f32(N, 2, H, W)),
]
POSITIONS = [
    Row(
        "roll",
        "flat and empty",
        by_formula(call(paddle.roll, 3), call(np.roll, 3)),
        f32(N, (3, 0), W),
    ),
    Row(
        "crop",
        "constant and run-time",
        lambda x, n: [paddle.crop(x, [-1, 2, 3], [0, 1, 2]), paddle.crop(x, [1, n, -1], [0, n, 1])],
        *(f32(N, H, W), given([2], "int32", [3])),
    ),
    Row(
        "multiplex",
        "rows",
        lambda x, y, at: paddle.multiplex([x, y], at),
        f32(3, W),
        f32(3, W),
        given([[1], [0], [1]], "int32"),
    ),
    Row("shard_index", "last shard", call(paddle.shard_index, 10, 3, 1, -7), i64(H, 1, low=0)),
    Row("reduce_as", "leading and unit axes", paddle.reduce_as, f32(N, 3, H, 4), f32(3, 1, 4)),
    Row("reduce_as", "unknown sizes of 1", paddle.reduce_as, f32(2, H, W), f32((1, 10), (9, 1))),
    Row("reduce_as", "integers", paddle.reduce_as, i32(N, 3), i32(3)),
    Row(
        "logspace",
        "run-time",
        lambda a, n: paddle.logspace(a, 2, n, 3),
        f32(1),
        given([4], "int32", [7]),
    ),
    Row(
        "range_v2",
        "with its end",
        lambda end: [
            paddle.range(0, end, 0.5),
            paddle.range(9, end.astype("int64"), -2, dtype="int64"),
        ],
        number(3, 2.2, "float32"),
    ),
]
ROWS = [*ELEMENTWISE, *LOSSES, *IMAGES, *POSITIONS]
