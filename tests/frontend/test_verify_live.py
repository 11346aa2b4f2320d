"""Every export of a Layer or function compares it with the program that Paddle makes of it."""

import random
import sys

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn
from paddle.static import InputSpec

import p2o_ext
from onnxbase import assert_same, normal, open_session
from p2o_ext.worker.client import TIMEOUT_VARIABLE

LOST = r"paddle\.jit\.save is what went wrong"


class Function(nn.Layer):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.fixture
def export(file):
    def run(function, spec=None, **options):
        spec = InputSpec([None, 3], name="x") if spec is None else spec
        return p2o_ext.export(Function(function), input_spec=[spec], save_file=file, **options)

    return run


def lost_write(x):
    y = x * 2
    y[0][0] = 5
    return y


def with_numpy_noise(x):
    return x * float(np.random.rand())


@pytest.mark.parametrize(
    "function",
    [
        lost_write,
        lambda x: x + 1,
        lambda x: lost_write(paddle.tile(x.abs() + 9, [1, 1000]).astype("int64")),
        lambda x: lost_write(x + paddle.randn([3]) * paddle.rand([3])),
        with_numpy_noise,
        lambda x: x * (2 if paddle.in_dynamic_mode() else 3),
    ],
)
def test_what_saving_changes_is_refused(export, file, function):
    with pytest.raises(p2o_ext.ExportError, match=LOST):
        export(function)
    assert not file.exists()


def test_a_weight_that_its_hook_has_not_yet_renewed_is_refused(file):
    net = nn.Sequential(nn.utils.spectral_norm(nn.Linear(3, 3)))
    with pytest.raises(p2o_ext.ExportError, match="call the Layer once after eval"):
        p2o_ext.export(net, input_spec=InputSpec([1, 3]), save_file=file)
    net.eval()
    expected = net(paddle.ones([1, 3])).numpy()
    p2o_ext.export(net, input_spec=InputSpec([1, 3], name="x"), save_file=file)
    assert_same(open_session(file).run(None, {"x": np.ones([1, 3], "float32")}), [expected])


def test_dropout_that_saving_turns_off_is_named(export):
    with pytest.raises(p2o_ext.ExportError, match=r"Pass training=self\.training to dropout"):
        export(lambda x: F.dropout(x, 0.5))


def test_a_cut_layer_is_checked_as_a_whole(export):
    assert export(lambda x: x.exp().tanh(), cut_before=["tanh"]).warnings == ()
    with pytest.raises(p2o_ext.ExportError, match=LOST):
        export(lambda x: lost_write(x).tanh(), cut_before=["tanh"])


def test_a_function_and_the_drop_in_are_checked_too(file):
    spec = [InputSpec([2, 3])]
    with pytest.raises(p2o_ext.ExportError, match=f"function lost_write was not.*{LOST}"):
        p2o_ext.export(lost_write, input_spec=spec, save_file=file)
    with pytest.raises(p2o_ext.ExportError, match=f"layer Function was not.*{LOST}"):
        p2o_ext.paddle2onnx.dygraph2onnx(Function(lost_write), file, spec)
    assert not file.exists()


def test_the_drop_in_may_keep_some_outputs_only(file):
    layer = Function(lambda x: (lost_write(x), x.exp(), x.tanh()))
    spec = [paddle.ones([2, 3])]

    p2o_ext.paddle2onnx.dygraph2onnx(layer, file, spec, output_spec=[2, 1])

    session, x = open_session(file), np.ones([2, 3], "float32")
    assert_same(session.run(None, {session.get_inputs()[0].name: x}), [np.tanh(x), np.exp(x)])
    with pytest.raises(p2o_ext.ExportError, match=LOST):
        p2o_ext.paddle2onnx.dygraph2onnx(layer, file, spec, output_spec=[0])


def test_an_example_of_zeros_hides_nothing(export):
    def doubles_a_row(x):
        y = x * 2
        y[0][0] = y[0][1] * 2
        return y

    with pytest.raises(p2o_ext.ExportError, match=LOST):
        export(doubles_a_row, np.zeros([2, 3], "float32"))


def drawn_and_dropped(x):
    paddle.rand([5])
    return x + paddle.rand([3])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * paddle.rand([3]) + paddle.randn([3]),
        drawn_and_dropped,
        lambda x: paddle.topk(x * 0, 2)[1],
        lambda x: paddle.argsort(x.round()),
        lambda x: (x * 1e3 / 3 - x * 1e3 * (1 / 3)).sum(1),
        lambda x: paddle.log(-1 - x * x),
        lambda x: [x.exp()],
        lambda x: paddle.nonzero(x > 9),
    ],
)
def test_chance_ties_and_rounding_are_not_refused(export, function):
    assert export(function).warnings == ()


def test_the_users_own_inputs_serve_where_generated_ones_cannot(export, rng):
    def function(x):
        return x.reshape([-1, 7])

    x, spec = normal(rng, 1, 7), InputSpec([None, None], name="x")
    with pytest.raises(p2o_ext.ExportError, match="Give real inputs, in `samples`"):
        export(function, spec)
    for result in (
        export(function, spec, samples={"x": x}),
        export(function, x, input_shapes={"x": ["n", "m"]}),
    ):
        assert_same(open_session(result.path).run(None, {"x": x}), [x])


def test_generated_inputs_fit_a_decoder_with_a_cache(file):
    def step(x, attention_mask, keys):
        return paddle.concat([keys.sum([2, 3]), x], 1) * attention_mask

    spec = [InputSpec([None, None]), InputSpec([None, None]), InputSpec([None, None, 2, 4])]
    assert p2o_ext.export(step, input_spec=spec, save_file=file).warnings == ()


def doubling(x):
    while x.min() < 100:
        x = x * 2
    return x


def test_a_loop_that_never_ends_on_some_inputs(export, monkeypatch):
    monkeypatch.setenv(TIMEOUT_VARIABLE, "0.2")
    result = export(doubling)
    assert open_session(result.path).run(None, {"x": np.ones([1, 3], "float32")})[0].min() == 128
    assert sys.getprofile() is None


class Restless(nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear, self.norm = nn.Linear(3, 3), nn.BatchNorm1D(3)
        self.register_buffer("last", paddle.ones([3]))
        self.calls, self.seen = 0, []

    def forward(self, x):
        self.calls += 1
        self.seen.append(random.random())
        if paddle.in_dynamic_mode():
            self.last = x[0]
        y = self.norm(self.linear(x)) * self.calls + paddle.rand([3])
        if paddle.in_dynamic_mode():
            self.linear.weight.set_value(self.linear.weight * 2)
        return y


def next_draws():
    return paddle.rand([2]).tolist(), np.random.rand(), random.random()


def seed_all():
    for seed in (paddle.seed, np.random.seed, random.seed):
        seed(7)


@pytest.mark.parametrize("how", ["layer", "function", "drop-in"])
def test_the_layer_and_the_random_state_are_left_as_they_were(file, how):
    net, spec = Restless(), [InputSpec([None, 3])]
    net.linear.eval()
    before = {name: (x, x.tolist()) for name, x in net.state_dict().items()}
    seed_all()
    draws = next_draws()
    seed_all()

    if how == "drop-in":
        p2o_ext.paddle2onnx.dygraph2onnx(net, file, spec)
    else:
        p2o_ext.export(net if how == "layer" else lambda x: net(x), input_spec=spec, save_file=file)

    assert next_draws() == draws
    assert (net.calls, net.seen, paddle.in_dynamic_mode()) == (0, [], True)
    assert [x.training for x in (net, net.linear, net.norm)] == [True, False, True]
    for name, tensor in net.state_dict().items():
        assert (tensor is before[name][0], tensor.tolist()) == (True, before[name][1])
    net(paddle.ones([2, 3])).sum().backward()
    assert net.norm.weight.grad is not None


@pytest.mark.parametrize("wrap", [np.asarray, paddle.to_tensor, InputSpec.from_numpy])
def test_a_float64_example_for_a_float32_layer(file, wrap):
    example = wrap(np.ones([2, 3]))
    message = r"^The example for 'input' is float64, and the layer Linear takes float32. Convert"
    with pytest.raises(p2o_ext.ExportError, match=message):
        p2o_ext.export(nn.Linear(3, 2), input_spec=example, save_file=file)
    result = p2o_ext.export(lambda x: F.relu(x), input_spec=example, save_file=file)
    assert result.inputs[0].dtype == "float64"


def test_without_paddle_it_says_what_to_install(file, monkeypatch):
    monkeypatch.setitem(sys.modules, "paddle", None)
    for call in (
        lambda: p2o_ext.export(abs, input_spec=np.ones(1), save_file=file),
        lambda: p2o_ext.paddle2onnx.dygraph2onnx(abs, file),
    ):
        with pytest.raises(p2o_ext.ExportError, match=r"Install paddlepaddle .* paddlepaddle-gpu"):
            call()
