import json

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest

import p2o_ext
from detection_data import boxes, distinct_scores, multiclass_nms
from onnxbase import assert_same, normal


@pytest.fixture
def detector(op_case, rng):
    def graph(corners, logits, scale):
        rows, _, count = multiclass_nms(corners * 2, F.sigmoid(logits), keep_top_k=5)
        return rows * scale, count, logits.tanh()

    feed = [boxes(rng, 1, 9), distinct_scores(rng, 1, 2, 9), normal(rng, 1)]
    return op_case(graph, feed), feed


def test_the_operands_become_outputs_and_unused_inputs_go(detector):
    case, feed = detector

    exported = case.export(7, cut_before=["multiclass_nms3"], input_shapes={"x2": [1]})

    assert [x.name for x in exported.result.inputs] == ["x0", "x1"]
    names = [x.name for x in exported.result.outputs]
    assert names[:2] == ["multiclass_nms3_bboxes", "multiclass_nms3_scores"]
    assert_same(exported.run(feed), [feed[0] * 2, 1 / (1 + np.exp(-feed[1])), np.tanh(feed[1])])


def test_verify_cuts_paddles_model_at_the_same_place(detector):
    case, feed = detector
    path = case.export(cut_before=["multiclass_nms3"], verify=True).path

    assert p2o_ext.verify(case.folder, path, {"x0": feed[0], "x1": feed[1]}).ok


def test_a_refusal_suggests_the_cut_that_works(detector):
    case, _ = detector
    with pytest.raises(p2o_ext.ExportError) as refusal:
        case.export(17, target="rknn")

    suggested = json.loads(str(refusal.value).partition("cut_before=")[2].partition(" (")[0])

    assert suggested == ["multiclass_nms3"]
    assert "TopK" not in case.export(17, target="rknn", cut_before=suggested).onnx_ops


def test_a_place_cuts_before_one_op_of_its_type(op_case, rng):
    feed = [normal(rng, 3)]
    case = op_case(lambda x: x.tanh().exp().tanh(), feed)
    [*_, place] = (node.name.partition("/")[0] for node in case.export().model.graph.node)

    assert_same(case.export(cut_before=[place]).run(feed), [np.exp(np.tanh(feed[0]))])


@pytest.mark.parametrize(
    ("name", "message"),
    [("nms", "no op type or place of the model. It has"), ("exp", "inside a branch or loop")],
)
def test_a_cut_that_cannot_be_made_says_why(op_case, rng, name, message):
    case = op_case(lambda x: paddle.static.nn.cond(x.sum() > 0, x.exp, x.sin), [normal(rng, 3)])

    with pytest.raises(p2o_ext.ExportError, match=message):
        case.export(cut_before=[name])
