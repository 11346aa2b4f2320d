import numpy as np
import onnx
import paddle
import paddle.nn.functional as F
import pytest

from onnxbase import all_nodes, normal


def has_infinity(model):
    tensors = list(model.graph.initializer)
    numbers = []
    for node in all_nodes(model.graph):
        tensors += [item.t for item in node.attribute if item.HasField("t")]
        numbers += [item.f for item in node.attribute]
    return any(np.isinf(x).any() for x in (*map(onnx.numpy_helper.to_array, tensors), numbers))


def in_a_branch(x):
    fill = lambda: paddle.full(paddle.shape(x), -np.inf)  # noqa: E731
    return paddle.static.nn.cond(x.abs().sum() > 0, fill, lambda: x)


@pytest.mark.parametrize(
    ("graph", "opset"),
    [
        pytest.param(lambda x: x + paddle.assign(np.float32([-np.inf, 1, np.inf])), 13, id="list"),
        pytest.param(lambda x: paddle.full(paddle.shape(x), -np.inf), 13, id="ConstantOfShape"),
        pytest.param(lambda x: F.pad(x, [0, 0, 1, 1], value=-np.inf), 9, id="attribute"),
        pytest.param(lambda x: F.pad(x.astype("float64"), [0, 0, 1, 1], value=np.inf), 13),
        pytest.param(in_a_branch, 13, id="subgraph"),
    ],
)
def test_infinities_become_the_magnitude(op_case, graph, opset):
    feed = [np.float32([[0, 1, 0], [0, 2, 0]])]
    case = op_case(graph, feed, dynamic=[0])
    assert has_infinity(case.export(opset).model)
    exported = case.export(opset, clamp_inf=500)
    assert not has_infinity(exported.model)
    np.testing.assert_array_equal(exported.run(feed), np.clip(case.run_paddle(feed), -500, 500))


def test_a_weight_is_clamped_to_what_its_dtype_holds(op_case):
    feed = [np.zeros(2, "float16")]
    weights = {"mask": np.float16([-np.inf, 2])}
    case = op_case(lambda x, mask: paddle.concat([x, mask]), feed, weights=weights)
    assert case.export(clamp_inf=1e9).run(feed)[0].tolist() == [0, 0, -65504, 2]


@pytest.mark.parametrize("opset", [9, 13])
def test_a_limit_that_limits_nothing_still_does_not(op_case, rng, opset):
    def graph(x):
        return x.clip(0, np.inf), paddle.maximum(x, paddle.full([1], -np.inf))

    feed = [normal(rng, 8) * 1e6]
    exported = op_case(graph, feed).export(opset, clamp_inf=100)
    assert not has_infinity(exported.model)
    exported.assert_matches_paddle(feed)


def test_a_test_for_infinity_gives_the_same_answer(op_case):
    def graph(x):
        infinity = paddle.full([1], np.inf)
        masked = paddle.where(x < 0, infinity, paddle.zeros_like(x))
        return x == infinity, paddle.isfinite(x), masked == infinity

    feed = [np.float32([-1, 100, 1e6, np.inf])]
    op_case(graph, feed).export(13, clamp_inf=100).assert_matches_paddle(feed)
