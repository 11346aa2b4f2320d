"""The runtime draws other numbers than Paddle, so these check shapes, dtypes and distributions.

Each bound is more than six standard errors wide.
"""

import numpy as np
import paddle
import pytest

import p2o_ext

OPSETS = (7, 11, 13, 18, 21)
COUNT = 40_000
WEIGHTS = np.array([[1, 0, 3, 4], [2, 2, 0, 4]], "float32")


def draws(case, *feeds, opsets=OPSETS):
    """The results of each export for each feed, which have the shapes and dtypes of Paddle's."""
    for exported in case.at_opsets(opsets):
        for feed in feeds:
            got, expected = exported.run(feed), case.run_paddle(feed)
            assert [(x.shape, x.dtype) for x in got] == [(x.shape, x.dtype) for x in expected]
            yield got


def sized_draws(op_case, draw):
    """`draw` at a size that is fixed, at one that is fed, and as a 0-D tensor."""

    def graph(x):
        return draw([2, COUNT // 2]), draw([paddle.shape(x)[0], COUNT]), draw([])

    feeds = [np.zeros(1, "float32")], [np.zeros(2, "float32")]
    for fixed, fed, _ in draws(op_case(graph, feeds[0], dynamic="all"), *feeds):
        yield from (fixed, fed)


def shares(indices, classes):
    return np.bincount(indices.ravel(), minlength=classes) / indices.size


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_gaussian(op_case, dtype):
    def draw(shape):
        return paddle.tensor.random.gaussian(shape, mean=-3, std=2, dtype=dtype)

    for numbers in sized_draws(op_case, draw):
        assert numbers.mean() == pytest.approx(-3, abs=0.07)
        assert numbers.std() == pytest.approx(2, abs=0.05)
        assert np.mean(abs(numbers + 3) < 2) == pytest.approx(0.6827, abs=0.015)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_uniform(op_case, dtype):
    for numbers in sized_draws(op_case, lambda shape: paddle.uniform(shape, dtype, -5, -1)):
        assert -5 <= numbers.min() < numbers.max() <= -1
        assert np.histogram(numbers, 4, (-5, -1))[0] / numbers.size == pytest.approx(
            0.25, abs=0.015
        )


def test_uniform_between_fed_bounds(op_case):
    feed = [np.array([10], "float32"), np.array([12], "float32")]
    case = op_case(lambda low, high: paddle.uniform([COUNT], "float32", low, high), feed)

    for [numbers] in draws(case, feed):
        assert (numbers.min(), numbers.max()) == pytest.approx((10, 12), abs=0.01)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_randint(op_case, dtype):
    for numbers in sized_draws(op_case, lambda shape: paddle.randint(-2, 3, shape, dtype)):
        assert shares(numbers + 2, 5) == pytest.approx([0.2] * 5, abs=0.015)


def test_bernoulli(op_case):
    feed = [np.tile(np.array([0, 0.3, 1], "float32"), (COUNT, 1))]

    for [flips] in draws(op_case(paddle.bernoulli, feed, dynamic=[0]), feed):
        assert flips.mean(0) == pytest.approx([0, 0.3, 1], abs=0.015)


def test_equal_ops_draw_independently_and_anew_on_each_run(op_case):
    exported = op_case(lambda: [paddle.randn([COUNT]), paddle.randn([COUNT])], []).export()

    correlations = np.corrcoef([*exported.run([]), *exported.run([])])

    assert correlations == pytest.approx(np.eye(4), abs=0.04)


def test_a_seed_fixes_the_numbers_of_a_fresh_session(op_case):
    case = op_case(lambda: [paddle.uniform([9], seed=seed) for seed in (5, 5, 6)], [])

    first, same, other = case.export().run([])

    assert np.array_equal(first, same)
    assert not np.array_equal(first, other)


def test_multinomial_with_replacement(op_case):
    def graph(x):
        return paddle.multinomial(x, COUNT, True), paddle.multinomial(x[0], COUNT, True)

    for rows, alone in draws(op_case(graph, [WEIGHTS], dynamic=[0]), [WEIGHTS]):
        for indices, weights in zip([*rows, alone], [*WEIGHTS, WEIGHTS[0]], strict=True):
            assert shares(indices, 4) == pytest.approx(weights / 8, abs=0.016)
            assert weights[indices].all()


def test_multinomial_without_replacement(op_case):
    feed = [np.tile(WEIGHTS[0], (COUNT, 1))]
    case = op_case(lambda x: paddle.multinomial(x, 3), feed, dynamic=[0])

    for [indices] in draws(case, feed, opsets=(10, 13, 21)):
        assert (np.sort(indices) == [0, 2, 3]).all()
        assert shares(indices[:, 0], 4) == pytest.approx(WEIGHTS[0] / 8, abs=0.016)
        after_the_likeliest = indices[indices[:, 0] == 3, 1]
        assert shares(after_the_likeliest, 4) == pytest.approx([0.25, 0, 0.75, 0], abs=0.02)
    with pytest.raises(p2o_ext.ExportError, match="opset 10"):
        case.export(9)


def test_randperm(op_case):
    case = op_case(lambda x: paddle.randperm(500, "int32") + x, [np.int32(0)[None]])

    for [order] in draws(case, [np.int32([0])]):
        assert sorted(order) == list(range(500))
        assert np.mean(np.diff(order) > 0) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("hard", [False, True])
def test_gumbel_softmax(op_case, hard):
    logits = np.tile(np.log(np.float32([[1], [3], [4]])), COUNT)
    case = op_case(lambda x: paddle.nn.functional.gumbel_softmax(x, 0.01, hard, 0), [logits])

    for [choices] in draws(case, [logits]):
        np.testing.assert_allclose(choices.sum(0), 1, 1e-5)
        np.testing.assert_allclose(choices.mean(1), [1 / 8, 3 / 8, 4 / 8], atol=0.02)
        assert np.isin(choices, (0, 1)).all() == hard
