"""Rows of the sampling and detection ops, for test_float16.py and tools/check_profile.

In float32 and onnxruntime, each of these ops has a test file of its own.
"""

import paddle
import paddle.nn.functional as F
from paddle.vision import ops

from deformable_attention import marked
from detection_data import boxes, distinct_scores, multiclass_nms
from ops.row import H, Input, N, Row, W, call, f32, given


def box_input(*shape, extent=900):
    """Of areas beyond 65504."""
    return Input(shape, lambda rng, size: boxes(rng, *size, extent=extent))


def scores(*shape):
    return Input(shape, lambda rng, size: distinct_scores(rng, *size))


def ints(*numbers):
    return given(numbers, "int32")


MAPS, ROIS = f32(1, 8, 9, 12), box_input(3, extent=10)
ROWS = [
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


def deformable(x, offset, mask, weight):
    return ops.deform_conv2d(x, offset, weight, None, 1, 1, 1, offset.shape[1] // 18, 1, mask)


#: With the forms for which a runtime is given another graph.
FOR_RUNTIMES = [
    *(row for row in ROWS if not row.id.endswith("wide")),  # Rounding would decide those.
    Row("affine_grid", "plain", call(F.affine_grid, [2, 1, 4, 5]), f32(2, 2, 3)),
    *(
        Row(
            "deformable_conv",
            f"{channels} channels in {groups} groups",
            deformable,
            *(f32(N, size, H, W) for size in (channels, 18 * groups, 9 * groups)),
            weights={"weight": f32(4, channels, 3, 3, low=-0.1, high=0.1)},
        )
        for channels, groups in [(64, 1), (8, 2)]
    ),
    *(
        Row(
            "grid_sample",
            f"{mode} {padding}",
            call(F.grid_sample, mode, padding, False),
            f32(N, 3, H, W),
            f32(N, 4, 5, 2, low=-2, high=2),
        )
        for mode in ("bilinear", "nearest")
        for padding in ("zeros", "border", "reflection")
    ),
    Row("roi_align", "fixed ratio", call(ops.roi_align, 2, 1.0, 2), MAPS, ROIS, ints(3)),
    Row("if", "plain", lambda x: paddle.static.nn.cond(x.sum() > 0, x.exp, x.sin), f32(N, 3)),
    Row(
        "while",
        "plain",
        lambda x: paddle.static.nn.while_loop(lambda y: y.sum() < 99, lambda y: [y * 2], [x]),
        f32(N, 3, low=1),
    ),
]
