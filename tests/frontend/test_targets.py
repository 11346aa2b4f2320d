import numpy as np
import onnxruntime
import paddle
import paddle.nn.functional as F
import pytest

import p2o_ext
from onnxbase import (
    DATA,
    assert_matches_saved_results,
    assert_same,
    normal,
    onnx_ops,
    open_session,
    uniform,
)
from p2o_ext.builder.forms import HAS_FORM
from p2o_ext.targets import resolve_target
from p2o_ext.targets.forms import FORMS
from p2o_ext.targets.profile import check_releases, find_profile, runtimes


@pytest.mark.parametrize(
    ("target", "native"),
    [
        ("onnxruntime", True),
        ("onnxruntime-1.25.0", True),
        ("onnxruntime-1.24.4", False),
        ("onnxruntime-1.16.3", False),
        ("OpenVINO", True),
        ("mnn", False),
        ("tensorrt", True),
        ("tensorrt-10.0.1.6", False),
        ("rknn", False),
        ("opencv-4.11", False),
        ("opencv", False),
    ],
)
def test_the_ladder_steps_past_what_the_target_lacks(tmp_path, target, native):
    folder = DATA / "paddle_3.3"
    shapes = {"image": [1, 3, 6, 8]} if target in ("rknn", "opencv-4.11") else None
    file = tmp_path / "m.onnx"
    path = p2o_ext.export(folder, 19, save_file=file, target=target, input_shapes=shapes).path
    ops = onnx_ops(path)
    assert ("DeformConv" in ops) == native
    assert not set(ops) & find_profile(target).lacks
    if shapes:
        got = open_session(path).run(None, dict(np.load(folder / "inputs.npz")))
        assert_same(got, list(np.load(folder / "expected.npz").values()))
    else:
        assert_matches_saved_results(path, folder)


def test_versions_compare_as_numbers_and_inherit():
    assert find_profile("onnxruntime-1.9").opsets[-1] == 15
    assert find_profile("onnxruntime-1.16.3").opsets[-1] == 19
    assert find_profile("onnxruntime-1.100").opsets[-1] > 21
    assert "GridSample" in find_profile("tensorrt-8.4").lacks
    assert "GridSample" not in find_profile("tensorrt-8.6").lacks
    assert "Unique" in find_profile("tensorrt").lacks


def test_every_profile_loads_and_every_form_is_recognised():
    assert all(find_profile(runtime).opsets for runtime in runtimes())
    assert HAS_FORM.keys() == FORMS.keys()


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"since": "0.9"}, "rising order"),
        ({"lack": "Abs"}, "key: 'lack'"),
        ({"lacks": "Abs Gridsample"}, "op: 'Gridsample'"),
        ({"no_kernel": {"int32": "Padd<12"}}, "op: 'Padd'"),
        ({"no_kernel": {"int33": "Pad"}}, "dtype: 'int33'"),
        ({"quirks": "far_grid:Grid"}, "op: 'Grid'"),
        ({"quirks": "far_grids"}, "quirk: 'far_grids'"),
        ({"never": {"Conv": "dilation"}}, "form: 'dilation'"),
        ({"tuning": "tpu"}, "tuning: 'tpu'"),
        ({"gains": "Neg"}, "take off: 'Neg'"),
    ],
)
def test_the_loader_refuses_a_mistake_in_a_profile(entries, message):
    with pytest.raises(ValueError, match=message):
        check_releases("acme", [{"since": "1", "lacks": "Abs"}, {"since": "2", **entries}])


def test_the_installed_onnxruntime_has_what_its_profile_says():
    kernels = {k.op_name for k in onnxruntime.capi._pybind_state.get_all_opkernel_def()}
    lacks = find_profile(f"onnxruntime-{onnxruntime.__version__}").lacks
    for op in ("DeformConv", "GridSample"):
        assert (op in kernels) == (op not in lacks)


def test_a_slow_op_is_avoided_where_there_is_a_choice(op_case, rng):
    feed = [normal(rng, 1, 8, 6, 6), normal(rng, 1, 18, 4, 4)]
    weights = {"weight": normal(rng, 4, 8, 3, 3)}
    case = op_case(paddle.vision.ops.deform_conv2d, feed, weights=weights)
    assert "GridSample" in case.export(16, target="onnxruntime-1.25").onnx_ops
    old = case.export(16, target="onnxruntime-1.24")
    assert "GridSample" not in old.onnx_ops
    old.assert_matches_paddle(feed)


@pytest.mark.parametrize("rank", [4, 5])
def test_a_form_that_the_target_lacks_is_decomposed(op_case, rng, rank):
    feed = [normal(rng, *[2] * rank), uniform(rng, -1, 1, *[2] * (rank - 1), rank - 2)]
    exported = op_case(F.grid_sample, feed).export(20, target="tensorrt")
    assert ("GridSample" in exported.onnx_ops) == (rank == 4)
    exported.assert_matches_paddle(feed)


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (paddle.sinh, {"target": "rknn"}, "sinh.*ONNX Sinh, which rknn lacks"),
        (paddle.sinh, {"without": ["Sinh"]}, "sinh.*ONNX Sinh, which `without` rules out"),
        (
            lambda x: paddle.static.nn.cond(x.sum() > 0, lambda: x.sinh(), lambda: x),
            {"target": "mnn", "without": ["Sinh"]},
            "sinh.*ONNX Sinh, which `without` rules out",
        ),
        (
            lambda x: paddle.topk(x, (x > 0).sum().astype("int32")),
            {"target": "tensorrt-8.6"},
            "topk.*TopK with input 1 computed at run time, which tensorrt-8.6 lacks",
        ),
    ],
)
def test_an_op_that_remains_is_named_with_its_paddle_op(op_case, rng, graph, options, message):
    with pytest.raises(p2o_ext.ExportError, match=f"(?s){message}"):
        op_case(graph, [normal(rng, 4)]).export(13, **options)


def test_an_attribute_that_the_target_lacks_is_named(op_case, rng):
    def cubic(g, x):
        scales = g.constant([1, 1, 1, 1], "float32")
        return g.op("Resize", x, None, scales, mode="cubic")

    case = op_case(paddle.sinh, [normal(rng, 1, 1, 4, 4)])
    rule = p2o_ext.register_mapper("sinh", replace=True)(cubic)
    try:
        with pytest.raises(p2o_ext.ExportError, match="Resize with mode='cubic', which rknn lacks"):
            case.export(13, target="rknn")
    finally:
        rule.remove()


@pytest.mark.parametrize(
    ("name", "opset", "without", "message"),
    [
        ("tflite", 13, [], "'tflite' is not known. Choose from mnn, .*onnxruntime"),
        ("mnn-new", 13, [], "is not known"),
        (3, 13, [], "is not known"),
        ("tensorrt-7", 13, [], "choose tensorrt-8.4 or later"),
        ("tensorrt", 7, [], "cannot load opset 7: choose an opset from 9 to 21"),
        ("onnxruntime-1.16.3", 20, [], "from 7 to 19"),
        (None, 13, ["gridsample"], "Did you mean 'GridSample'"),
    ],
)
def test_wrong_options_are_refused_with_the_choices(name, opset, without, message):
    with pytest.raises(p2o_ext.ExportError, match=message):
        resolve_target(name, opset, without)


@pytest.mark.parametrize("target", ["ncnn", "opencv-4.11", "rknn"])
def test_open_sizes_are_refused_where_they_must_be_fixed(op_case, rng, target):
    case = op_case(F.relu, [normal(rng, 2, 3)], dynamic=[0])

    with pytest.raises(p2o_ext.ExportError, match=r"(?s)input_shapes.*needs fixed sizes"):
        case.export(17, target=target)
    assert case.export(17, target=target, input_shapes={"x0": [2, 3]}).onnx_ops == {"Relu": 1}


def whole(x):
    return (x * 1000).astype("int64")


@pytest.mark.parametrize(
    "graph",
    [
        lambda x: whole(x) * whole(x),
        lambda x: whole(x) * 5003 % 7,
        lambda x: whole(x).sum(1, keepdim=True) // 3,
        lambda x: x.argmax(1, keepdim=True) + 2**24,
        lambda x: whole(x) * 5003 == whole(x + 1) * 5002,
    ],
)
def test_integers_that_may_pass_2_to_the_24_are_refused_for_opencv_4(op_case, rng, graph):
    case = op_case(graph, [normal(rng, 2, 3)])

    with pytest.raises(p2o_ext.ExportError, match=r"may pass 2\^24.*paddle.clip"):
        case.export(17, target="opencv-4.11")
    case.export(17, target="opencv")


@pytest.mark.parametrize(
    "graph",
    [
        lambda x: whole(x).clip(-4000, 4000) * whole(x).clip(0, 4000),
        lambda x: x.argmax(1, keepdim=True) * 1000 + (x > 0).astype("int64"),
        lambda x: (1 - whole(x)).astype("float32"),
        lambda x: paddle.index_select(x, whole(x[0] * 0) * 2 + 1, 1),
    ],
)
def test_bounded_integers_and_indices_convert_for_opencv_4(op_case, rng, graph):
    feed = [normal(rng, 2, 3)]

    op_case(graph, feed).assert_matches_paddle(feed, opsets=[17], target="opencv-4.11")


@pytest.mark.parametrize(
    ("target", "dtype", "words"),
    [
        ("mnn", "float32", None),
        ("mnn", "float64", "float64 is rounded to float32"),
        ("openvino", "int64", "below 2^31"),
        ("opencv-4.11", "int32", "below 2^24"),
        ("rknn", "float32", "computes in float16"),
    ],
)
def test_only_the_precision_of_the_chosen_target_is_warned_of(op_case, target, dtype, words):
    exported = op_case(paddle.abs, [np.ones((2, 3), dtype)]).export(17, target=target)

    assert [words in warning for warning in exported.result.warnings] == [True] * bool(words)
