"""Layers and functions, given with examples of their arguments."""

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.static import InputSpec

import p2o_ext
from onnxbase import assert_same, normal, open_session
from verifying import warm_workers  # noqa: F401


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear, self.norm, self.dropout = nn.Linear(3, 3), nn.BatchNorm1D(3), nn.Dropout(0.5)
        self.gain = self.create_parameter([3])

    def forward(self, image, scale=2.0, extras=None):
        y = self.encode(image) * scale
        return y + extras["z"] - extras["a"][0] if extras else y

    def encode(self, image):
        # With a fixed batch, the trace would hold its size as a number.
        y = self.dropout(self.norm(self.linear(image))) * self.gain
        return y.reshape([image.shape[0], 3, 1]).squeeze(2)


def assert_runs_like(result, function, rng, batches=(1, 5)):
    for batch in batches:
        feed = {end.name: normal(rng, batch, 3) for end in result.inputs}
        expected = function(*map(paddle.to_tensor, feed.values())).numpy()
        assert_same(open_session(result.path).run(None, feed), [expected])


@pytest.mark.parametrize(
    "spec",
    [
        lambda x: x,
        lambda x: (paddle.to_tensor(x),),
        lambda x: {"image": x},
        lambda x: [InputSpec([2, 3])],
    ],
)
def test_input_shapes_free_an_example_s_axes_before_the_trace(file, rng, spec):
    net, options = Net(), {"input_shapes": {"image": ["batch", None]}, "save_file": file}

    result = p2o_ext.export(net, input_spec=spec(normal(rng, 2, 3)), **options)

    assert [(x.name, x.shape) for x in result.inputs] == [("image", ("batch", 3))]
    assert result.warnings == ()
    net.eval()
    assert_runs_like(result, net, rng)


@pytest.mark.parametrize("wrapped", [False, True])
def test_nested_examples_keep_their_order_and_go_by_either_name(file, rng, wrapped):
    net, x = Net(), normal(rng, 2, 3)
    shapes = {name: ["n", 3] for name in ("image", "first", "extras_a_0")}

    result = p2o_ext.export(
        net.forward if wrapped else net,
        input_spec={"image": x, "extras": {"z": x, "a": [x]}},
        input_names={"extras_z": "first"},
        input_shapes=shapes,
        save_file=file,
        verify=True,
    )

    assert [x.name for x in result.inputs] == list(shapes)
    net.eval()
    assert_runs_like(result, lambda image, z, a: net(image, 2.0, {"z": z, "a": [a]}), rng)


@pytest.mark.parametrize("kind", ["closure", "method", "to_static"])
def test_a_function_brings_its_weights_and_its_layers_are_left_as_they_were(file, rng, kind):
    net, loose = Net(), paddle.create_parameter([3], "float32")
    constant = paddle.to_tensor([1.0, 2.0, 3.0])

    def closure(image):
        return paddle.add(paddle.multiply(net(image), loose), constant)

    static = paddle.jit.to_static(closure, full_graph=True)
    function = {"closure": closure, "method": net.encode, "to_static": static}[kind]

    result = p2o_ext.export(
        function, input_spec=normal(rng, 2, 3), input_shapes={"image": ["n", 3]}, save_file=file
    )

    assert p2o_ext.verify(function, file).ok
    assert (net.training, net.dropout.training, net.norm._mean.tolist()) == (True, True, [0, 0, 0])
    net.eval()
    assert_runs_like(result, net.encode if kind == "method" else closure, rng)


def test_a_function_may_carry_its_own_spec_and_take_integers(file):
    function = paddle.jit.to_static(
        lambda ids: ids * ids, [InputSpec([None], "int64", "ids")], full_graph=True
    )

    result = p2o_ext.export(function, save_file=file)

    assert_same(open_session(result.path).run(None, {"ids": np.int64([2, 3])}), [np.int64([4, 9])])


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (None, "cannot save the function encode"),
        (np.array(["a"]), "not numbers"),
        ([np.float32([[1, 2]])], "cannot save the function encode"),
    ],
)
def test_examples_that_do_not_fit_are_refused(file, spec, message):
    with pytest.raises(p2o_ext.ExportError, match=message):
        p2o_ext.export(Net().encode, input_spec=spec, save_file=file)
