"""RKNN's toolkit is too large for the tests. These check that what it fails on is gone, exactly."""

import numpy as np
import pytest

from p2o_ext._core import Unsupported
from runtimes.emitted import emitted, run


def fitted(emit, *feed, tolerance=0):
    """The nodes for RKNN, by op type, and the shapes of their results."""
    plain, model = (emitted(emit, feed, target) for target in (None, "rknn"))
    np.testing.assert_allclose(run(model, feed), run(plain, feed), tolerance, tolerance)
    values = (*model.graph.value_info, *model.graph.output)
    shapes = {x.name: [size.dim_value for size in x.type.tensor_type.shape.dim] for x in values}
    return [(node.op_type, shapes[node.output[0]]) for node in model.graph.node]


def test_no_choice_has_one_element_or_equal_sides():
    def emit(g, x):
        return g.build.where(g.build.greater(x, 0), x, g.build.mul(x, 2))

    assert ("Where", [2]) in fitted(emit, np.array(-1, "f4"))
    same = fitted(lambda g, c, x: g.op("Where", c, x, x), np.ones((2, 3), bool), np.ones(3, "f4"))
    assert same == [("Expand", [2, 3])]


def test_constants_and_sums_get_four_axes(rng):
    x, weights = (
        rng.integers(0, 9, shape).astype("f4") for shape in ((2, 3, 4, 5, 2), (3, 1, 5, 2))
    )

    def emit(g, x):
        return g.build.reduce("ReduceSum", g.build.mul(x, g.constant(weights)), [3], False)

    assert {len(shape) for op, shape in fitted(emit, x) if op != "Reshape"} == {4}


def test_an_integer_divisor_is_never_zero():
    def emit(g, x, y):
        return g.op("Mod", x, y)

    x, y = np.int64([7, -7]), np.int64([3, 2])
    fitted(emit, x, y)
    assert not run(emitted(emit, [x, y], "rknn"), [x, y * 0]).any()


def test_equal_slices_are_one_node(rng):
    def emit(g, x):
        return g.build.add(g.build.slice(x, 1, -2, 99), g.build.slice(x, 1, 1, 3))

    assert [op for op, _ in fitted(emit, rng.random((2, 3), "f4"))] == ["Slice", "Add"]


def test_no_sum_has_a_term_twice(rng):
    def emit(g, x, y):
        return g.build.add(g.build.add(x, y), y)

    nodes = fitted(emit, rng.random(3, "f4"), rng.random(3, "f4"), tolerance=1e-6)
    assert [op for op, _ in nodes] == ["Mul", "Add"]


@pytest.mark.parametrize("fill", [-np.inf, np.inf])
@pytest.mark.parametrize("order", [1, -1])
def test_an_infinity_is_computed_and_not_chosen(fill, order):
    def emit(g, keep, x):
        return g.op("Where", keep, *[x, g.constant(np.array(fill, "f4"))][::order])

    assert ("Log", [2]) in fitted(emit, np.array([True, False]), np.ones(2, "f4"))


def test_float64_geometry_is_refused():
    with pytest.raises(Unsupported, match="float64 geometry"):
        emitted(lambda g, x: g.op("Relu", x), [np.ones(2)], "rknn")
