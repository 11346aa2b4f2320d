"""Quantised networks: their results, the kernels that onnxruntime picks, and `verify`."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime as ort
import paddle
import paddle.nn.functional as F
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paddle import _C_ops

import p2o_ext
from onnxbase import Case, assert_same, normal, open_session, uniform
from ops.rows_quantized import by_saved_scale, linear, there_and_back
from p2o_ext.verification.compare import Tolerance, compare_by_mean
from read.legacy_files import File, weight_bytes
from verifying import rule, warm_workers  # noqa: F401

TRAINED = by_saved_scale("fake_quantize_dequantize_moving_average_abs_max")


def by_pairs(layer, x, scale, w, scales, axis):
    """As paddle.quantization and static quantisation with onnx_format write it."""
    return layer(there_and_back()(x, scale), linear("dequantize_linear", axis)(w, scales))


def by_training(layer, x, scale, w, scales, axis):
    """As PaddleSlim's QAT writes it."""
    w = _C_ops.fake_channel_wise_quantize_dequantize_abs_max(w, 8, 1, axis)[0]
    return layer(TRAINED(x, scale), w)


def by_bare_levels(layer, x, scale, w, scales, axis):
    """As static quantisation without onnx_format writes it."""
    product = layer(by_saved_scale("fake_quantize_range_abs_max")(x, scale), w)
    return _C_ops.fake_channel_wise_dequantize_max_abs(product, [scales, scale], [8, 8], axis, 1)


def network(folder, rng, form, width=16):
    """Its batch norm has a negative, a vanishing and a zero factor."""
    weights = {"gamma": uniform(rng, 0.5, 2, width), "variance": uniform(rng, 1, 2, width)}
    weights["gamma"][:3] = -1, 1e-9, 0
    weights |= {name: uniform(rng, 0.2, 1, width) for name in ("beta", "mean", "bias")}
    for i, shape in enumerate([(width, 3, 3, 3), (width, width, 3, 3), (width * 4, 10)]):
        w = rng.integers(-127, 128, shape).astype("float32")
        scales = uniform(rng, 0.1, 0.3, shape[i // 2]) * np.float32(16 / width if i else 1)
        if form is by_training:
            w *= scales.reshape([-1] + [1] * 3 * (i < 2)) / 127
        weights |= {f"w{i}": w, f"scales{i}": scales, f"scale{i}": np.float32([5 - i])}

    def graph(x, mean, variance, gamma, beta, bias, **rest):
        def layer(function, x, i):
            return form(function, x, rest[f"scale{i}"], rest[f"w{i}"], rest[f"scales{i}"], i // 2)

        x = layer(F.conv2d, x, 0) + bias.reshape([1, -1, 1, 1])
        x = F.max_pool2d(F.relu(F.batch_norm(x, mean, variance, gamma, beta)), 2)
        x = F.relu6(layer(F.conv2d, x, 1) + bias.reshape([-1, 1, 1]))
        return layer(F.linear, F.max_pool2d(x, 2).flatten(1), 2) + beta[:10]

    return Case(
        folder,
        graph,
        [normal(rng, 4, 3, 14, 14)],
        weights=weights,
        dynamic="N",
        legacy=form is by_pairs,
    )


@pytest.fixture(scope="module", params=[by_pairs, by_training, by_bare_levels])
def case(request, tmp_path_factory):
    return network(tmp_path_factory.mktemp("int8"), np.random.default_rng(0), request.param)


def assert_close_on_average(exported, rng):
    for feed in ([normal(rng, 8, 3, 14, 14)], [normal(rng, 3, 3, 14, 14)]):
        [ours], [theirs] = exported.run(feed), exported.case.run_paddle(feed)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert np.abs(ours - theirs).mean() < 2e-3 * np.abs(theirs).mean()


def kernels(exported):
    options = ort.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = f"{exported.path}.fused", 3
    ort.InferenceSession(str(exported.path), options, providers=["CPUExecutionProvider"])
    return Counter(x.op_type for x in onnx.load(options.optimized_model_filepath).graph.node)


def stored(exported, dtype):
    tensors = exported.model.graph.initializer
    return [onnx.numpy_helper.to_array(x) for x in tensors if x.data_type == dtype]


@pytest.mark.parametrize("opset", [7, 10, 11, 12, 13, 21])
def test_results_match_and_weights_are_int8_from_opset_10(case, rng, opset):
    exported = case.export(opset)

    assert_close_on_average(exported, rng)
    weights = [x for x in stored(exported, onnx.TensorProto.INT8) if x.size > 100]
    assert len(weights) == (3 if opset >= 10 else 0)


@pytest.mark.parametrize(
    "options", [{"fp16": True}, {"fold_constants": False}, {"fuse": False}], ids=str
)
def test_other_options_leave_it_right(case, rng, options):
    assert_close_on_average(case.export(**options), rng)


def test_onnxruntime_runs_every_layer_on_integers(case):
    found = kernels(case.export())

    assert (found["QLinearConv"], found["QGemm"]) == (2, 1)
    assert not {"Conv", "FusedConv", "Gemm", "MatMul", "BatchNormalization"} & set(found)


@pytest.mark.parametrize("target", ["tensorrt", "openvino"])
def test_other_runtimes_get_symmetric_int8_pairs_before_each_layer(case, rng, target):
    exported = case.export(17, target=target)

    assert_close_on_average(exported, rng)
    nodes = exported.model.graph.node
    makers = {node.output[0]: node for node in nodes}
    constants = {x.name: onnx.numpy_helper.to_array(x) for x in exported.model.graph.initializer}
    layers = [node for node in nodes if node.op_type in ("Conv", "MatMul")]
    assert len(layers) == 3
    assert exported.onnx_ops["Clip"] <= 2  # The relu6, and one for the model's input.
    for x, w in ((makers[name] for name in layer.input[:2]) for layer in layers):
        assert (x.op_type, w.op_type) == ("DequantizeLinear", "DequantizeLinear")
        assert makers[x.input[0]].op_type == "QuantizeLinear"
        for step, zero in ((constants[name] for name in node.input[1:]) for node in (x, w)):
            assert (zero.dtype, zero.any(), (step > 0).all()) == ("int8", False, True)


def test_without_the_pairs_it_is_paddles_own_arithmetic(op_case):
    x = np.float32([-300, -127.6, -2.5, -0.49999997, 0.5, 1.5, 2.5, 300])
    case = op_case(TRAINED, [x], weights={"scale": np.float32([127])})

    case.assert_matches_paddle([x], opsets=[7, 19], without=["QuantizeLinear"])


def test_large_weights_make_a_file_a_quarter_of_the_size(tmp_path, rng):
    case = network(tmp_path, rng, by_training, width=96)

    exported = case.export()

    assert_close_on_average(exported, rng)
    assert exported.path.stat().st_size < 0.3 * (tmp_path / "model.pdiparams").stat().st_size


def test_a_shared_weight_a_lowest_level_and_a_result_that_is_also_read(op_case, rng):
    def graph(x, w, scales, scale):
        sign = paddle.to_tensor([-2.0, 3.0]).reshape([2, 1, 1])
        first, second = (by_pairs(F.conv2d, y, scale, w, scales, 0) for y in (x, -x))
        rectified = F.relu(second + 1)
        return first * sign, rectified, there_and_back()(rectified, scale)

    w = np.float32([-128, 5, 127, -128]).reshape(2, 2, 1, 1)
    weights = {"w": w, "scales": np.float32([1, 2]), "scale": np.float32([3])}
    feed = [normal(rng, 1, 2, 3, 3)]

    op_case(graph, feed, weights=weights, legacy=True).assert_matches_paddle(
        feed, opsets=[10, 12, 19]
    )


@pytest.mark.parametrize("form", [by_pairs, by_training, by_bare_levels])
def test_a_linear_layer_on_sequences_runs_on_integers(op_case, rng, form):
    def graph(x, w, scales, scale):
        if form is by_bare_levels:
            product = F.linear(by_saved_scale("fake_quantize_range_abs_max")(x, scale), w)
            return _C_ops.fake_channel_wise_dequantize_max_abs(
                product, [scales, scale], [8, 8], 1, 2
            )
        return form(F.linear, x, scale, w, scales, 1) + scales

    w = rng.integers(-127, 128, (8, 6)).astype("float32")
    weights = {"w": w, "scales": uniform(rng, 1, 2, 6), "scale": np.float32([5])}
    feed = [normal(rng, 2, 3, 8)]
    case = op_case(graph, feed, weights=weights, dynamic="NC", legacy=form is by_pairs)

    exported = case.export()

    exported.assert_matches_paddle(feed, [normal(rng, 1, 5, 8)])
    assert kernels(exported)["MatMulIntegerToFloat"] == 1


def test_a_pair_may_be_a_branchs_result(op_case, rng):
    def graph(x, scale):
        return paddle.static.nn.cond(x.sum() > 0, lambda: TRAINED(x, scale), lambda: -x)

    x = uniform(rng, 0, 4, 5)
    case = op_case(graph, [x], weights={"scale": np.float32([3])})

    case.assert_matches_paddle([x], [-x], opsets=[11, 19])


def test_verify_passes_rounding_and_catches_a_fault(tmp_path, rng):
    case = network(tmp_path, rng, by_training)
    feed = {"x0": normal(rng, 16, 3, 14, 14) * 3}

    result = p2o_ext.verify(case.folder, case.export().path, feed)
    with rule("relu6", lambda g, x: g.op("Abs", x)):
        wrong = p2o_ext.verify(case.folder, case.export().path, feed)

    assert result.ok
    assert wrong.verdict == "differs"
    assert "mean error" in wrong.outputs[0].detail


@given(st.integers(0, 999), st.integers(0, 5))
def test_the_mean_forgives_a_flipped_level_but_not_a_small_column(seed, column):
    rng, tolerance = np.random.default_rng(seed), Tolerance(1e-3, 1e-6)
    expected = uniform(rng, 100, 600, 50, 6)
    expected[:, column] /= 600
    flipped, halved = expected.copy(), expected.copy()
    flipped[rng.integers(50)] *= 1.5
    halved[:, column] /= 2

    assert compare_by_mean("", expected, expected * np.float32(1.01), tolerance).ok
    assert compare_by_mean("", expected.ravel(), flipped.ravel(), tolerance).ok
    assert not compare_by_mean("", expected, halved, tolerance).ok


def test_levels_and_scales_that_are_stored_otherwise_than_declared(tmp_path, rng):
    """As static quantisation with onnx_format leaves them."""
    levels, scales = rng.integers(-127, 128, (4, 3)).astype("int8"), uniform(rng, 1, 2, 1, 3)
    file = File()
    file.top.declare("w", [4, 3], persistable=True)
    file.top.declare("scale zero", [3], persistable=True)
    file.top.declare("x", [2, 4])
    file.top.declare("floats", [4, 3])
    file.top.declare("y", [2, 3])
    operands = {"X": "w", "Scale": "scale", "ZeroPoint": "zero"}
    file.top.op("dequantize_linear", operands, {"Y": "floats"}, quant_axis=1, bit_length=8)
    file.top.op("matmul_v2", {"X": "x", "Y": "floats"}, {"Out": "y"})
    file.save(tmp_path, "x", "y")
    tensors = (scales, levels, np.zeros(3, "float32"))
    (tmp_path / "model.pdiparams").write_bytes(b"".join(map(weight_bytes, tensors)))
    x = normal(rng, 2, 4)

    results = open_session(p2o_ext.export(tmp_path, 13).path).run(None, {"x": x})

    assert_same(results, [x @ (levels * scales / 127)], tolerance=3e-2)
