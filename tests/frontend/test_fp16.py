"""onnxruntime's CPU kernels compute most half ops in float32, so these tests also run ONNX's
reference implementation, which rounds every result to half as a GPU does."""

import numpy as np
import onnx_ir as ir
import paddle
import paddle.nn.functional as F
import pytest
from onnx.reference import ReferenceEvaluator

import p2o_ext
from onnxbase import DATA, normal, open_session, uniform
from p2o_ext.builder.assemble import assemble
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.value import Value
from p2o_ext.onnx_passes.clamp_inf import clamp_infinities
from p2o_ext.onnx_passes.context import PassContext
from p2o_ext.onnx_passes.fp16 import convert_to_fp16
from p2o_ext.options import Options
from p2o_ext.targets import resolve_target

HALF, FLOAT = ir.DataType.FLOAT16, ir.DataType.FLOAT


def dtypes(exported, op_type, position=0):
    """Of one input of every node of that type."""
    nodes = ir.load(exported.path).graph.all_nodes()
    return {node.inputs[position].dtype for node in nodes if node.op_type == op_type}


def assert_near(got, expected, share=0.01):
    for ours, theirs in zip(got, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert np.abs(ours - theirs).max() <= share * np.abs(theirs).max()


def assert_near_paddle(exported, feed, reference=True):
    expected = exported.case.run_paddle(feed)
    assert_near(exported.run(feed), expected)
    if reference:
        names = [entry.name for entry in exported.model.graph.input]
        evaluator = ReferenceEvaluator(exported.model)
        assert_near(evaluator.run(None, dict(zip(names, feed, strict=True))), expected)


@pytest.mark.parametrize("fold_constants", [True, False])
def test_weights_take_half_the_space(op_case, rng, fold_constants):
    def graph(ids, table, first, second):
        return F.relu(F.embedding(ids, table) @ first) @ second.T

    weights = {
        "table": normal(rng, 200, 256),
        "first": normal(rng, 256, 300),
        "second": normal(rng, 250, 300),
    }
    feed = [rng.integers(0, 200, (2, 5))]
    case = op_case(graph, feed, weights=weights)
    half = case.export(13, fp16=True, fold_constants=fold_constants)
    assert half.path.stat().st_size < 0.51 * case.export(13).path.stat().st_size
    assert dtypes(half, "Relu") == {HALF}
    assert half.onnx_ops["Cast"] == 1
    assert_near_paddle(half, feed)


@pytest.mark.parametrize("opset", [7, 11, 16, 19, 21])
def test_a_deformable_network_keeps_its_coordinates_in_float32(tmp_path, opset):
    folder = DATA / "paddle_3.3"
    exported = p2o_ext.export(folder, opset, save_file=tmp_path / "m.onnx", fp16=True)
    assert dtypes(exported, "Conv", 1) == {HALF}
    assert dtypes(exported, "Floor") | dtypes(exported, "GridSample", 1) | dtypes(
        exported, "DeformConv", 2
    ) == {FLOAT}
    got = open_session(exported.path).run(None, dict(np.load(folder / "inputs.npz")))
    assert_near(got, np.load(folder / "expected.npz").values())


@pytest.mark.parametrize("opset", [11, 16])
def test_sampling_far_from_the_origin_keeps_its_fractions(op_case, rng, opset):
    """Half cannot tell neighbouring pixels apart in an image this wide."""

    def graph(image, hints, offsets, mix):
        base = paddle.assign(np.linspace(0.8, 0.9, 16, dtype="float32").reshape(1, 1, 8, 2))
        grid = (hints @ offsets) * 1e-4 + base * paddle.assign(np.float32([1, 0]))
        features = grid @ offsets  # Makes the grid's arithmetic lead to a layer too.
        return F.conv2d(F.grid_sample(image, grid), mix), features

    feed = [normal(rng, 1, 2, 1, 6000), normal(rng, 1, 1, 8, 2)]
    weights = {"offsets": normal(rng, 2, 2), "mix": normal(rng, 3, 2, 1, 1)}
    exported = op_case(graph, feed, weights=weights).export(opset, fp16=True)
    assert dtypes(exported, "Conv") == {HALF}
    assert_near_paddle(exported, feed, reference=False)
    assert HALF not in dtypes(exported, "Add")


def test_box_decoding_stays_float32(op_case, rng):
    def graph(x, head):
        return paddle.tanh(x @ head) * 0.5 + paddle.assign(np.float32([4001, 4003, 4005, 4007]))

    feed = [normal(rng, 3, 8)]
    case = op_case(graph, feed, weights={"head": normal(rng, 8, 4) / 4})
    exported = case.export(fp16=True)
    assert dtypes(exported, "MatMul") == {HALF}
    assert dtypes(exported, "Tanh") == {FLOAT}
    np.testing.assert_allclose(exported.run(feed), case.run_paddle(feed), rtol=0, atol=5e-3)


@pytest.mark.parametrize(
    ("masked", "clamp_inf"), [(-np.inf, None), (-np.inf, 1e4), (-1e9, None), (-65504, None)]
)
@pytest.mark.parametrize("dynamic", [(), [1]])
def test_a_causal_mask_gives_no_nan(op_case, rng, masked, clamp_inf, dynamic):
    def attention(x, query, key, out):
        length = paddle.shape(x)[1]
        mask = paddle.triu(paddle.full([length, length], masked, "float32"), 1)
        scores = paddle.matmul(x @ query, x @ key, transpose_y=True) * 0.25 + mask
        return F.softmax(scores) @ (x @ key) @ out

    feed = [normal(rng, 2, 6, 16)]
    weights = {name: normal(rng, 16, 16) / 4 for name in ("query", "key", "out")}
    case = op_case(attention, feed, weights=weights, dynamic=dynamic)
    exported = case.export(17, fp16=True, clamp_inf=clamp_inf)
    assert dtypes(exported, "MatMul") == {HALF}
    assert dtypes(exported, "Softmax") == {FLOAT}
    assert_near_paddle(exported, feed)


@pytest.mark.parametrize(
    "between",
    [
        pytest.param(lambda h: h / (h.abs() * 0 + 1e-12) * 1e-12, id="epsilon"),
        pytest.param(lambda h: h * 1e6 * 1e-6, id="large constant"),
        pytest.param(lambda h: h * paddle.rsqrt((h * h).mean(-1, keepdim=True)), id="squares"),
        pytest.param(lambda h: F.layer_norm(h, 8), id="layer norm"),
    ],
)
def test_what_half_cannot_hold_stays_float32(op_case, rng, between):
    feed = [normal(rng, 3, 8) * 300]
    weights = {"first": normal(rng, 8, 8), "second": normal(rng, 8, 8)}
    case = op_case(lambda x, first, second: between(x @ first) @ second, feed, weights=weights)
    assert_near_paddle(case.export(13, fp16=True), feed)


@pytest.mark.parametrize("size", [1e6, 1e-7])
def test_a_layer_whose_weights_do_not_fit_stays_float32(op_case, rng, size):
    feed = [normal(rng, 3, 8)]
    case = op_case(lambda x, w: x @ w, feed, weights={"w": normal(rng, 8, 8) * np.float32(size)})
    case.export(fp16=True).assert_matches_paddle(feed)


@pytest.mark.parametrize("opset", [9, 15])
def test_batch_norm_statistics_may_exceed_half(op_case, rng, opset):
    def graph(x, first, mean, variance, scale, bias, second):
        return F.conv2d(F.batch_norm(F.conv2d(x, first), mean, variance, scale, bias), second)

    weights = {
        "first": normal(rng, 4, 2, 1, 1) * 1000,
        "mean": normal(rng, 4) * 1000,
        "variance": uniform(rng, 1e6, 2e6, 4),
        "scale": normal(rng, 4),
        "bias": normal(rng, 4),
        "second": normal(rng, 2, 4, 1, 1),
    }
    feed = [normal(rng, 1, 2, 3, 3)]
    exported = op_case(graph, feed, weights=weights).export(opset, fp16=True)
    assert exported.onnx_ops["Cast"] == 2
    assert_near_paddle(exported, feed, reference=opset >= 14)


def test_layers_in_loops_and_branches_are_half(op_case, rng):
    def graph(x, turns, outer, inner):
        shared = x @ outer

        def step(i, h):
            branches = (lambda: paddle.tanh(h @ inner + shared) @ inner, lambda: shared @ inner)
            return i + 1, paddle.static.nn.cond(i % 2 == 0, *branches)

        start = [paddle.zeros([1], "int64"), shared]
        return paddle.static.nn.while_loop(lambda i, h: i < turns, step, start)[1], shared

    x = normal(rng, 2, 8)
    weights = {name: normal(rng, 8, 8) / 4 for name in ("outer", "inner")}
    exported = op_case(graph, [x, np.int64([1])], weights=weights).export(13, fp16=True)
    assert {"Loop", "If"} <= set(exported.onnx_ops)
    assert dtypes(exported, "MatMul") == dtypes(exported, "Tanh") == {HALF}
    for turns in (0, 2, 3):
        assert_near_paddle(exported, [x, np.int64([turns])], reference=False)


@pytest.mark.parametrize("opset", [13, 14, 21])
def test_the_ops_between_layers_run_in_half(op_case, rng, opset):
    def graph(x, first, slope, second):
        h = F.conv2d(x, first)
        parts = [
            *(f(h) for f in (F.relu, F.relu6, F.leaky_relu, F.elu, F.gelu, F.silu, F.hardswish)),
            *(f(h) for f in (F.hardsigmoid, paddle.abs, paddle.neg, lambda h: F.prelu(h, slope))),
            paddle.maximum(h, h * 0.5) - F.adaptive_avg_pool2d(h, 1),
            F.interpolate(F.max_pool2d(h, 2), scale_factor=2),
            F.interpolate(F.avg_pool2d(h, 2), size=[4, 4], mode="bilinear"),
            F.pad(h[:, :, 1:], [0, 0, 1, 0], value=2.0).transpose([0, 1, 3, 2]),
        ]
        return F.conv2d(paddle.concat(parts, 1), second)

    weights = {
        "first": normal(rng, 2, 2, 1, 1),
        "slope": normal(rng, 2),
        "second": normal(rng, 2, 30, 1, 1),
    }
    feed = [normal(rng, 1, 2, 4, 4)]
    exported = op_case(graph, feed, weights=weights).export(opset, fp16=True)
    assert dtypes(exported, "Resize") == dtypes(exported, "MaxPool") == {HALF}
    assert_near_paddle(exported, feed, reference=False)


def test_large_weights_stay_on_disk(tmp_path):
    emitter = Emitter(resolve_target(None, 13, []))
    numbers = np.ones((4, 4), np.float32)
    stored = ir.LazyTensor(lambda: ir.tensor(numbers), FLOAT, ir.Shape([4, 4]))
    mask = ir.LazyTensor(lambda: ir.tensor(numbers * np.inf), FLOAT, ir.Shape([4, 4]))
    x = Value(FLOAT, (4, 4))
    product = emitter.op("MatMul", x, emitter.weight(stored, "stored"))
    y = emitter.op("Add", product, emitter.weight(mask, "mask"))
    model = assemble(emitter, {"x": x}, {"y": y}, {})

    context = PassContext(emitter.target, Options(fp16=True, clamp_inf=7), tmp_path)
    clamp_infinities(model, context)
    convert_to_fp16(model, context)

    tensors = {name: value.const_value for name, value in model.graph.initializers.items()}
    assert {type(tensor) for tensor in tensors.values()} == {ir.LazyTensor}
    assert tensors["stored"].numpy().dtype == np.float16
    assert (tensors["mask"].numpy() == 7).all()


@pytest.mark.parametrize("with_samples", [False, True])
@pytest.mark.parametrize(("gain", "brightest"), [(3e4, 1), (300, 255)])
def test_activations_that_would_overflow_stay_float32(op_case, rng, gain, brightest, with_samples):
    """The first layer's weights fit in half. A sigmoid would hide the infinity."""

    def graph(x, first, second, third):
        return F.conv2d(F.sigmoid(F.conv2d(F.relu(F.conv2d(x, first)), second)), third)

    weights = {
        "first": uniform(rng, 0.5, 1, 8, 3, 3, 3) * np.float32(gain),
        "second": normal(rng, 8, 8, 1, 1) * np.float32(0.1 / gain / brightest),
        "third": normal(rng, 2, 8, 1, 1),
    }
    feeds = [{"x0": uniform(rng, 0, brightest, 1, 3, 6, 6)} for _ in range(9)]
    case = op_case(graph, [feeds[0]["x0"]], weights=weights, dynamic="HW")

    exported = case.export(fp16=True, samples=feeds if with_samples else None)

    kept = exported.result.precision.kept_float
    assert [place.partition("[")[2] for place in kept] == ["first]", "second]"]
    assert "overflow" in next(iter(kept.values()))
    assert dtypes(exported, "Conv") == {FLOAT, HALF}
    assert_near_paddle(exported, [feeds[0]["x0"]])


def test_an_overflow_inside_a_loop_is_found(op_case, rng):
    def graph(x, turns, w):
        start = [paddle.zeros([1], "int64"), x]
        return paddle.static.nn.while_loop(
            lambda i, h: i < turns, lambda i, h: (i + 1, (h @ w @ w) * 1e-3), start
        )[1]

    feed = [normal(rng, 2, 8), np.int64([1])]
    case = op_case(graph, feed, weights={"w": normal(rng, 8, 8) * 300})

    assert_near_paddle(case.export(13, fp16=True), feed, reference=False)


def test_a_target_without_cast_refuses_it(op_case, rng):
    case = op_case(F.conv2d, [normal(rng, 1, 2, 4, 4)], weights={"weight": normal(rng, 2, 2, 1, 1)})

    with pytest.raises(p2o_ext.ExportError, match=r"Cast, which ncnn lacks.*without fp16"):
        case.export(13, fp16=True, target="ncnn")


def test_casts_that_leave_the_gpu_are_reported(op_case, rng):
    case = op_case(F.conv2d, [normal(rng, 1, 2, 4, 4)], weights={"weight": normal(rng, 2, 2, 1, 1)})

    [warning] = case.export(21, fp16=True, target="onnxruntime_cuda").result.warnings

    assert "leaves the GPU for ONNX Cast" in warning
    assert not case.export(18, fp16=True, target="onnxruntime_cuda").result.warnings
