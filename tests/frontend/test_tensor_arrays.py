import numpy as np
import paddle
import pytest
from paddle.static.nn import cond, while_loop
from paddle.tensor import array_length, array_read, array_write, create_array
from paddle.tensor.manipulation import tensor_array_to_tensor

from onnxbase import assert_same, normal

OPSETS = (11, 13, 21)


def index(number):
    return paddle.full([1], number, "int64")


def filled(n, make, array=None):
    """An array of make(0) ... make(n - 1)."""

    def step(i, array):
        return [i + 1, array_write(make(i), array_length(array), array)]

    start = [index(0), create_array("float32") if array is None else array]
    return while_loop(lambda i, array: i < n, step, start)[1]


def feeds(rng, *counts):
    return [[normal(rng, 4, 5), np.int64([count])] for count in counts]


def test_an_array_of_known_length_leaves_no_trace(op_case, rng):
    def graph(x):
        array = create_array("float32", [x, x * 2])
        array_write(x + 1, index(0), array)
        return array_read(array, index(1)), array_length(array), *tensor_array_to_tensor(array, 1)

    feed = [normal(rng, 2, 3)]
    for exported in op_case(graph, feed).at_opsets((7, *OPSETS)):
        exported.assert_matches_paddle(feed)
        assert set(exported.onnx_ops) <= {"Add", "Mul", "Concat", "Identity"}


@pytest.mark.parametrize(("axis", "stack"), [(0, False), (1, False), (0, True), (2, True)])
def test_an_array_filled_in_a_loop_becomes_a_tensor(op_case, rng, axis, stack):
    def graph(x, n):
        array = filled(n, lambda i: x * i.astype("float32"))
        return tensor_array_to_tensor(array, axis, stack)[0], array_length(array)

    given = feeds(rng, 1, 3)
    for exported in op_case(graph, given[0]).at_opsets(OPSETS):
        exported.assert_matches_paddle(*given)
        assert not any(op.startswith("Sequence") for op in exported.onnx_ops)


@pytest.mark.parametrize("axis", [0, 1])
def test_elements_may_differ_in_size_and_be_empty(op_case, rng, axis):
    def graph(x, n):
        array = filled(n, lambda i: paddle.slice(x, [axis], index(0), i))
        first, last = array_read(array, index(0)), array_read(array, n - 1)
        return tensor_array_to_tensor(array, axis)[0], first, last

    # Paddle 2 joins such elements and Paddle 3.3 fails to, so NumPy gives the expected result.
    for exported in op_case(graph, feeds(rng, 1)[0], dynamic={0: "all"}).at_opsets(OPSETS):
        for x, n in feeds(rng, 1, 2, 4):
            parts = [x.take(range(i), axis) for i in range(n[0])]
            assert_same(exported.run([x, n]), [np.concatenate(parts, axis), parts[0], parts[-1]])


def test_a_loop_reads_and_overwrites_what_was_written_before(op_case, rng):
    def graph(x, n):
        array = create_array("float32", [x, x * 2])
        filled(n, lambda i: array_read(array, i) + array_read(array, i + 1), array)
        array_write(x * 7, n, array)
        return tensor_array_to_tensor(array, 0)

    given = feeds(rng, 0, 1, 4)
    op_case(graph, given[0], dynamic={0: [0]}).assert_matches_paddle(*given, opsets=OPSETS)


def test_a_branch_may_append(op_case, rng):
    def graph(x, n):
        array = create_array("float32", [x])

        def append():
            array_write(x * 2, index(1), array)
            return x + 1

        return cond(n > 0, append, lambda: x - 1), tensor_array_to_tensor(array, 0)[0]

    given = feeds(rng, 0, 1)
    op_case(graph, given[0]).assert_matches_paddle(*given, opsets=OPSETS)


def test_slices_and_pops(op_case, rng):
    def graph(x, n):
        array = filled(n, lambda i: x + i.astype("float32"))
        middle, last = tensor_array_to_tensor(array[1:3], 0)[0], array[-1]
        popped = paddle._pir_ops.array_pop(array, -2)
        return middle, last, popped, tensor_array_to_tensor(array, 0)[0]

    given = feeds(rng, 3, 5)
    op_case(graph, given[0]).assert_matches_paddle(*given, opsets=OPSETS)


@pytest.mark.parametrize(("stack", "shape"), [(False, (0, 5)), (True, (0, 4, 5))])
def test_an_array_that_stays_empty_gives_an_empty_tensor(op_case, rng, stack, shape):
    def graph(x, n):
        array = filled(n, lambda i: x * 2)
        return tensor_array_to_tensor(array, 0, stack)[0], array_length(array)

    [feed] = feeds(rng, 0)
    for exported in op_case(graph, feed).at_opsets(OPSETS):
        whole, length = exported.run(feed)
        assert (whole.shape, length.tolist()) == (shape, [0])
