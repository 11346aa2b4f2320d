import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.static import InputSpec

import p2o_ext
from onnxbase import assert_same, normal, open_session
from verifying import rule, warm_workers  # noqa: F401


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


class Function(nn.Layer):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def export(function, folder, spec=None, **options):
    spec = [spec or InputSpec([2, 3], name="x")]
    return p2o_ext.export(
        Function(function), input_spec=spec, save_file=folder / "m.onnx", **options
    )


def span(x):
    return {"start": x.exp(), "end": -x.exp()}


def nested(x):
    y = x.exp()
    return y * 2, {"z": [y * 3, y], "a": {"n": y * 4, "m": y}}


@pytest.mark.parametrize(
    ("function", "names", "expected"),
    [
        (span, None, {"start": 1, "end": -1}),
        (span, ["first", "last"], {"first": 1, "last": -1}),
        (span, {"end": "last", "fetch_name_1": "first"}, {"first": 1, "last": -1}),
        (nested, None, {"fetch_name_0": 2, "1.z.0": 3, "1.z.1": 1, "1.a.n": 4, "1.a.m": 1}),
    ],
)
def test_a_dict_gives_the_outputs_their_names_and_order(tmp_path, function, names, expected):
    result = export(function, tmp_path, output_names=names, verify=True)
    arrays = open_session(result.path).run(None, {"x": np.zeros((2, 3), "float32")})
    found = [(x.name, array[0, 0]) for x, array in zip(result.outputs, arrays, strict=True)]
    assert found == list(expected.items())


def test_input_names_follow_a_dict_s_own_order(tmp_path):
    spec = {"z": InputSpec([1], name="z"), "a": InputSpec([1], name="a")}
    result = export(lambda x: x["z"] - x["a"], tmp_path, spec, input_names=["p", "q"], verify=True)
    assert open_session(result.path).run(None, {"p": np.float32([5]), "q": np.float32([2])}) == [3]


def lost_write(x):
    y = x * 2
    y[0][0] = 5
    return y


def test_a_decorated_layer_is_run_as_python(tmp_path):
    net = paddle.jit.to_static(Function(lost_write), [InputSpec([2, 3])], full_graph=True)
    paddle.jit.save(net, str(tmp_path / "model"))
    result = p2o_ext.verify(net, p2o_ext.export(tmp_path))
    assert (result.verdict, result.reference) == ("differs", "the live Layer")
    assert result.notes[0].startswith("paddle.jit.save is what went wrong")


def test_a_wrong_rule_is_not_laid_to_saving(tmp_path):
    with rule("exp", lambda g, x: g.op("Sin", x)):
        result = p2o_ext.verify(Function(span), export(span, tmp_path))
    assert (result.first_divergence.op, result.notes) == ("exp", ())


def test_a_random_layer_is_not_blocked(tmp_path):
    [warning] = export(lambda x: x + paddle.randn([2, 3]), tmp_path, verify=True).warnings
    assert "draws random numbers" in warning
