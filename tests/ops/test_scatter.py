"""Updates that repeat an index, on the rungs with and without a reducing scatter."""

import numpy as np
import paddle
import pytest
from hypothesis import given
from hypothesis import strategies as st


@pytest.mark.parametrize("opset", [11, 15, 16])
def test_any_run_of_repeats_adds_up(op_case, opset):
    def feed(rows):
        powers = 2 ** np.arange(len(rows))[:, None] * [1, -1]  # Each update owns one bit.
        return [np.ones((3, 2), "int64"), np.array(rows, "int64").reshape(-1, 1), powers]

    exported = op_case(paddle.scatter_nd_add, feed([0]), dynamic={1: [0], 2: [0]}).export(opset)

    @given(st.lists(st.integers(-3, 2), max_size=60))
    def check(rows):
        exported.assert_matches_paddle(feed(rows))

    check()
    exported.assert_matches_paddle(feed([1] * 33))
    assert ("Loop" in exported.onnx_ops) == (opset < 16)
