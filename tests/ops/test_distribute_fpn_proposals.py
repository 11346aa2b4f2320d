import numpy as np
import paddle
import pytest
from paddle.vision import ops

import p2o_ext
from detection_data import awkward_boxes, boxes


def on_the_boundaries(side, dtype):
    """Squares a few units in the last place around the size at which each level begins."""
    starts = side * (2.0 ** np.arange(-3, 4) - 1e-6)
    sides = np.outer(starts, 1 + np.arange(-12, 13) * np.finfo(dtype).eps / 2).reshape(-1, 1)
    return sides * [0, 0, 1, 1]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("levels", "pixels"), [((2, 5, 4, 224), False), ((1, 6, 3, 56), True), ((3, 4, 3, 2), False)]
)
def test_levels_counts_and_restore_index(op_case, rng, levels, pixels, dtype):
    edge = rng.permutation(on_the_boundaries(levels[3], dtype)) - np.multiply([0, 0, 1, 1], pixels)
    feeds = [
        [edge.astype(dtype), np.int32([100, 5, 70])],
        [boxes(rng, 9, extent=900, dtype=dtype), np.int32([9])],
        [awkward_boxes(rng, 30, dtype=dtype), np.int32([1, 29])],
    ]

    def graph(rois, counts):
        return ops.distribute_fpn_proposals(rois, *levels, pixels, counts)

    for exported in op_case(graph, feeds[0], dynamic=[0]).at_opsets([11, 21]):
        exported.assert_matches_paddle(*feeds)
        *_, counts = exported.run([boxes(rng, 0, dtype=dtype), np.int32([0, 0])])
        assert counts.tolist() == [0, 0]


def test_images_told_apart_by_lod_are_refused(op_case, rng):
    def graph(rois):
        return paddle._C_ops.distribute_fpn_proposals(rois, None, 2, 5, 4, 224, False)[0]

    case = op_case(graph, [boxes(rng, 5)])

    with pytest.raises(p2o_ext.ExportError, match=r"LoD.*rois_num"):
        case.export()
