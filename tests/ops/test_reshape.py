import paddle
import pytest

from onnxbase import normal


@pytest.mark.parametrize("legacy", [False, True])
def test_sizes_from_the_input_and_from_paddles_shorthands(op_case, rng, legacy):
    def graph(x):
        return x.reshape([0, -1]), x.reshape([paddle.shape(x)[0], 2, -1])

    feeds = [normal(rng, 2, 4, 3)], [normal(rng, 5, 4, 3)]
    case = op_case(graph, feeds[0], dynamic=[0], legacy=legacy)

    for exported in case.at_opsets():
        exported.assert_matches_paddle(*feeds)
        assert exported.onnx_ops["Reshape"] >= 2
        assert exported.converted_by("reshape") == ("table", 7)


@pytest.mark.parametrize("opset", [7, 11, 21])
def test_shape_arithmetic_folds_away_once_the_input_shape_is_fixed(op_case, rng, opset):
    def graph(x):
        n, h, w = (paddle.shape(x)[axis] for axis in range(3))
        rows, columns = paddle.meshgrid(paddle.arange(h), paddle.arange(w))
        places = paddle.stack([rows, columns]).cast("float32").flatten(1).unsqueeze(0)
        halves = x.reshape([n, 1, h * w]).tile([1, 2, 1]).split([w, -1], -1)
        return paddle.concat([places.expand([n, -1, -1]), paddle.ones([n, 2, w]), *halves], -1)

    feeds = [normal(rng, 2, 3, 4)], [normal(rng, 1, 5, 2)]
    case = op_case(graph, feeds[0], dynamic="all")

    case.export(opset).assert_matches_paddle(*feeds)
    fixed = case.export(opset, input_shapes={"x0": [2, 3, 4]})
    fixed.assert_matches_paddle(feeds[0])
    assert fixed.onnx_ops == {"Reshape": 1, "Tile": 1, "Split": 1, "Concat": 1}
