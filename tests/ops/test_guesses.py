"""Where a conversion rests on a guess about the sizes or values at run time, the export warns."""

import numpy as np
import paddle
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from onnxbase import normal


def test_squeezing_an_unknown_axis_warns_until_its_size_is_given(op_case, rng):
    ones, other = [normal(rng, 2, 3, 1, 1)], [normal(rng, 2, 3, 4, 1)]
    case = op_case(lambda x: x.squeeze([2, 3]), ones, dynamic="HW")

    guessed, told = case.export(), case.export(input_shapes={"x0": [2, 3, 4, 1]})

    guessed.assert_matches_paddle(ones)
    assert ["axis 2 is unknown" in text for text in guessed.result.warnings] == [True, False]
    with pytest.raises(Fail, match="must be 1"):
        guessed.run(other)
    told.assert_matches_paddle(other)
    assert told.result.warnings == ()


def test_squeezing_without_axes_warns_of_unknown_sizes(op_case, rng):
    [warning] = op_case(paddle.squeeze, [normal(rng, 2, 1)], dynamic=[0]).export().result.warnings

    assert "names no axis" in warning


def test_the_empty_cache_that_starts_a_stream_may_be_squeezed(op_case, rng):
    def frames_and_total(cache):
        cache = cache.squeeze(0)
        return paddle.shape(cache)[2], cache.sum()

    feeds = [[normal(rng, *shape)] for shape in [(1, 2, 3, 4), (0, 0, 0, 0), (1, 2, 0, 4)]]

    for exported in op_case(frames_and_total, feeds[0], dynamic="all").at_opsets([7, 11, 21]):
        exported.assert_matches_paddle(*feeds)
        with pytest.raises(Fail, match="must be 1"):
            exported.run([normal(rng, 0, 2, 3, 4)])


def test_an_int64_product_warns_only_where_it_may_be_rounded(op_case):
    case = op_case(paddle.prod, [np.int64([2, 3])], dynamic=[0])

    [warning] = case.export(10).result.warnings

    assert "2^53" in warning
    assert case.export(11).result.warnings == ()
