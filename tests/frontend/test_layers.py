import paddle
import pytest
from paddle import nn
from paddle.static import InputSpec

import p2o_ext
from onnxbase import assert_same, normal, open_session


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear, self.norm, self.dropout = nn.Linear(3, 3), nn.BatchNorm1D(3), nn.Dropout(0.5)

    def forward(self, x, extras):
        y = self.dropout(self.norm(self.linear(x)))
        return [y + extra for extra in extras], y


SPEC = [InputSpec([None, 3], name="x"), [InputSpec([None, 3], name=name) for name in "ba"]]


def test_a_layer_with_lists_is_exported_in_evaluation_mode_and_left_as_it_was(tmp_path, rng):
    net = Net()
    net.linear.eval()

    result = p2o_ext.export(net, 11, input_spec=SPEC, save_file=tmp_path / "net.onnx")

    assert (net.training, net.dropout.training, net.linear.training) == (True, True, False)
    assert paddle.in_dynamic_mode()
    assert [entry.name for entry in result.inputs] == ["x", "b", "a"]
    assert list(tmp_path.iterdir()) == [result.path]
    net.eval()
    for batch in (1, 4):
        feed = {name: normal(rng, batch, 3) for name in "xba"}
        x, *extras = map(paddle.to_tensor, feed.values())
        expected = [y.numpy() for y in paddle.utils.flatten(net(x, extras))]
        assert_same(open_session(result.path).run(None, feed), expected)


def test_static_mode_survives(tmp_path):
    net = Net()
    paddle.enable_static()
    try:
        p2o_ext.export(net, input_spec=SPEC, save_file=tmp_path / "net.onnx")
        assert not paddle.in_dynamic_mode()
    finally:
        paddle.disable_static()


def test_a_layer_needs_a_file_and_a_spec_that_fits(tmp_path):
    with pytest.raises(p2o_ext.ExportError, match="pass save_file"):
        p2o_ext.export(Net(), input_spec=SPEC)
    for spec in (None, SPEC[:1]):
        with pytest.raises(p2o_ext.ExportError, match=r"(?s)the layer Net.*input_spec"):
            p2o_ext.export(Net(), input_spec=spec, save_file=tmp_path / "net.onnx")
