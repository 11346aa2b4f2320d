import numpy as np
import paddle
import pytest
from paddle.vision.ops import deform_conv2d

import p2o_ext
from onnxbase import ALL_OPSETS, normal
from p2o_ext import _core
from p2o_ext.targets import Target


@pytest.fixture
def feed(rng):
    return [normal(rng, 1, 2, 5, 6), normal(rng, 1, 18, 3, 4)]


@pytest.fixture
def deform(op_case, rng, feed):
    return op_case(deform_conv2d, feed, weights={"weight": normal(rng, 2, 2, 3, 3)})


def test_each_opset_takes_the_highest_rung_at_or_below_it(deform, feed):
    rungs = _core.table()["deformable_conv"].rungs
    assert (rungs[0], rungs[-1]) == (19, 7)

    for exported in deform.at_opsets(ALL_OPSETS):
        exported.assert_matches_paddle(feed)
        highest = max(rung for rung in rungs if rung <= exported.opset)
        assert exported.converted_by("deformable_conv") == ("table", highest)
        assert (exported.onnx_ops == {"DeformConv": 1}) == (exported.opset >= 19)


def test_a_rung_whose_op_is_ruled_out_is_passed_and_leaves_no_nodes(deform, feed):
    without = ["DeformConv", "GridSample"]
    lowered, direct = deform.export(19, without=without), deform.export(18, without=without)

    lowered.assert_matches_paddle(feed)
    assert lowered.converted_by("deformable_conv") == ("table", 7)
    assert lowered.onnx_ops == direct.onnx_ops


def test_running_out_of_rungs_names_both_ops(deform):
    with pytest.raises(
        p2o_ext.ExportError, match=r"deformable_conv at .*ONNX \w+, which `without`"
    ):
        deform.export(19, without=["DeformConv", "GridSample", "Gather", "MatMul", "Conv"])


def test_the_rung_reported_is_the_one_that_a_mapper_prefers(op_case, rng):
    for index, rung in [([[1], [0]], 7), ([[1, 2], [0, 1]], 11)]:
        feed = [normal(rng, 2, 3), np.int64(index)]
        exported = op_case(paddle.gather_nd, feed).export(13)

        exported.assert_matches_paddle(feed)
        assert exported.converted_by("gather_nd") == ("table", rung)


@pytest.mark.parametrize(
    ("graph", "plain"),
    [
        (lambda x, rows: paddle.index_add(x, rows, 0, x), {"Unsqueeze", "ScatterND"}),
        (lambda x, rows: paddle.matmul(x, x), {"MatMul"}),
        (lambda x, rows: x.mean(), {"ReduceMean"}),
        (lambda x, rows: rows.prod(), {"ReduceProd"}),
        (lambda x, rows: rows.sum(), {"ReduceSum"}),
    ],
)
def test_a_detour_is_taken_only_for_a_target_with_the_quirk(
    op_case, rng, monkeypatch, graph, plain
):
    feed = [normal(rng, 3), np.int64([2, 1, 2])]
    case = op_case(lambda *both: [graph(*both), *map(paddle.abs, both)], feed, dynamic="all")
    wary = case.export(18)

    monkeypatch.setattr(Target, "has_quirk", lambda self, quirk, op="": False)
    direct = case.export(18)

    assert set(direct.onnx_ops) == {"Abs", *plain} != set(wary.onnx_ops)
    wary.assert_matches_paddle(feed)
    direct.assert_matches_paddle(feed)


def test_a_misspelt_op_type_is_refused(deform):
    with pytest.raises(p2o_ext.ExportError, match="Did you mean 'DeformConv'"):
        deform.export(without=["deformconv"])


def test_native_deform_conv_comes_with_a_notice(deform):
    [notice] = deform.export(19).result.warnings

    assert "1.25" in notice
    assert 'without=["DeformConv"]' in notice
    assert deform.export(18).result.warnings == ()


def test_an_attribute_that_a_mapper_does_not_know_stops_the_export(op_case, rng):
    case = op_case(lambda x: paddle.scale(x, 2.0), [normal(rng, 2)])
    program = case.folder / "model.json"
    extra = '{"AT":{"#":"0.a_bool","D":true},"N":"saturate"},'
    program.write_text(program.read_text().replace('"1.scale","A":[', f'"1.scale","A":[{extra}'))

    with pytest.raises(p2o_ext.ExportError, match="does not know attribute saturate"):
        case.export()


@pytest.mark.parametrize(("opset", "ir_version"), [(7, 4), (11, 6), (19, 9)])
def test_the_ir_version_is_the_lowest_that_the_opset_allows(deform, opset, ir_version):
    assert deform.export(opset).model.ir_version == ir_version
