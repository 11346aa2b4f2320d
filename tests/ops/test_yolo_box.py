import numpy as np
import pytest
from paddle.vision import ops

from onnxbase import normal


@pytest.mark.parametrize(
    ("attributes", "dtype", "opsets"),
    [
        ({"conf_thresh": 0.4}, "float32", [7, 11, 21]),
        ({"conf_thresh": 0.1, "clip_bbox": False, "scale_x_y": 1.2}, "float32", [9, 18]),
        ({"conf_thresh": 0.0, "iou_aware": True, "iou_aware_factor": 0.8}, "float32", [7, 13]),
        ({"conf_thresh": 0.3, "iou_aware": True}, "float64", [11, 21]),
    ],
)
def test_boxes_and_scores(op_case, rng, attributes, dtype, opsets):
    def feed(n, h, w):
        x = normal(rng, n, 2 * (8 + attributes.get("iou_aware", 0)), h, w, dtype=dtype)
        x[0, :, 0, 0] = -25  # A root of this confidence is far from 0.
        return [x, rng.integers(20, 90, (n, 2)).astype(np.int32)]

    def graph(x, sizes):
        return ops.yolo_box(x, sizes, [10, 13, 33, 23], 3, downsample_ratio=8, **attributes)

    feeds = feed(2, 3, 5), feed(1, 4, 1)
    case = op_case(graph, feeds[0], dynamic={0: [0, 2, 3], 1: [0]})

    case.assert_matches_paddle(*feeds, opsets=opsets)
