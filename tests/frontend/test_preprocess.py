"""`preprocess`. The oracle is the toolkits' own code, which tools/check_pictures runs."""

import itertools
import json
import math

import cv2
import numpy as np
import onnx_ir as ir
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from tools.check_pictures import tensors
from tools.check_pictures.configurations import PUBLISHED, VARIATIONS
from tools.check_pictures.toolkit_code import missing_packages

import p2o_ext
from onnxbase import metadata_of, normal, onnx_ops, open_session
from p2o_ext.builder.assemble import assemble
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.value import Value
from p2o_ext.legalize.legalizer import Legalizer
from p2o_ext.preprocess.expr import Expr
from p2o_ext.preprocess.ratio import Ratio
from p2o_ext.runtimes import openvino
from p2o_ext.targets import resolve_target

CONFIGURATIONS = PUBLISHED | VARIATIONS
SMALL = [(97, 131), (5, 9), (30, 401), (301, 83)]
CHW = {"ToCHWImage": None}
needs_toolkits = pytest.mark.skipif(bool(missing_packages()), reason="see docs/pictures.md")


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    return tensors.save_echo(tmp_path_factory.mktemp("echo"))


@pytest.fixture
def export(echo, file):
    return lambda steps, **options: tensors.export_echo(echo, file, preprocess=steps, **options)


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, (*shape, 3), "uint8")


@needs_toolkits
@pytest.mark.parametrize(
    ("name", "opset"), [*zip(CONFIGURATIONS, itertools.cycle([19, 11])), ("PP-LCNet_x1_0", 7)]
)
def test_the_network_gets_what_the_toolkit_gives_it(export, tmp_path, name, opset):
    configuration = CONFIGURATIONS[name]
    run = export(configuration.save(tmp_path), opset=opset)
    sizes = [*SMALL, (1175, 1500)] if name.endswith("mobile_det") else SMALL

    assert tensors.grey_levels_off(configuration, [run], sizes)[0] <= configuration.allowed


def test_a_line_of_text_is_rounded_as_opencv_rounds_it(export):
    run = export([{"RecResizeImg": {"image_shape": [3, 48, 32]}}])
    for height, width in [(23, 157), (96, 200), (71, 903)]:
        [picture] = noise(1, height, width)
        got = run(picture[None])["image"][0].transpose(1, 2, 0) * 127.5 + 127.5
        assert np.mean(np.rint(got) != cv2.resize(picture, got.shape[1::-1])) < 1e-3


@needs_toolkits
def test_so_it_does_in_openvino(export, tmp_path):
    name = "PP-OCRv4_mobile_rec"
    run = export(PUBLISHED[name].save(tmp_path), target="openvino", load=openvino.load)
    assert tensors.grey_levels_off(PUBLISHED[name], [run], [*SMALL, (20, 1500)])[0] <= 1


@needs_toolkits
@pytest.mark.parametrize("name", ["PP-OCRv4_mobile_det", "SwinTransformer", "YOLOX-S"])
def test_a_known_size_folds(echo, export, file, tmp_path, name):
    configuration = PUBLISHED[name]
    run = export(configuration.save(tmp_path), input_shapes={"image": [1, 301, 83, 3]})

    assert tensors.grey_levels_off(configuration, [run], [(301, 83)])[0] <= configuration.allowed
    assert not {"Shape", "Div", "Range", "Where"} & set(onnx_ops(file))
    assert all(type(size) is int for size in open_session(file).get_outputs()[0].shape)


@pytest.fixture(scope="module")
def scale_sizes():
    emitter = Emitter(resolve_target(None, 19, ()), Legalizer())
    inputs = {name: Value(ir.DataType.INT64, (1,)) for name in ("new", "old")}
    inputs["sizes"] = Value(ir.DataType.INT64, emitter.symbols.fill([None]))
    new, old, sizes = (Expr(emitter, value) for value in inputs.values())
    ratio = Ratio.of(new, old)
    outputs = {way: ratio.times(sizes, way).value for way in ("down", "up", "nearest")}
    outputs["inverse"] = ratio.inverse().times(sizes, "down").value
    model = assemble(emitter, inputs, outputs, {})
    return open_session(ir.to_proto(model).SerializeToString()).run


@settings(max_examples=300)
@given(st.integers(1, 5000), st.integers(1, 5000), st.integers(1, 40))
@example(1, 49, 1)
@example(960, 1500, 1)
def test_sizes_are_rounded_as_in_float64(scale_sizes, new, old, factor):
    new, old = (new // factor + 1) * factor, -(-old // factor) * factor
    # Only a product that is a whole or a half number can be tipped.
    steps = np.arange(1, 40)
    sizes = np.concatenate([steps, *(steps * x // math.gcd(new, old) // 2 for x in (new, old))])

    got = scale_sizes(None, {"new": [new], "old": [old], "sizes": sizes})

    product = sizes * (new / old)
    expected = np.floor(product), np.ceil(product), np.rint(product), sizes * (1 / (new / old)) // 1
    np.testing.assert_array_equal(got, expected)


def test_a_batch_gives_each_picture_s_tensor_and_sizes(export):
    resize = {"Resize": {"target_size": [20, 30], "keep_ratio": True}}
    run, batch = export([resize, {"Permute": None}]), noise(3, 40, 80)

    got = run(batch)

    resized = [cv2.resize(x, (30, 15), interpolation=cv2.INTER_CUBIC) for x in batch]
    np.testing.assert_allclose(got["image"], np.transpose(resized, (0, 3, 1, 2)), atol=1)
    assert got["im_shape"].tolist() == [[15, 30]] * 3
    assert got["scale_factor"].tolist() == [[0.375, 0.375]] * 3


def test_the_input_is_a_picture_and_can_be_renamed(echo, file):
    options = {"input_names": ["photo"], "input_shapes": {"photo": [1, "h", None, 3]}}
    [own] = p2o_ext.export(echo, save_file=file, preprocess=[CHW]).inputs
    [renamed] = p2o_ext.export(echo, save_file=file, preprocess=[CHW], **options).inputs

    assert (own.name, own.dtype, own.shape) == ("image", "uint8", ("batch", "height", "width", 3))
    assert (renamed.name, renamed.shape) == ("photo", (1, "h", "width", 3))


def test_other_inputs_stay_and_a_size_that_no_step_changes_is_the_model_s(op_case, rng):
    case = op_case(lambda shift, x: x + shift, [normal(rng, 1), normal(rng, 2, 4, 5, 3)])
    exported, batch = case.export(preprocess=[{"Normalize": None}]), noise(2, 4, 5)

    [got] = exported.session.run(None, {"image": batch, "x0": np.float32([7])})

    assert [x.shape for x in exported.result.inputs] == [(2, 4, 5, 3), (1,)]
    np.testing.assert_allclose(got, batch / 127.5 + 6, rtol=1e-6)


@pytest.mark.parametrize("step", [{"CropImage": {"size": 8}}, {"Pad": {"size": [8, 8]}}])
def test_the_file_fails_on_a_picture_at_which_the_toolkit_stops(export, step):
    with pytest.raises(Exception, match="Reshape"):
        export([step, CHW])(noise(1, 4, 12))
    with pytest.raises(p2o_ext.ExportError, match="Resize the picture in an earlier step"):
        export([step, CHW], input_shapes={"image": [1, 4, 12, 3]})


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (True, "has no inference.yml, infer_cfg.yml or deploy.yaml"),
        ("absent.yml", "absent.yml cannot be read"),
        ([], "no list of 1 to 64"),
        (CHW, "must be True, a configuration's path, or a list"),
        (["ToCHWImage"], "Write each like"),
        ([{"UniMERNetImgDecode": None}], "step 'UniMERNetImgDecode', which p2o_ext does not know"),
        ([{"ResizeImages": None}], "Did you mean ResizeImage"),
        ([{"CropImage": {"size": 2, "mode": "TL"}}], "CropImage in preprocess has the key 'mode'"),
        ([{"ResizeImage": None}], "size of ResizeImage in preprocess is missing"),
        ([{"ResizeImage": {"size": [10**9, 2]}}], "whole numbers from 1 to 16384"),
        ([{"ResizeImage": {"size": 2, "interpolation": "random"}}], "interpolation .* 'random'"),
        ([{"NormalizeImage": {"scale": "exit()"}}], "scale of NormalizeImage .* Give a number"),
        ([{"NormalizeImage": {"std": [1, 0, 1]}}], "other than 0"),
        ([{"NormalizeImage": {"mean": [1, 2]}}], "one number, or three"),
        ([{"NormalizeImage": {"channel_num": 4}}], "channel_num"),
        ([{"NormalizeImage": None}], "Add the step ToCHWImage"),
    ],
)
def test_steps_that_cannot_be_followed_are_refused(export, steps, message):
    with pytest.raises(p2o_ext.ExportError, match=message):
        export(steps)


def test_a_model_or_a_shape_that_is_no_picture_s_is_refused(export, op_case, rng):
    with pytest.raises(p2o_ext.ExportError, match=r"\[batch, height, width, 3\]"):
        export([CHW], input_shapes={"image": [1, 3, 64, 64]})
    for shape, message in {(2, 3): "no one input for a picture", (1, 1, 4, 4): "three"}.items():
        with pytest.raises(p2o_ext.ExportError, match=message):
            op_case(lambda x: -x, [normal(rng, *shape)]).export(preprocess=[CHW])


def test_a_step_that_the_target_cannot_do_is_a_blocker_with_its_opset(echo, export, file):
    options = {"preprocess": [{"ResizeImage": {"size": 4}}, CHW], "without": ["MatMul"]}

    [blocker] = p2o_ext.inspect(echo, 9, **options).blockers

    assert (blocker.op, blocker.lowest_opset) == ("preprocess", 11)
    assert p2o_ext.export(echo, "lowest", save_file=file, **options).opset == 11
    with pytest.raises(p2o_ext.ExportError, match="takes no uint8 input"):
        export([CHW], target="rknn", opset=13, input_shapes={"image": [1, 4, 4, 3]})


WITH_ANCHORS = """
Global: {model_name: PP-LCNet_x1_0}
Hpi: {shapes: &side 4, more: &numbers {mean: !!python/tuple [0.5, 0.25, 0], std: [1, 2, 4]}}
PreProcess:
  transform_ops:
  - DecodeImage: {to_rgb: false}
  - ResizeImage: {resize_short: *side}
  - NormalizeImage: {<<: *numbers, scale: 1./256.}
  - ToCHWImage:
  - KeepKeys: {keep_keys: [/home/someone]}
PostProcess: {ThreshOutput: {threshold: 0.75, label_list: [no, 010, 猫]}}
"""


@pytest.mark.parametrize("built_in", [False, True])
def test_the_metadata_has_what_a_caller_needs(op_case, rng, built_in):
    case = op_case(lambda x: -x, [normal(rng, 1, 3, 4, 4)], dynamic="NHW")
    (case.folder / "inference.yml").write_text(WITH_ANCHORS, "utf-8")

    stored = metadata_of(case.export(preprocess=built_in).path)

    numbers = {"scale": 1 / 256, "mean": [0.5, 0.25, 0], "std": [1, 2, 4]}
    size_rule = {"side": "short", "least": 4, "most": 4, "interpolation": "opencv_linear"}
    assert json.loads(stored["p2o_ext.preprocess"]) == {
        "built_in": built_in,
        "channel_order": "BGR",
        "layout": "NCHW",
        **numbers,
        "steps": [{"SwapChannels": {}}, {"ResizeSide": size_rule}, {"Normalize": numbers}],
    }
    assert json.loads(stored["p2o_ext.labels"]) == ["no", "010", "猫"]
    assert json.loads(stored["p2o_ext.thresholds"]) == {"threshold": 0.75}


def test_a_configuration_stops_only_the_export_that_needs_it(op_case, rng, tmp_path):
    case = op_case(lambda x: -x, [normal(rng, 1, 3, 4, 4)])
    made = tmp_path / "made"
    texts = {
        "Preprocess: [{type: Mystery}]": "Mystery",
        f"Preprocess: !!python/object/apply:os.mkdir ['{made}']": "cannot be read",
    }
    for text, message in texts.items():
        (case.folder / "infer_cfg.yml").write_text(text)
        assert "p2o_ext.preprocess" not in metadata_of(case.export().path)
        with pytest.raises(p2o_ext.ExportError, match=message):
            case.export(preprocess=True)
    assert not made.exists()
