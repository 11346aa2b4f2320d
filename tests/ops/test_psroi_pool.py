import pytest
from paddle.vision import ops

from detection_data import pooling_feed


@pytest.mark.parametrize(
    ("size", "scale", "dtype"),
    [
        ((7, 7), 1.0, "float32"),
        ((2, 3), 0.3, "float32"),
        ((1, 1), 0.5, "float32"),
        ((3, 2), 0.3, "float64"),
    ],
)
def test_means_of_each_bins_own_channels(op_case, rng, size, scale, dtype):
    feeds = [
        pooling_feed(rng, 2 * size[0] * size[1], counts, h, w, dtype)
        for counts, h, w in [([20, 0, 9], 9, 12), ([30], 25, 14), ([0, 0], 4, 4)]
    ]

    def graph(x, boxes, counts):
        return ops.psroi_pool(x, boxes, counts, size, scale)

    case = op_case(graph, feeds[0], dynamic={0: [0, 2, 3], 1: [0], 2: [0]})

    case.assert_matches_paddle(*feeds, opsets=[11, 21])
