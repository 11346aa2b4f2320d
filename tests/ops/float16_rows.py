"""Rows for test_float16.py alone: numbers that overflow half midway, and ops with no other row."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import _C_ops
from paddle.incubate.layers import partial_concat
from paddle.vision import ops

from deformable_attention import marked
from detection_data import boxes, distinct_scores, multiclass_nms
from ops.row import Input, Row, call, f32, given

LARGE = f32(2, 4, 3, 3, low=200, high=900)
SPECIAL = given([np.inf, 1, -np.inf, np.nan, 65504, 6e-8])
WIDE_RANGE = given([-60000, -300, -20, -1e-3, 1e-3, 12, 15, 300, 60000])


def box_input(*shape, extent=900):
    """Of areas beyond 65504."""
    return Input(shape, lambda rng, size: boxes(rng, *size, extent=extent))


def scores(*shape):
    return Input(shape, lambda rng, size: distinct_scores(rng, *size))


def ints(*numbers):
    return given(numbers, "int32")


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

MAPS, ROIS = f32(1, 8, 9, 12), box_input(3, extent=10)
SAMPLING_AND_DETECTION = [
    Row("affine_grid", "wide", call(F.affine_grid, [1, 1, 2, 2500]), f32(1, 2, 3)),
    Row("grid_sample", "wide", F.grid_sample, f32(1, 2, 3, 2500), f32(1, 3, 4, 2, low=-1, high=1)),
    Row(
        "deformable_conv",
        "plain",
        ops.deform_conv2d,
        f32(1, 2, 5, 6),
        f32(1, 18, 3, 4),
        f32(2, 2, 3, 3),
        opsets=[15],
    ),
    Row("inverse", "plain", paddle.inverse, given([[0, 300, 2], [300, 1, 0], [1, 0, 0.5]])),
    Row(
        "ms_deformable_attn",
        "plain",
        lambda value, places, weights: marked(value, [(3, 4), (1, 2)], places, weights),
        f32(1, 14, 2, 4),
        f32(1, 5, 2, 2, 3, 2, low=0, high=1),
        f32(1, 5, 2, 2, 3, low=0, high=0.3),
    ),
    *(
        Row(op, "plain", call(getattr(ops, op), 2), MAPS, ROIS, ints(3))
        for op in ("roi_align", "roi_pool", "psroi_pool")
    ),
    Row("nms", "large", ops.nms, box_input(20)),
    Row("multiclass_nms3", "large", multiclass_nms, box_input(1, 12), scores(1, 2, 12)),
    Row(
        "matrix_nms",
        "large",
        call(ops.matrix_nms, 0.2, 0.1, -1, -1, return_index=True),
        box_input(1, 12),
        scores(1, 2, 12),
    ),
    Row(
        "box_coder",
        "large",
        lambda priors, x: ops.box_coder(priors, [0.1, 0.1, 0.2, 0.2], x),
        box_input(4),
        box_input(3),
    ),
    Row("prior_box", "plain", call(ops.prior_box, [2.0, 4.0]), MAPS, f32(1, 1, 30, 40)),
    Row(
        "yolo_box",
        "large",
        call(ops.yolo_box, [10, 13], 3, 0.1, 8),
        MAPS,
        given([[900, 700]], "int32"),
    ),
    Row(
        "distribute_fpn_proposals",
        "large",
        lambda rois, counts: ops.distribute_fpn_proposals(rois, 2, 5, 4, 224, False, counts),
        box_input(9),
        ints(9),
    ),
    Row(
        "generate_proposals",
        "large",
        call(ops.generate_proposals, return_rois_num=True),
        scores(1, 2, 3, 3),
        f32(1, 8, 3, 3, low=-0.5, high=0.5),
        given([[900, 900]]),
        box_input(3, 3, 2),
        f32(3, 3, 2, 4, low=0.5, high=1),
    ),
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
    Row("shuffle_channel", "floats", call(_C_ops.shuffle_channel, 2), MAPS),
    Row(
        "partial_concat",
        "floats",
        lambda *x: partial_concat(list(x), 1, 2),
        MATRIX,
        MATRIX,
        legacy=True,
    ),
]

ROWS = [*OVERFLOWS, *SAMPLING_AND_DETECTION, *CREATION, *OTHERS]
