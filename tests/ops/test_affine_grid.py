import numpy as np
import paddle
import paddle.nn.functional as F
import pytest

from onnxbase import normal

ALIGNMENTS = pytest.mark.parametrize("align", [False, True])


@ALIGNMENTS
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("sizes", [[4, 7], [3, 2, 5], [1, 3]])
def test_fixed_shape(op_case, rng, sizes, dtype, align):
    feed = [normal(rng, 2, len(sizes), len(sizes) + 1, dtype=dtype)]
    case = op_case(lambda theta: F.affine_grid(theta, [2, 3, *sizes], align), feed)
    case.assert_matches_paddle(feed, opsets=[7, 13, 21])


@ALIGNMENTS
@pytest.mark.parametrize(
    "shapes", [[(2, 3, 4, 7), (1, 1, 9, 2)], [(1, 2, 3, 4, 5), (3, 1, 2, 6, 2)]]
)
def test_shape_given_at_run_time(op_case, rng, shapes, align):
    feeds = [[normal(rng, s[0], len(s) - 2, len(s) - 1), np.int32(s)] for s in shapes]
    case = op_case(lambda *inputs: F.affine_grid(*inputs, align), feeds[0], dynamic={0: [0]})
    case.assert_matches_paddle(*feeds, opsets=[7, 9, 11, 21])


def test_spatial_transformer(op_case, rng):
    def warp(x, theta):
        return F.grid_sample(x, F.affine_grid(theta, paddle.shape(x).astype("int32")))

    feeds = [[normal(rng, n, 3, h, w), normal(rng, n, 2, 3)] for n, h, w in [(2, 5, 6), (1, 8, 3)]]
    case = op_case(warp, feeds[0], dynamic={0: "NHW", 1: "N"})
    case.assert_matches_paddle(*feeds, opsets=[7, 11, 16, 20])
