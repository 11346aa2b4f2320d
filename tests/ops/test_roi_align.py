from functools import partial

import numpy as np
import pytest
from paddle.vision import ops

import p2o_ext
from detection_data import boxes
from onnxbase import normal

AXES = {0: [0, 2, 3], 1: [0], 2: [0]}
ADAPTIVE = -1


def pooler(ratio, aligned, size=(2, 3), scale=0.5):
    return partial(
        ops.roi_align, output_size=size, spatial_scale=scale, sampling_ratio=ratio, aligned=aligned
    )


def feed_of(rng, counts, height=9, width=12, channels=3, dtype="float32"):
    """Every third box is smaller than a pixel, and some reach beyond the map."""
    corners = boxes(rng, sum(counts), extent=3.0 * width, dtype=dtype) - 4
    corners[::3, 2:] = corners[::3, :2] + rng.uniform(0.05, 1.5, corners[::3, 2:].shape)
    x = normal(rng, len(counts), channels, height, width, dtype=dtype)
    return [x, corners, np.int32(counts)]


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("ratio", [ADAPTIVE, 2])
@pytest.mark.parametrize("without", [[], ["RoiAlign"]])
def test_each_rung_over_several_images_and_no_boxes(op_case, rng, without, ratio, aligned):
    feeds = feed_of(rng, [70, 0, 31]), feed_of(rng, [2], 5, 4), feed_of(rng, [0, 0])
    case = op_case(pooler(ratio, aligned), feeds[0], dynamic=AXES)
    lowest = 11 if ratio == ADAPTIVE else 7
    for exported in case.at_opsets([21] if without else [lowest, 13, 16], without=without):
        exported.assert_matches_paddle(*feeds)
        is_native = not without and exported.opset >= (16 if aligned else 10)
        assert ("RoiAlign" in exported.onnx_ops) == is_native
        assert ("Loop" in exported.onnx_ops) == (ratio == ADAPTIVE and not is_native)


@pytest.mark.parametrize(
    ("ratio", "size", "scale"), [(1, (1, 1), 1.0), (3, (7, 7), 0.3), (0, (4, 1), 0.25)]
)
@pytest.mark.parametrize("counts", [[40], [1, 4], [0]])
def test_known_sizes(op_case, rng, counts, ratio, size, scale):
    feed = feed_of(rng, counts, channels=16)
    case = op_case(pooler(ratio, True, size, scale), feed)
    case.assert_matches_paddle(feed, opsets=[7 if ratio else 11, 16])


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("ratio", [ADAPTIVE, 1])
def test_samples_on_the_edge_and_boxes_of_no_area(op_case, rng, ratio, aligned):
    centers = np.arange(-2, 6.5, 0.5)[:, None]
    corners = np.r_[centers + np.array([-0.5, -0.5, 0.5, 0.5]), [[1, 1, 1, 1], [1, 1, 3, 1]]]
    feed = [normal(rng, 1, 2, 4, 4), corners.astype("float32"), np.int32([len(corners)])]
    case = op_case(pooler(ratio, aligned, (1, 1), 1.0), feed)
    case.assert_matches_paddle(feed, opsets=[11, 16])
    case.assert_matches_paddle(feed, opsets=[16], without=["RoiAlign"])


@pytest.mark.parametrize(("ratio", "opsets"), [(2, [7, 11, 16]), (ADAPTIVE, [11, 16])])
def test_float64(op_case, rng, ratio, opsets):
    feed = feed_of(rng, [4, 5], dtype="float64")
    # Paddle places the samples within a bin in float32.
    op_case(pooler(ratio, True), feed).assert_matches_paddle(feed, opsets=opsets, tolerance=1e-6)


@pytest.mark.parametrize(("aligned", "lowest"), [(False, 10), (True, 11)])
def test_adaptive_sampling_names_its_lowest_opset(op_case, rng, aligned, lowest):
    feed = feed_of(rng, [4, 5])
    case = op_case(pooler(ADAPTIVE, aligned), feed)
    assert p2o_ext.inspect(case.folder, 7).lowest_opset == lowest
    case.assert_matches_paddle(feed, opsets=[lowest])
    with pytest.raises(p2o_ext.ExportError, match="adaptive sampling"):
        case.export(9)


def test_legacy_format(op_case, rng):
    feed = feed_of(rng, [4, 5])
    op_case(pooler(2, True), feed, legacy=True).assert_matches_paddle(feed, opsets=[7, 16])
