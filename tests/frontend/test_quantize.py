"""int8=True and the guard that it shares with fp16=True."""

import json

import numpy as np
import onnx_ir as ir
import paddle
import paddle.nn.functional as F
import pytest
from hypothesis import given
from hypothesis import strategies as st

import p2o_ext
from integer_kernels import assert_no_kernel_can_saturate, constants_of, kernels, without_optimizer
from onnxbase import Case, metadata_of, normal, uniform
from p2o_ext.onnx_passes.accuracy.metric import DEFAULT_TOLERANCE, default_metric, shows_nothing
from p2o_ext.onnx_passes.accuracy.record import read_record

WIDTH = 32


def filters(rng, outputs, inputs, side):
    return normal(rng, outputs, inputs, side, side) * np.float32((2 / inputs) ** 0.5 / side)


def pictures(rng, count, side=16, channels=4):
    return [
        {"x0": normal(rng, 1, channels, side, side) + normal(rng, 1, channels, 1, 1)}
        for _ in range(count)
    ]


def mean_error(exported, feeds):
    arrays = [list(feed.values()) for feed in feeds]
    return np.mean([default_metric(exported.case.run_paddle(x), exported.run(x)) for x in arrays])


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """With a residual sum, pooling, a concatenation and a shifted hard swish between its layers."""
    rng = np.random.default_rng(0)
    shapes = [
        (WIDTH, 4, 3),
        (WIDTH, WIDTH, 3),
        (WIDTH, WIDTH, 3),
        (64, 2 * WIDTH, 3),
        (64, 1, 3),
        (64, 64, 3),
    ]
    weights = {f"w{i}": filters(rng, *shape) for i, shape in enumerate(shapes)}
    weights |= {"bias": normal(rng, WIDTH), "fc": normal(rng, 64, 40) / 8, "last": normal(rng, 40)}

    def graph(x, w0, w1, w2, w3, w4, w5, bias, fc, last):
        x = F.max_pool2d(F.relu(F.conv2d(x, w0, bias, padding=1)), 2)
        inner = F.relu6(F.conv2d(x, w1, padding=1))
        x = paddle.concat([F.relu(F.conv2d(inner, w2, bias, padding=1) + x), inner], 1)
        x = F.hardswish(F.conv2d(x, w3, padding=1)) * 1.3 - 0.4
        x = F.relu(F.conv2d(F.conv2d(x, w4, padding=1, groups=64), w5))
        return F.adaptive_avg_pool2d(x, 1).flatten(1) @ fc + last

    example = [normal(rng, 1, 4, 16, 16)]
    return Case(tmp_path_factory.mktemp("int8"), graph, example, weights=weights, dynamic="NHW")


@pytest.fixture(scope="module")
def samples():
    return pictures(np.random.default_rng(1), 18)


@pytest.mark.parametrize("opset", [13, 19, 21])
def test_every_layer_runs_on_integers_that_cannot_saturate(case, samples, rng, opset):
    exported = case.export(opset, int8=True, samples=samples)

    found = kernels(exported.path)
    assert (found["QLinearConv"], found["QuantizeLinear"]) == (6, 1)
    assert not {"Conv", "Gemm", "MatMul", "HardSwish", "HardSigmoid", "Relu"} & set(found)
    assert_no_kernel_can_saturate(exported.path)
    for side in (16, 22):
        assert mean_error(exported, pictures(rng, 6, side)) < DEFAULT_TOLERANCE
    assert exported.path.stat().st_size < 0.35 * case.export(opset).path.stat().st_size


def test_the_result_is_reported_recorded_and_repeated(case, samples):
    exported = case.export(int8=True, samples=iter(samples))

    precision, record = exported.result.precision, read_record(metadata_of(exported.path))
    assert 0 < precision.error <= precision.tolerance == DEFAULT_TOLERANCE
    assert (precision.samples, precision.kept_float) == (6, {})
    assert precision.error == pytest.approx(mean_error(exported, samples[1::3]), rel=0.01)
    assert (record.kind, record.metric, record.error) == ("int8", "default", precision.error)
    assert exported.path.read_bytes() == case.export(int8=True, samples=samples).path.read_bytes()


@pytest.mark.parametrize(("target", "dtype"), [("tensorrt", "int8"), ("openvino", "uint8")])
def test_other_runtimes_get_a_pair_before_each_layer(case, samples, rng, target, dtype):
    exported = case.export(17, int8=True, samples=samples, target=target)
    exported.session = without_optimizer(exported.path)

    assert mean_error(exported, pictures(rng, 6)) < DEFAULT_TOLERANCE
    nodes, constants = exported.model.graph.node, constants_of(exported.model)
    makers = {node.output[0]: node for node in nodes}
    layers = [node for node in nodes if node.op_type in ("Conv", "Gemm", "MatMul")]
    assert {makers[name].op_type for x in layers for name in x.input[:2]} == {"DequantizeLinear"}
    zeros = [constants[x.input[2]] for x in nodes if x.op_type == "QuantizeLinear"]
    assert {zero.dtype.name for zero in zeros} == {dtype}
    assert dtype == "uint8" or not any(zeros)


def test_mnn_gets_int8_weights_alone(case, samples, rng):
    exported = case.export(13, int8=True, samples=samples, target="mnn")

    assert not {"QuantizeLinear", "DequantizeLinear"} & set(exported.onnx_ops)
    assert any("Only the weights are int8" in warning for warning in exported.result.warnings)
    assert exported.path.stat().st_size < 0.35 * case.export(13, target="mnn").path.stat().st_size
    assert mean_error(exported, pictures(rng, 3)) < DEFAULT_TOLERANCE / 2


def chain(op_case, rng, between, scales):
    """Three convolutions. The second multiplies its channels by `scales`, and the third divides."""
    weights = {"a": filters(rng, WIDTH, 4, 3), "b": filters(rng, WIDTH, WIDTH, 3)}
    weights |= {name: filters(rng, WIDTH, WIDTH, 3) for name in "cde"}
    weights["c"] *= scales.reshape(-1, 1, 1, 1)
    weights["d"] /= scales.reshape(1, -1, 1, 1)

    def graph(x, a, b, c, d, e):
        x = between(F.conv2d(F.relu(F.conv2d(F.relu(F.conv2d(x, a)), b)), c))
        return F.conv2d(F.relu(F.conv2d(x, d)), e)

    return op_case(graph, [normal(rng, 1, 4, 16, 16)], weights=weights)


def test_a_wide_channel_is_equalised(op_case, rng):
    case = chain(op_case, rng, F.relu, np.float32([40] + [1] * (WIDTH - 1)))

    exported = case.export(int8=True, samples=pictures(rng, 12), tolerance=1)

    assert kernels(exported.path)["QLinearConv"] == 4
    assert mean_error(exported, pictures(rng, 4)) < 1.5 * DEFAULT_TOLERANCE


def test_only_the_harmful_layers_stay_in_float(op_case, rng):
    """No scaling passes an ELU, so one channel takes all of its range."""
    case = chain(op_case, rng, F.elu, np.float32([300] + [1] * (WIDTH - 1)))

    exported = case.export(int8=True, samples=pictures(rng, 12))

    kept = exported.result.precision.kept_float
    harmful = {place[-2] for place, reason in kept.items() if "too much error" in reason}
    assert "d" in harmful
    assert harmful <= {"c", "d"}
    assert kernels(exported.path)["QLinearConv"] >= 2
    assert mean_error(exported, pictures(rng, 4)) < 1.2 * DEFAULT_TOLERANCE


def test_rounding_makes_up_for_its_errors_and_their_mean(op_case, rng):
    """The inputs are correlated and far from 0. The convolution's result stays float."""
    w, mix = normal(rng, 24, 64, 1, 1), normal(rng, 4, 64)
    xs = [(normal(rng, 64, 4) @ mix + 20).T.reshape(1, 64, 8, 8) for _ in range(13)]
    case = op_case(F.conv2d, xs[:1], weights={"weight": w})

    exported = case.export(int8=True, samples=[{"x0": x} for x in xs[1:]])

    scales = np.abs(w).max(axis=1, keepdims=True) / 127
    plain = np.einsum("nchw,oc->nohw", xs[0], (np.round(w / scales) * scales - w)[:, :, 0, 0])
    ours = exported.run(xs[:1])[0] - case.run_paddle(xs[:1])[0]
    assert np.abs(ours).mean() < 0.5 * np.abs(plain - plain.mean((2, 3), keepdims=True)).mean()
    assert "Only the weights" in exported.result.warnings[0]


@pytest.mark.parametrize("opset", [13, 19])
def test_coordinates_stay_float_and_the_other_layers_do_not(op_case, rng, opset):
    def graph(x, a, b, offsets, flow, deformable, c, d):
        x = F.relu(F.conv2d(F.relu(F.conv2d(x, a, padding=1)), b, padding=1))
        y = paddle.vision.ops.deform_conv2d(x, F.conv2d(x, offsets), deformable, padding=1)
        y = F.grid_sample(y, F.conv2d(x, flow).transpose([0, 2, 3, 1]))
        return F.conv2d(F.relu(F.conv2d(y, c)), d)

    weights = {name: filters(rng, WIDTH, WIDTH, 3) for name in ("b", "deformable", "c", "d")}
    weights |= {"a": filters(rng, WIDTH, 4, 3), "offsets": filters(rng, 18, WIDTH, 1) / 9}
    weights["flow"] = filters(rng, 2, WIDTH, 1) / 30
    case = op_case(graph, [normal(rng, 1, 4, 16, 16)], weights=weights)

    exported = case.export(opset, int8=True, samples=pictures(rng, 9), tolerance=0.03)

    kept = exported.result.precision.kept_float
    exact = {x[x.index("[") + 1 : -1] for x, reason in kept.items() if "coordinates" in reason}
    assert exact == {"offsets", "flow"}
    assert kernels(exported.path)["QLinearConv"] >= 3
    for node in ir.load(exported.path).graph:
        if node.op_type == "Conv" and ("[offsets]" in node.name or "[flow]" in node.name):
            assert node.inputs[1].const_value.dtype == ir.DataType.FLOAT
            assert "QuantizeLinear" not in {x.op_type for x in node.outputs[0].consumers()}
    assert mean_error(exported, pictures(rng, 3)) < 0.04


def test_attention_an_embedding_a_shared_weight_and_a_loop(op_case, rng):
    def graph(ids, table, gain, shared, value, inner):
        x = F.layer_norm(F.embedding(ids, table), 64, gain, gain)
        scores = paddle.matmul(x @ shared, paddle.tanh(x) @ shared, transpose_y=True) / 64
        start = [paddle.zeros([1], "int64"), F.softmax(scores) @ (x @ value)]
        return paddle.static.nn.while_loop(
            lambda i, h: i < ids.max() % 2 + 1, lambda i, h: (i + 1, paddle.tanh(h @ inner)), start
        )[1]

    weights = {name: normal(rng, 64, 64) / 8 for name in ("shared", "value", "inner")}
    weights |= {"table": normal(rng, 300, 64), "gain": uniform(rng, 0.2, 2, 64) ** 2}
    feeds = [{"x0": rng.integers(0, 300, (1, 8 + i))} for i in range(15)]
    case = op_case(graph, [feeds[0]["x0"]], weights=weights, dynamic=[1])

    exported = case.export(int8=True, samples=feeds[:12], tolerance=0.02)

    large = [x for x in constants_of(exported.model).values() if x.size > 1000]
    assert [x.itemsize for x in large] == [1] * 4
    assert kernels(exported.path)["MatMulIntegerToFloat"] == 3
    assert mean_error(exported, feeds[12:]) < 0.02


@pytest.mark.parametrize("option", ["int8", "fp16"])
def test_a_users_metric_decides(case, samples, option):
    def largest_gap(expected, got):
        return np.abs(expected[0] - got[0]).max()

    options = {option: True, "samples": samples, "metric": largest_gap}
    loose = case.export(**options, tolerance=100).result.precision

    exported = case.export(**options, tolerance=loose.error * 0.6)

    assert 0 < exported.result.precision.error <= loose.error * 0.6
    assert any("too much error" in x for x in exported.result.precision.kept_float.values())
    assert json.loads(metadata_of(exported.path)["p2o_ext.precision"])["metric"] == "custom"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: {"samples": x[:7]}, "too few samples.*7 that differ"),
        (lambda x: {"samples": x[:1] * 20}, "too few samples.*1 that differ"),
        (lambda x: {"samples": [{"x0": y["x0"] * 1e-9} for y in x]}, "show nothing"),
        (lambda x: {"samples": [*x, {"x0": x[0]["x0"] * np.nan}]}, "sample 1[89] holds NaN"),
        (lambda x: {"samples": [*x, {"x0": x[0]["x0"][..., :1]}]}, "cannot run on sample 1[89]"),
        (lambda x: {"samples": x[:9], "tolerance": 1e-12}, r"No layer can be.*error is \d"),
        (lambda x: {"samples": x, "metric": lambda a, b: "good"}, "must return one number"),
        (lambda x: {"samples": x, "metric": lambda a: 0}, "`metric` raised TypeError"),
    ],
)
@pytest.mark.parametrize("option", ["int8", "fp16"])
def test_what_cannot_be_measured_or_met_is_refused(case, samples, option, change, message):
    with pytest.raises(p2o_ext.ExportError, match=message):
        case.export(**{option: True}, **change(samples))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samples": None}, "int8 needs samples"),
        ({"fp16": True}, "cannot be combined"),
        ({"int8": False, "verify": True, "tolerance": 0.1}, "measure int8 or fp16 on samples"),
        ({"target": "opencv"}, "cannot run an int8"),
        ({"opset": 12}, "[Oo]pset 13"),
    ],
)
def test_options_that_would_be_ignored_are_refused(case, samples, options, message):
    with pytest.raises(p2o_ext.ExportError, match=message):
        case.export(**{"int8": True, "samples": samples, **options})


def test_the_lowest_opset_has_scales_by_channel(case, samples):
    assert case.export("lowest", int8=True, samples=samples).opset == 13


def test_a_model_without_layers_is_refused(op_case, rng):
    with pytest.raises(p2o_ext.ExportError, match="Nothing in the model can be int8"):
        op_case(F.relu, [normal(rng, 1, 4, 16, 16)]).export(int8=True, samples=pictures(rng, 9))


def detections(rng, count):
    corners = uniform(rng, 0, 500, count, 2)
    columns = [rng.integers(0, 3, (count, 1)), uniform(rng, 0.3, 1, count, 1)]
    return np.float32(np.hstack([*columns, corners, corners + uniform(rng, 30, 90, count, 2)]))


@given(st.integers(0, 999), st.integers(2, 12), st.sampled_from(["table", "lists", "padded"]))
def test_the_measure_takes_boxes_in_any_order(seed, count, form):
    def outputs(rows):
        if form == "lists":
            return [rows[:, 2:], rows[:, 1], rows[:, 0].astype("int64")]
        padding = np.tile(
            np.float32([-1, 0, 0, 0, 0, 0]), (20 - len(rows) if form == "padded" else 0, 1)
        )
        return [np.vstack([rows, padding]), np.int32([len(rows)])]

    rng = np.random.default_rng(seed)
    rows = detections(rng, count)
    faint = detections(rng, 1) * np.float32([1, 0.02, 1, 1, 1, 1])
    jittered = rows + np.float32([0, -0.003, 0.3, -0.3, 0.3, 0.3])

    def error(other):
        return default_metric(outputs(rows), outputs(other))

    assert error(rng.permutation(rows)) == 0
    assert error(rng.permutation(np.vstack([jittered, faint]))) < DEFAULT_TOLERANCE
    assert error(np.delete(rows, rows[:, 1].argmax(), 0)) > 5 * DEFAULT_TOLERANCE
    assert error(rows + np.float32([1, 0, 0, 0, 0, 0])) > 0.8
    assert error(rows + np.float32([0, 0, 25, 0, 25, 0])) > 0.1
    assert error(rows[:0]) >= 0.3
    assert shows_nothing(outputs(rows[:0]))
    assert not shows_nothing(outputs(rows))


def test_the_measure_forgives_a_swap_at_the_end_of_a_long_list(rng):
    rows = detections(rng, 31)
    rows[-2:, 1] = 0.3

    assert default_metric([rows[:-1]], [np.delete(rows, -2, 0)]) < 1e-6
    assert default_metric([rows], [np.delete(rows, rows[:, 1].argmax(), 0)]) > DEFAULT_TOLERANCE


def test_the_measure_sees_a_small_object_and_knows_a_blank(rng):
    blank = uniform(rng, 0, 1e-4, 1, 1, 200, 200)
    found, shifted = blank.copy(), blank.copy()
    found[..., 10:20, 10:20] = shifted[..., 11:21, 10:20] = 1
    silent, spoken = np.full((2, 1, 20, 50), 1e-4, "float32")
    silent[..., 0] = spoken[0, range(20), range(20)] = 1 - 49e-4

    assert default_metric([found], [shifted]) == pytest.approx(20 / 110, rel=0.01)
    assert default_metric([found], [found * np.float32(np.nan)]) == np.inf
    assert [shows_nothing([x]) for x in (blank, found, silent, spoken)] == [True, False] * 2
