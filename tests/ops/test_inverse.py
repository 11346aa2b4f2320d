import numpy as np
import paddle
import pytest

import p2o_ext
from onnxbase import normal


def well_conditioned(rng, *shape, dtype="float32"):
    rotations = np.linalg.qr(rng.standard_normal((2, *shape, shape[-1]))).Q
    return (rotations[0] * rng.uniform(0.5, 2, shape[-1]) @ rotations[1]).astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(1,), (2,), (2, 3, 3), (23,), (2, 32)])
def test_sizes_and_batches(op_case, rng, shape, dtype):
    feed = [well_conditioned(rng, *shape, dtype=dtype)]
    op_case(paddle.inverse, feed).assert_matches_paddle(feed, opsets=[7, 13, 21])


def test_each_matrix_of_a_batch_has_its_own_pivots(op_case, rng):
    hard = [
        [[0, 0, 2], [3, 0, 0], [0, -1, 0]],  # No usable diagonal.
        [[1e-12, 1, 0], [1, 1, 0], [0, 0, 1]],  # A pivot that is not zero, and ruinous.
        [[1, 1, 1], [-1, 1, 1], [1, -1, 1]],  # Equally good pivots.
        [[1, 2, 3], [2, 4, 5], [3, 7, 1]],  # A zero that appears on the way.
    ]
    feeds = [np.float32(hard)], [well_conditioned(rng, 7, 3)]
    op_case(paddle.inverse, feeds[0], dynamic=[0]).assert_matches_paddle(*feeds)


def test_thin_plate_spline_is_as_accurate_as_paddle(op_case):
    """The 23x23 system of text rectification: a zero diagonal, and badly conditioned."""
    points = np.stack(np.meshgrid(np.linspace(-1, 1, 10), [-1, 1]), 2).reshape(20, 2)
    distances = np.linalg.norm(points - points[:, None], axis=2) + np.eye(20)
    affine = np.c_[np.ones(20), points]
    system = np.block([[affine, distances**2 * np.log(distances)], [np.zeros((3, 3)), affine.T]])
    feed = [system.astype("float32")]
    case, exact = op_case(paddle.inverse, feed), np.linalg.inv(feed[0].astype("float64"))
    [ours], [theirs] = case.export(11).run(feed), case.run_paddle(feed)
    assert np.abs(ours - exact).max() <= 4 * np.abs(theirs - exact).max()


def test_constant_matrix_is_inverted_at_export(op_case, rng):
    feed, weights = [normal(rng, 5, 5)], {"matrix": well_conditioned(rng, 5)}
    exported = op_case(lambda x, matrix: x * paddle.inverse(matrix), feed, weights=weights).export(
        7
    )
    exported.assert_matches_paddle(feed)
    assert exported.onnx_ops == {"Mul": 1}


@pytest.mark.parametrize(
    ("size", "dynamic", "reason"), [(3, "all", "size of the matrix"), (129, (), "1 to 128 rows")]
)
def test_unknown_and_huge_sizes_are_refused(op_case, rng, size, dynamic, reason):
    with pytest.raises(p2o_ext.ExportError, match=reason):
        op_case(paddle.inverse, [normal(rng, size, size)], dynamic=dynamic).export()
