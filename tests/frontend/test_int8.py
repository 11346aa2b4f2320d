"""Quantised networks: their results, the kernels that onnxruntime picks, and `verify`."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from paddle import _C_ops

import p2o_ext
from integer_kernels import assert_no_kernel_can_saturate, constants_of, kernels, without_optimizer
from onnxbase import Case, assert_same, normal, open_session, uniform
from ops.rows_quantized import by_saved_scale, linear, there_and_back
from p2o_ext.runtimes import openvino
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


def by_bare_values(layer, x, scale, w, scales, axis):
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


@pytest.fixture(scope="module", params=[by_pairs, by_training, by_bare_values])
def case(request, tmp_path_factory):
    return network(tmp_path_factory.mktemp("int8"), np.random.default_rng(0), request.param)


def assert_close_on_average(exported, rng):
    for feed in ([normal(rng, 8, 3, 14, 14)], [normal(rng, 3, 3, 14, 14)]):
        [ours], [theirs] = exported.run(feed), exported.case.run_paddle(feed)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert np.abs(ours - theirs).mean() < 2e-3 * np.abs(theirs).mean()


@pytest.mark.parametrize("opset", [7, 10, 11, 12, 13, 21])
def test_results_match_and_weights_are_int8_from_opset_10(case, rng, opset):
    exported = case.export(opset)

    assert_close_on_average(exported, rng)
    weights = [x for x in constants_of(exported.model).values() if x.size > 100 and x.itemsize == 1]
    assert len(weights) == (3 if opset >= 10 else 0)


@pytest.mark.parametrize(
    "options", [{"fp16": True}, {"fold_constants": False}, {"fuse": False}], ids=str
)
def test_other_options_leave_it_right(case, rng, options):
    assert_close_on_average(case.export(**options), rng)


def test_onnxruntime_runs_every_layer_on_integers(case):
    exported = case.export()

    found = kernels(exported.path)
    assert_no_kernel_can_saturate(exported.path)

    assert (found["QLinearConv"], found["QGemm"]) == (2, 1)
    assert not {"Conv", "FusedConv", "Gemm", "MatMul", "BatchNormalization"} & set(found)


@pytest.mark.parametrize("target", ["openvino", None])
def test_openvino_does_not_saturate(op_case, rng, target):
    """Bright inputs under filters that average. The last layer's result is not quantised."""

    def graph(x, w, scales, scale):
        hidden = F.relu(by_pairs(F.conv2d, x, scale, w, scales, 0))
        return by_pairs(F.conv2d, hidden, scale, w, scales, 0), by_pairs(
            F.conv2d, -x, scale, w, scales, 0
        )

    w = rng.integers(110, 128, (16, 16, 1, 1)).astype("float32")
    weights = {"w": w, "scales": np.full(16, 1 / 16, "float32"), "scale": np.float32([1])}
    x = uniform(rng, 0.7, 1, 2, 16, 4, 4) * np.float32([1, -1]).reshape(2, 1, 1, 1)
    case = op_case(graph, [x], weights=weights, legacy=True)

    done = case.export(17, target=target).result

    run = openvino.load(done.path, ["x0"], [end.name for end in done.outputs])
    assert_same(run({"x0": x}), case.run_paddle([x]), tolerance=2e-3)


def test_tensorrt_gets_symmetric_int8_pairs_before_each_layer(case, rng):
    exported = case.export(17, target="tensorrt")
    exported.session = without_optimizer(exported.path)

    assert_close_on_average(exported, rng)
    nodes = exported.model.graph.node
    makers = {node.output[0]: node for node in nodes}
    constants = constants_of(exported.model)
    layers = [node for node in nodes if node.op_type in ("Conv", "MatMul")]
    assert len(layers) == 3
    assert exported.onnx_ops["Clip"] <= 2  # The relu6, and one for the model's input.
    for x, w in ((makers[name] for name in layer.input[:2]) for layer in layers):
        assert (x.op_type, w.op_type) == ("DequantizeLinear", "DequantizeLinear")
        assert makers[x.input[0]].op_type == "QuantizeLinear"
        for scale, zero in ((constants[name] for name in node.input[1:]) for node in (x, w)):
            assert (zero.dtype, zero.any(), (scale > 0).all()) == ("int8", False, True)


def test_without_the_pairs_it_is_paddles_own_arithmetic(op_case):
    x = np.float32([-300, -127.6, -2.5, -0.49999997, 0.5, 1.5, 2.5, 300])
    case = op_case(TRAINED, [x], weights={"scale": np.float32([127])})

    case.assert_matches_paddle([x], opsets=[7, 19], without=["QuantizeLinear"])


def test_large_weights_make_a_file_a_quarter_of_the_size(tmp_path, rng):
    case = network(tmp_path, rng, by_training, width=96)

    exported = case.export()

    assert_close_on_average(exported, rng)
    assert exported.path.stat().st_size < 0.3 * (tmp_path / "model.pdiparams").stat().st_size


def test_a_shared_weight_a_lowest_value_and_a_result_that_is_also_read(op_case, rng):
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


@pytest.mark.parametrize("form", [by_pairs, by_training, by_bare_values])
def test_a_linear_layer_on_sequences_runs_on_integers(op_case, rng, form):
    def graph(x, w, scales, scale):
        if form is by_bare_values:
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
    assert kernels(exported.path)["MatMulIntegerToFloat"] == 1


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


def test_values_and_scales_that_are_stored_otherwise_than_declared(tmp_path, rng):
    """As static quantisation with onnx_format leaves them."""
    values, scales = rng.integers(-127, 128, (4, 3)).astype("int8"), uniform(rng, 1, 2, 1, 3)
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
    tensors = (scales, values, np.zeros(3, "float32"))
    (tmp_path / "model.pdiparams").write_bytes(b"".join(map(weight_bytes, tensors)))
    x = normal(rng, 2, 4)

    results = open_session(p2o_ext.export(tmp_path, 13).path).run(None, {"x": x})

    assert_same(results, [x @ (values * scales / 127)])


class Quantized:
    """Writes a legacy file as static quantisation does, and computes its result in NumPy."""

    def __init__(self, folder, x):
        self.folder, self.file, self.weights, self.values = folder, File(), {}, {"x": x}
        self.file.top.declare("x", list(x.shape))

    def weight(self, array):
        name = f"w{len(self.values):03}"
        self.file.top.declare(name, list(array.shape), persistable=True)
        self.weights[name] = self.values[name] = array
        return name

    def op(self, kind, inputs, result, slot="Out", **attributes):
        name = f"v{len(self.values):03}"
        self.file.top.declare(name, list(result.shape))
        self.file.top.op(kind, inputs, {slot: name}, **attributes)
        self.values[name] = np.float32(result)
        return name

    def dequantized(self, name, scales, axis=-1):
        x = self.values[name]
        against = scales.reshape(-1, *[1] * (x.ndim - 1 - axis)) if axis >= 0 else scales
        inputs = {"X": name, "Scale": self.weight(scales), "ZeroPoint": self.weight(scales * 0)}
        return self.op("dequantize_linear", inputs, x * against / 127, "Y", quant_axis=axis)

    def pair(self, name, headroom):
        x = self.values[name]
        scale = np.float32([headroom * max(np.abs(x).max(), 0.1)])
        inputs = {"X": name, "Scale": self.weight(scale), "ZeroPoint": self.weight(scale * 0)}
        rounded = np.round(x * (127 / scale)).clip(-128, 127)
        return self.dequantized(
            self.op("quantize_linear", inputs, rounded, "Y", quant_axis=-1), scale
        )

    def layer(self, name, rng, kind, axis, is_bright):
        """Bright filters hold large weights of one sign, which saturate soonest."""
        x = self.values[name]
        width = x.shape[-1 if kind.startswith("matmul") else 1]
        shape = {"conv": (width, width, 1, 1), "depthwise": (width, 1, 1, 1)}.get(
            kind, (width,) * 2
        )
        integers = np.float32(rng.integers(100 if is_bright else -128, 128, shape))
        if axis is None:
            w = self.weight(integers * uniform(rng, 1e-4, 1e-2, width, *[1] * (len(shape) - 1)))
        else:
            scales = uniform(rng, 0.02, 0.5, shape[axis] if axis >= 0 else 1)
            w = self.dequantized(self.weight(integers), scales, axis)
        floats = self.values[w]
        if kind.startswith("matmul"):
            flipped = kind == "matmul_t"
            result = x @ (floats.T if flipped else floats)
            return self.op("matmul_v2", {"X": name, "Y": w}, result, trans_y=flipped)
        matrix = floats[:, :, 0, 0] if kind == "conv" else np.diag(floats.ravel())
        result, groups = np.einsum("nchw,oc->nohw", x, matrix), 1 if kind == "conv" else width
        return self.op("conv2d", {"Input": name, "Filter": w}, result, "Output", groups=groups)

    def save(self, output):
        self.file.save(self.folder, "x", output)
        tensors = (self.weights[name] for name in sorted(self.weights))
        (self.folder / "model.pdiparams").write_bytes(b"".join(map(weight_bytes, tensors)))


BLOCKS = st.fixed_dictionaries(
    {
        "kind": st.sampled_from(["conv", "depthwise", "matmul", "matmul_t", None]),
        "axis": st.sampled_from([0, 1, -1, None]),
        "is_bright": st.booleans(),
        "bias": st.sampled_from([0, 1, 1e4]),
        "after": st.sampled_from(["", "relu", "pair relu", "transpose", "pair", "sum"]),
        "headroom": st.sampled_from([1.013, 0.713, 19.37]),
    }
)


@settings(max_examples=120, phases=[Phase.generate])
@given(
    st.lists(BLOCKS, min_size=1, max_size=3),
    st.sampled_from([10, 11, 12, 13, 19, 21]),
    st.integers(2, 4),
    st.integers(0, 99),
)
def test_the_optimiser_keeps_any_int8_graph_right(tmp_path_factory, blocks, opset, rank, seed):
    rng = np.random.default_rng(seed)
    x = uniform(rng, -0.3, 1, *[8] * rank)
    model = Quantized(tmp_path_factory.mktemp("graph"), x)
    last = model.pair("x", 1)
    for block in blocks:
        first = last
        if kind := block["kind"]:
            kind = kind if rank == 4 or kind.startswith("matmul") else "matmul"
            last = model.layer(last, rng, kind, block["axis"], block["is_bright"])
            if block["bias"]:
                bias = normal(rng, *((8,) if "matmul" in kind else (8, 1, 1))) * block["bias"]
                inputs = {"X": last, "Y": model.weight(bias)}
                last = model.op("elementwise_add", inputs, model.values[last] + bias)
        for step in block["after"].split():
            y = model.values[last]
            if step == "pair":
                last = model.pair(last, 18.59)
            elif step == "relu":
                last = model.op("relu", {"X": last}, np.maximum(y, 0))
            elif step == "sum":
                last = model.op("elementwise_add", {"X": last, "Y": first}, y + model.values[first])
            else:
                last = model.op("transpose2", {"X": last}, y.T, axis=list(range(rank))[::-1])
        last = model.pair(last, block["headroom"])
    model.save(last)

    path = p2o_ext.export(model.folder, opset).path

    [ours], expected = open_session(path).run(None, {"x": x}), model.values[last]
    assert (ours.shape, ours.dtype) == (expected.shape, expected.dtype)
    # A rounded bias tips a few values to the next quantized one.
    assert np.abs(ours - expected).mean() <= 0.01 * np.abs(expected).mean()
    assert_no_kernel_can_saturate(path)


@pytest.mark.parametrize("dtype", ["int8", "int16", "float32"])
@pytest.mark.parametrize("by_channel", [False, True])
def test_weight_only_quantisation_stays_small_and_exact(tmp_path, rng, dtype, by_channel):
    """The file declares float32. Its float twin has the same attributes, and no integers."""
    highest, file, weights = 32767 if dtype == "int16" else 127, File(), {}
    attributes = {"quantize_weight_bits": 16 if dtype == "int16" else 8}
    stored, scales = [], {}
    for name, shape, against in [
        ("filter", (48, 64, 1, 1), (48, 1, 1, 1)),
        ("fc", (192, 40), (40,)),
    ]:
        integers = rng.integers(-highest, highest + 1, shape)
        factors = uniform(rng, 0.1, 1, *(against if by_channel else [1])) / np.float32(highest)
        weights[name], scales[name] = np.float32(integers) * factors, factors.ravel().tolist()
        stored.insert(0, weights[name] if dtype == "float32" else integers.astype(dtype))
        file.top.declare(name, list(shape), persistable=True)
    for name, shape in {"x": [-1, 64, 2, 2], "h": [-1, 48, 2, 2], "y": [-1, 40]}.items():
        file.top.declare(name, shape)
    operands, first = {"Input": "x", "Filter": "filter"}, {"filter_quant_scale": scales["filter"]}
    file.top.op("conv2d", operands, {"Output": "h"}, **first, **attributes)
    file.top.op(
        "mul", {"X": "h", "Y": "fc"}, {"Out": "y"}, fc_quant_scale=scales["fc"], **attributes
    )
    file.save(tmp_path, "x", "y")
    (tmp_path / "model.pdiparams").write_bytes(b"".join(map(weight_bytes, stored)))

    for opset, target in [(7, None), (11, None), (19, None), (17, "tensorrt")]:
        path = p2o_ext.export(tmp_path, opset, target=target).path
        session = without_optimizer(path) if target else open_session(path)
        for x in (normal(rng, 1, 64, 2, 2), normal(rng, 3, 64, 2, 2)):
            hidden = np.einsum("nchw,oc->nohw", x, weights["filter"][:, :, 0, 0])
            assert_same(session.run(None, {"x": x}), [hidden.reshape(len(x), -1) @ weights["fc"]])
        if opset >= 10 and not target:
            assert path.stat().st_size < sum(array.nbytes for array in stored) + 4000
