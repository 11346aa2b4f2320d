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
