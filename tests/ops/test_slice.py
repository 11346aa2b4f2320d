"""Reading and writing slices, for any bounds."""

import itertools

import numpy as np
import paddle
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxbase import Case, normal

BOUNDS = st.none() | st.integers(-6, 6)
SLICES = st.builds(slice, BOUNDS, BOUNDS, st.sampled_from([None, 2, 3, -1, -2]))


def read_and_write(x, index, selects_some):
    """Paddle cannot write an empty tensor, so a slice that may be empty is set to a number."""
    value = -x[index] if selects_some else 7
    return x[index], paddle.static.setitem(paddle.assign(x), index, value)


@given(
    index=st.tuples(*[SLICES | st.integers(-3, 2)] * 2),
    dynamic=st.sampled_from([(), "all"]),
    opset=st.sampled_from([7, 9, 10, 13]),
)
def test_constant_bounds(tmp_path_factory, index, dynamic, opset):
    shapes = [(3, 5, 2), (4, 3, 1)] if dynamic else [(3, 5, 2)]
    feeds = [[normal(np.random.default_rng(0), *shape)] for shape in shapes]
    folder = tmp_path_factory.mktemp("slice")
    some = all(x[index].size for [x] in feeds)

    case = Case(folder, lambda x: read_and_write(x, index, some), feeds[0], dynamic=dynamic)

    case.export(opset).assert_matches_paddle(*feeds)


def test_a_sliced_axis_is_not_taken_to_keep_its_unknown_size(op_case, rng):
    feed = [normal(rng, 3, 4)]
    case = op_case(lambda x: [paddle.shape(x), paddle.shape(x[:1]), x[::-2]], feed, dynamic="all")

    case.assert_matches_paddle(feed, opsets=[9, 10, 11])


@pytest.mark.parametrize("opset", [7, 13])
@pytest.mark.parametrize("some", [False, True])
def test_every_run_time_bound_and_step(op_case, rng, opset, some):
    x = normal(rng, 3)
    spans = itertools.product(range(-5, 5), range(-5, 5), (-2, -1, 1, 2))
    feeds = [[x, *map(np.array, span)] for span in spans if some == (x[slice(*span)].size > 0)]

    case = op_case(lambda x, *span: read_and_write(x, slice(*span), some), feeds[0], dynamic="all")

    case.export(opset).assert_matches_paddle(*feeds)
