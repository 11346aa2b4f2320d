import pytest
from paddle.vision import ops

from detection_data import pooling_feed

AXES = {0: [0, 2, 3], 1: [0], 2: [0]}


@pytest.mark.parametrize(("size", "scale"), [((7, 7), 1.0), ((2, 3), 0.5), ((1, 1), 0.3)])
@pytest.mark.parametrize(
    ("without", "dtype", "opsets"),
    [([], "float32", [7, 21]), (["MaxRoiPool"], "float32", [11, 21]), ([], "float64", [11])],
)
def test_maxima_are_exact(op_case, rng, size, scale, without, dtype, opsets):
    feeds = [
        pooling_feed(rng, 2, counts, h, w, dtype)
        for counts, h, w in [([20, 0, 9], 9, 12), ([3], 60, 125), ([0, 0], 4, 4)]
    ]
    feeds[1][1][0] = 0, 0, 120, 56  # At these sizes float32 moves the edge of a bin.
    case = op_case(lambda *inputs: ops.roi_pool(*inputs, size, scale), feeds[0], dynamic=AXES)

    for exported in case.at_opsets(opsets, without=without):
        exported.assert_matches_paddle(*feeds, tolerance=1e-30)
        assert ("MaxRoiPool" in exported.onnx_ops) == (dtype == "float32" and not without)
