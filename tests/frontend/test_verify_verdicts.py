"""verify passes no wrong export, blocks no right one, and says when it cannot tell."""

import json
import shutil

import numpy as np
import onnx
import paddle
import paddle.nn.functional as F
import pytest

import p2o_ext
from onnxbase import DATA, normal
from p2o_ext.cli import main
from p2o_ext.read.config import configured_image_size
from p2o_ext.verification import describe, paddle_side
from verifying import rule, warm_workers  # noqa: F401

TIED = np.float32([[0, 2, 0, 2, 1, 0, 2, 0]])


def verified(case, feed=None, **options):
    feed = feed and {f"x{i}": array for i, array in enumerate(feed)}
    return p2o_ext.verify(case.folder, case.export(**options).path, feed)


def wrong_tanh():
    return rule("tanh", lambda g, x: g.op("Sigmoid", x))


def picking(values, indices):
    """A rule for an op that sorts, with results that are given."""

    def constants(g, x, *operands, **attributes):
        zero = g.op("ReduceMax", x, keepdims=0) * 0
        return zero + np.float32([values]), g.op("Cast", zero, to=7) + np.int64([indices])

    return constants


def test_halved_scores_are_seen_beside_boxes(op_case, rng):
    case = op_case(lambda x: paddle.concat([x * 200, F.sigmoid(x - 3)], 2), [normal(rng, 1, 50, 4)])
    assert verified(case).ok
    with rule("sigmoid", lambda g, x: g.op("Sigmoid", x) * 0.5):
        result = verified(case)
    assert (result.verdict, result.first_divergence.op) == ("differs", "sigmoid")


def test_results_without_a_number_prove_nothing(op_case, rng, tmp_path, capsys):
    case = op_case(lambda x: paddle.log(-1 - x * x), [normal(rng, 3)])
    file = tmp_path / "m.onnx"

    assert main(["export", str(case.folder), "-o", str(file), "--verify"]) == 0

    out, err = capsys.readouterr()
    assert ("verified against" in out, "warning: The export could not be confirmed" in err) == (
        False,
        True,
    )
    assert main(["verify", str(case.folder), str(file)]) == 3
    result = p2o_ext.verify(case.folder, file)
    assert (result.ok, result.verdict) == (False, "cannot tell")


def test_generated_inputs_avoid_nan_where_they_can(op_case, rng):
    assert verified(op_case(lambda x: x.log().sum(), [normal(rng, 30)])).ok


def test_mixing_across_the_batch_is_seen(op_case, rng):
    case = op_case(lambda x: x.tanh().mean(1) + x.sum(1), [normal(rng, 1, 4)], dynamic=[0])
    with rule("tanh", lambda g, x: g.op("ReduceMean", g.op("Tanh", x), axes=[0]) + x * 0):
        assert verified(case, opset=13).verdict == "differs"
        assert verified(case, [normal(rng, 1, 4)], opset=13).ok


def test_a_model_for_one_image_of_one_size_needs_no_feed(op_case, rng):
    case = op_case(
        lambda x, w: F.conv2d(x, w).reshape([224 * 224]),
        [normal(rng, 1, 5, 224, 224)],
        weights={"w": normal(rng, 1, 5, 1, 1)},
        dynamic="all",
    )
    result = verified(case)
    assert result.ok
    assert "the batch was 1" in describe(result)


def test_the_image_size_comes_from_the_configuration(op_case, rng):
    case = op_case(lambda x: x.reshape([-1, 3, 36, 44]), [normal(rng, 1, 3, 36, 44)], dynamic="NHW")
    (case.folder / "infer_cfg.yml").write_text("Preprocess: [{target_size: [36, 44]}]")
    assert verified(case).ok


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("Preprocess: [{target_size: [800, 1333]}, {type: PadStride, stride: 32}]", (800, 1344)),
        ("PreProcess: {transform_ops: [{RecResizeImg: {image_shape: [3, 48, 320]}}]}", (48, 320)),
        ("PreProcess: {transform_ops: [{A: {resize_short: 256}}, {B: {size: 224}}]}", (224, 224)),
        ("Preprocess: [{target_size: [-1, x]}, 3]", None),
        ("a: [", None),
    ],
)
def test_each_toolkit_s_configuration(tmp_path, text, size):
    (tmp_path / "inference.yml").write_text(text)
    assert configured_image_size(tmp_path) == size


@pytest.mark.parametrize(
    ("indices", "verdict"),
    [([6, 3, 1], "matches"), ([6, 6, 1], "differs"), ([6, 3, 4], "differs")],
)
def test_top_k_may_order_ties_as_it_likes(op_case, indices, verdict):
    case = op_case(lambda x: paddle.topk(x, 3), [TIED])
    with rule("topk", picking([2, 2, 2], indices)):
        assert verified(case, [TIED]).verdict == verdict


@pytest.mark.parametrize(("stable", "verdict"), [(False, "matches"), (True, "differs")])
def test_only_a_stable_sort_must_keep_the_order_of_ties(op_case, stable, verdict):
    case = op_case(lambda x: paddle.argsort(x, stable=stable), [TIED])
    with rule("argsort", picking(np.sort(TIED[0]), [7, 5, 2, 0, 4, 6, 3, 1])):
        assert verified(case, [TIED]).verdict == verdict


def test_a_tie_hides_no_bug_after_it(op_case):
    case = op_case(lambda x: (paddle.topk(x, 3)[1].astype("float32") / 9).tanh(), [TIED])
    with rule("topk", picking([2, 2, 2], [6, 3, 1])):
        assert verified(case, [TIED]).ok
        with wrong_tanh():
            assert verified(case, [TIED]).first_divergence.op == "tanh"


def test_random_numbers_block_nothing_and_hide_nothing(op_case, rng):
    case = op_case(lambda x: ((x + paddle.randn([8])).tanh(), x.exp()), [normal(rng, 8)])
    assert "draws random numbers" in case.export(verify=True).result.warnings[-1]
    assert [output.verdict for output in verified(case).outputs] == ["cannot tell", "matches"]
    with wrong_tanh():
        assert verified(case).first_divergence.op == "tanh"


def test_cancellation_is_not_a_bug(op_case, rng):
    feed = [normal(rng, 6, 500) * 100]
    case = op_case(lambda x: (x - x.mean(1, True)).sum(1), feed)
    result = verified(case, feed)
    assert (result.verdict, result.first_divergence) == ("cannot tell", None)


def test_halves_that_are_rounded_otherwise_are_a_bug(op_case):
    feed = [np.arange(100, dtype="float32") + 0.5]
    case = op_case(paddle.round, feed)
    with rule("round", lambda g, x, **_: g.op("Floor", x + 0.5)):
        assert verified(case, feed).verdict == "differs"


def test_a_detector_whose_scores_all_tie_is_not_blocked(op_case, rng):
    def detector(x, boxes):
        scores = F.sigmoid(x * 1e-6)
        best, indices = paddle.topk(scores, 20)
        return best, paddle.gather(boxes, indices)

    feed = [normal(rng, 300), normal(rng, 300, 4)]
    with rule("sigmoid", lambda g, x: g.op("Sigmoid", x * -1)):  # Right, but for rounding.
        assert verified(op_case(detector, feed), feed).verdict == "cannot tell"


@pytest.mark.parametrize("spread", [0, 1e-6])
def test_nms_over_tied_scores_is_not_blocked(op_case, rng, spread):
    def detector(x, corners):
        boxes, scores = paddle.concat([corners, corners + 0.3], 2), F.sigmoid(x * spread)
        return paddle.vision.ops.matrix_nms(boxes, scores, 0.1, 0.05, 40, 30, background_label=-1)[
            :2
        ]

    feed = [normal(rng, 1, 3, 200), normal(rng, 1, 200, 2)]
    with rule("sigmoid", lambda g, x: g.op("Sigmoid", x * -1)):
        assert verified(op_case(detector, feed), feed).verdict == "cannot tell"


def test_a_sampler_is_verified_on_a_smooth_image(op_case, rng):
    def warp(x):
        flow = F.avg_pool2d(x, 3, 1, 1)[:, :2].tanh().transpose([0, 2, 3, 1])
        return F.grid_sample(x, F.grid_sample(x, flow)[:, :2].transpose([0, 2, 3, 1]).tanh())

    assert verified(op_case(warp, [normal(rng, 1, 3, 8, 8)], dynamic="NHW")).ok


def test_recorded_results_take_the_place_of_paddle(tmp_path, monkeypatch):
    folder = DATA / "paddle_3.3"
    file, feed = p2o_ext.export(folder, 11, save_file=tmp_path / "m.onnx"), folder / "inputs.npz"
    arrays = list(np.load(folder / "expected.npz").values())
    monkeypatch.setattr(paddle_side.importlib.util, "find_spec", lambda name: name != "paddle")

    with pytest.raises(p2o_ext.ExportError, match=r"Paddle is not installed.*`expected=`"):
        p2o_ext.verify(folder, file, feed)
    by_name = {
        entry.name: x.tolist() for entry, x in reversed([*zip(file.outputs, arrays, strict=True)])
    }
    for expected in (arrays, by_name, folder / "expected.npz"):
        assert p2o_ext.verify(folder, file, feed, expected=expected).ok
    words = ["verify", folder, file.path, "--feed", feed, "--expected", folder / "expected2.npz"]
    assert main(list(map(str, words))) == 1
    for message, arguments in {
        "needs the feed": {"expected": arrays},
        "has 1 arrays": {"feed": feed, "expected": arrays[:1]},
        "has 'y', and the outputs": {"feed": feed, "expected": {"y": 1}},
    }.items():
        with pytest.raises(p2o_ext.ExportError, match=message):
            p2o_ext.verify(folder, file, **arguments)


def test_an_op_that_paddle_has_dropped_points_to_recorded_results(tmp_path):
    folder = DATA / "paddle2_ops"
    file = p2o_ext.export(folder, save_file=tmp_path / "m.onnx")
    with pytest.raises(p2o_ext.ExportError, match=r"lacks the op 'fill_zeros_like'.*`expected=`"):
        p2o_ext.verify(folder, file)


def turning_relu_into(kind):
    def change(op):
        op.type = kind if op.type == "relu" else op.type

    return change


def as_saved_by_paddle_2(case, change=lambda op: None):
    file = case.folder / "model.pdmodel"
    program = paddle.base.proto.framework_pb2.ProgramDesc.FromString(file.read_bytes())
    program.version.version = 2_006_002
    for op in program.blocks[0].ops:
        change(op)
    file.write_bytes(program.SerializeToString())
    return case


def test_paddle_3_does_not_judge_the_halves_of_paddle_2(op_case):
    halves, others = [np.float32([0.5, 2.5, 0.7])], [np.float32([0.4, 2.6, 0.7])]
    case = as_saved_by_paddle_2(op_case(F.relu, halves, legacy=True), turning_relu_into("round"))
    assert verified(case, halves).verdict == "cannot tell"
    wrong = op_case(paddle.floor, others).export().path
    assert p2o_ext.verify(case.folder, wrong, {"x0": others[0]}).verdict == "differs"


def test_paddle_3_does_not_judge_a_backward_slice_of_paddle_2(op_case, rng):
    def graph(x):
        return paddle.strided_slice(x, [0], [-1], [-1], [-1]), F.relu(x)

    result = verified(as_saved_by_paddle_2(op_case(graph, [normal(rng, 3)], legacy=True)))
    assert [output.verdict for output in result.outputs] == ["cannot tell", "matches"]
    assert "`expected=`" in describe(result)


@pytest.mark.parametrize("version", ["2.6", "3.0", "3.1", "3.2"])
def test_kernels_that_changed_are_not_judged_by_a_later_paddle(file, version):
    folder = DATA / f"changed_kernels_{version}"
    p2o_ext.export(folder, save_file=file)
    result = p2o_ext.verify(folder, file, [folder / "inputs.npz"])
    assert {output.verdict for output in result.outputs} == {"matches", "cannot tell"}


def test_a_file_that_follows_the_installed_paddle_and_not_its_own_does_not_pass(op_case):
    halves = np.float32([0.5, 2.5, 0.7])
    case = as_saved_by_paddle_2(op_case(F.relu, [halves], legacy=True), turning_relu_into("round"))
    to_even = op_case(paddle.round, [halves]).export().path
    assert p2o_ext.verify(case.folder, to_even, {"x0": halves}).verdict == "cannot tell"
    assert p2o_ext.verify(case.folder, to_even, {"x0": halves + 0.1}).ok


def test_a_legacy_op_that_writes_files_is_not_run(op_case, rng, tmp_path):
    case = op_case(F.relu, [normal(rng, 3)], legacy=True)
    file = case.export().path
    with pytest.raises(p2o_ext.ExportError, match=r"save, which reaches outside it"):
        p2o_ext.verify(as_saved_by_paddle_2(case, turning_relu_into("save")).folder, file)


@pytest.mark.parametrize(("count", "ok"), [(3, True), (2, False), (4, False)])
def test_padding_is_trimmed_before_comparing(op_case, rng, tmp_path, count, ok):
    case = op_case(paddle.exp, [normal(rng, 3, 2)])
    model = case.export(13, output_names=["y"]).model
    model.graph.node[-1].output[0] = "real"
    padding = onnx.parser.parse_graph(
        f"""g (float[3, 2] real) => (float[5, 2] y, int32[1] y_count) {{
            pads = Constant <value = int64[4] {{0, 0, 2, 0}}> ()
            y = Pad(real, pads)
            y_count = Constant <value = int32[1] {{{count}}}> ()
        }}"""
    )
    model.graph.node.extend(padding.node)
    del model.graph.output[:], model.graph.value_info[:]
    model.graph.output.extend(padding.output)
    onnx.helper.set_model_props(model, {"p2o_ext.options": json.dumps({"static_shapes": True})})
    onnx.save(model, tmp_path / "padded.onnx")
    [output] = p2o_ext.verify(case.folder, tmp_path / "padded.onnx").outputs
    assert (output.name, output.ok) == ("y", ok)


@pytest.mark.parametrize("version", ["2.6", "3.3"])
def test_a_file_of_the_first_release_still_verifies(tmp_path, version):
    folder, file = DATA / f"paddle_{version}", tmp_path / "m.onnx"
    shutil.copyfile(DATA / "first_release" / f"paddle_{version}.onnx", file)
    result = p2o_ext.verify(folder, file)
    assert result.ok
    assert "not version 1.16.3" in describe(result)

    model = onnx.load(file)
    [node] = [node for node in model.graph.node if node.op_type == "LeakyRelu"]
    node.attribute[0].f = 0.9
    onnx.save(model, file)
    result = p2o_ext.verify(folder, file)
    assert result.verdict == "differs"
    assert result.first_divergence.op == "leaky_relu"
