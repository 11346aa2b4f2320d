"""Rows for test_float16.py alone: numbers that overflow half midway, and ops with no other row."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import _C_ops
from paddle.incubate.layers import partial_concat

from ops import vision_rows
from ops.row import Row, call, f32, given

LARGE = f32(2, 4, 3, 3, low=200, high=900)
SPECIAL = given([np.inf, 1, -np.inf, np.nan, 65504, 6e-8])
WIDE_RANGE = given([-60000, -300, -20, -1e-3, 1e-3, 12, 15, 300, 60000])


def norm_by_saved_statistics(x):
    mean, variance = paddle.full([4], 500, "float32"), paddle.full([4], 1e5, "float32")
    return _C_ops.batch_norm(x, mean, variance, None, None, True, 0.9, 1e-5, "NCHW", True, False)[0]


OVERFLOWS = [
    *(Row(op, "special", getattr(paddle, op), SPECIAL) for op in ("isinf", "isnan", "isfinite")),
    *(
        Row(op, "wide range", function, WIDE_RANGE)
        for op, function in [
            ("softplus", call(F.softplus, beta=2)),
            ("mish", F.mish),
            ("logsigmoid", F.log_sigmoid),
            ("celu", call(F.celu, 0.5)),
            ("gelu", call(F.gelu, True)),
            ("hardswish", F.hardswish),
            ("silu", F.silu),
            ("softmax", F.softmax),
            ("log_softmax", lambda x: F.log_softmax(x[1:-1])),
            ("logsumexp", paddle.logsumexp),
            ("round", call(paddle.round, 2)),
        ]
    ),
    Row("p_norm", "four 300s", lambda x: paddle.linalg.norm(x, 2, 0), given([300] * 4)),
    Row("frobenius_norm", "large", lambda x: _C_ops.frobenius_norm(x, [2, 3], False, False), LARGE),
    Row("dist", "large", paddle.dist, LARGE, LARGE),
    Row("mean", "large", call(paddle.mean, 0), f32(300, 2, low=500, high=900)),
    Row("sum", "long", call(paddle.sum, 0), f32(5000, 2, low=0, high=1)),
    Row("cumsum", "long", paddle.cumsum, given([1] * 3000)),
    Row("prod", "large midway", call(paddle.prod, 0), given([[300, 1], [300, 1], [0.01, 1]])),
    Row("dot", "large terms", paddle.dot, given([300, -300, 2]), given([300, 300, 2])),
    Row("lerp", "far ends", paddle.lerp, given([-60000]), given([60000]), given([0.75])),
    Row("add_n", "large midway", lambda x: paddle.add_n([x, x, -x]), given([60000])),
    Row("floor_divide", "large", paddle.floor_divide, given([60000, -2049]), given([-7, 0.3])),
    Row("group_norm", "large", lambda x: _C_ops.group_norm(x, None, None, 1e-5, 2, "NCHW"), LARGE),
    Row("instance_norm", "large", lambda x: _C_ops.instance_norm(x, None, None, 1e-5), LARGE),
    Row("layer_norm", "large", call(F.layer_norm, [3, 3]), LARGE, opsets=[16]),
    Row("batch_norm", "large variance", norm_by_saved_statistics, LARGE),
    Row("pool2d", "large", call(F.adaptive_avg_pool2d, 2), f32(1, 1, 31, 31, low=500, high=900)),
]

#: Each reads only the dtype of its input.
CREATION = [
    Row(op, "of a dtype", lambda x, make=make: [x, make(x.dtype)], f32(1))
    for op, make in {
        "full": lambda dtype: paddle.full([2], 0.1, dtype),
        "eye": lambda dtype: paddle.eye(2, 3, dtype),
        "arange": lambda dtype: paddle.arange(0, 3000, 1, dtype),
        "linspace": lambda dtype: paddle.linspace(0, 1, 3000, dtype),
    }.items()
]


def recurrent(mode, gates, states):
    def graph(x, state, *weights):
        unused = paddle.zeros([1], "uint8")
        attributes = 0.0, False, 3, 2, 1, mode, 0, True
        return _C_ops.rnn(x, [state] * states, list(weights), None, unused, *attributes)[0]

    sizes = [(4, 2, 3), (1, 2, 2), (2 * gates, 3), (2 * gates, 2), (2 * gates,), (2 * gates,)]
    return Row("rnn", mode, graph, *(f32(*size, low=-1, high=1) for size in sizes))


MATRIX, TWO_IDS = f32(2, 4), given([1, 0], "int64")
OTHERS = [
    recurrent("LSTM", 4, 2),
    recurrent("GRU", 3, 1),
    Row("assign_value", "floats", lambda x: x + paddle.assign(np.float32([0.1, 7])), f32(2)),
    Row("index_select", "floats", paddle.index_select, MATRIX, TWO_IDS),
    Row(
        "repeat_interleave_with_tensor_index",
        "floats",
        call(paddle.repeat_interleave, 0),
        MATRIX,
        TWO_IDS,
    ),
    Row("shape", "floats", _C_ops.shape, MATRIX),
    Row("shuffle_channel", "floats", call(_C_ops.shuffle_channel, 2), vision_rows.MAPS),
    Row(
        "partial_concat",
        "floats",
        lambda *x: partial_concat(list(x), 1, 2),
        MATRIX,
        MATRIX,
        legacy=True,
    ),
]

ROWS = [*OVERFLOWS, *vision_rows.ROWS, *CREATION, *OTHERS]
