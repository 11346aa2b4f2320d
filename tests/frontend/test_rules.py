import re
import runpy
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import paddle
import paddle.nn.functional as F
import pytest
from paddle.vision.ops import roi_align

import p2o_ext
from onnxbase import DATA, assert_matches_saved_results, assert_same, normal, onnx_ops, uniform

SLOTS = {"inputs": ["Signal", "Base"], "outputs": ["Mixed", "Difference"]}
BLEND = DATA / "acme_blend.basic.pir"


@pytest.fixture
def register():
    """register_mapper, for the length of one test."""
    rules = []

    def register_for_now(op, function, **options):
        rules.append(p2o_ext.register_mapper(op, **options)(function))
        return rules[-1]

    yield register_for_now
    for rule in rules:
        rule.remove()


@pytest.fixture
def export(tmp_path):
    return lambda case=BLEND, opset=11, **options: p2o_ext.export(
        case, opset, save_file=tmp_path / "model.onnx", **options
    )


def blend(g, signal, base, *, alpha):
    return signal * alpha + base, signal - base


@pytest.mark.parametrize("opset", [7, 21])
@pytest.mark.parametrize("form", ["pir", "legacy"])
def test_the_rule_in_the_docs_serves_both_formats(tmp_path, export, form, opset):
    page = (Path(__file__).parents[2] / "docs" / "custom-ops.md").read_text()
    (tmp_path / "rule.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    case = DATA / f"acme_blend.basic.{form}"

    rule = runpy.run_path(str(tmp_path / "rule.py"))["blend"]
    try:
        result = export(case, opset)
    finally:
        rule.remove()

    assert_matches_saved_results(result.path, case)
    assert [(e.source, e.rung) for e in result.ops if e.op == "acme_blend"] == [("user", 7)]
    with pytest.raises(p2o_ext.ExportError, match="acme_blend"):
        export(case, opset)


def test_a_rule_sees_typed_inputs_attributes_and_the_opset(op_case, rng, register):
    seen = {}

    def rule(g, x, weight, **attributes):
        seen.update(
            opset=g.opset, x=(x.dtype, x.shape, x.constant), weight=weight.constant, **attributes
        )
        product = g.op("MatMul", x, g.op("Transpose", weight, perm=(1, 0)))
        return 1 / (2 / (1 - (1 - product))) * g.constant(2.0)

    register("matmul", rule, replace=True)
    weight, feed = normal(rng, 4, 3), [normal(rng, 2, 3)]
    case = op_case(
        lambda x, w: paddle.matmul(x, w, transpose_y=True), feed, weights={"w": weight}, dynamic=[0]
    )

    case.assert_matches_paddle(feed, [normal(rng, 5, 3)], opsets=[12])
    np.testing.assert_array_equal(seen.pop("weight"), weight)
    assert seen == {
        "opset": 12,
        "x": (np.float32, (None, 3), None),
        "transpose_x": False,
        "transpose_y": True,
    }


def test_rungs_are_chosen_by_opset_and_by_the_ops_that_the_target_has(register, export):
    def with_sum(g, signal, base, *, alpha):
        difference = g.op("Neg", base - signal)
        return g.op("Sum", signal * alpha, base), difference

    register("acme_blend", blend, **SLOTS, opset=9)
    register("acme_blend", with_sum, **SLOTS, opset=13)

    for opset, without, rung in [(12, [], 9), (13, [], 13), (21, ["Sum"], 9)]:
        result = export(opset=opset, without=without)
        assert_matches_saved_results(result.path, BLEND)
        assert [entry.rung for entry in result.ops if entry.source == "user"] == [rung]
        assert ("Neg" in onnx_ops(result.path)) == (rung == 13)
    with pytest.raises(p2o_ext.ExportError, match="lowest opset that would do is 9"):
        export(opset=8)


def test_a_rule_wins_over_a_built_in_one_with_a_warning(op_case, rng, register):
    case = op_case(F.tanh, [normal(rng, 3)])
    register("tanh", lambda g, x: g.op("Softsign", x))

    exported = case.export()

    assert exported.onnx_ops == {"Softsign": 1}
    [warning] = exported.result.warnings
    assert "replace=True" in warning


def test_replacing_is_silent_and_can_be_undone(op_case, rng, register):
    case = op_case(F.tanh, [normal(rng, 3)])
    first = register("tanh", lambda g, x: g.op("Sigmoid", x * 2) * 2 - 1, replace=True)
    second = register("pd_op.tanh", lambda g, x: g.op("Softsign", x), replace=True)
    assert "Softsign" in case.export().onnx_ops
    assert case.export().result.warnings == ()
    second.remove()
    assert "Sigmoid" in case.export().onnx_ops
    first.remove()
    assert case.export().onnx_ops == {"Tanh": 1}


def test_registering_twice_for_one_opset_is_refused(register):
    register("acme_blend", blend)

    with pytest.raises(ValueError, match="already the rule blend"):
        register("acme_blend", blend)


def test_a_near_miss_is_pointed_out(register, export):
    register("Acme_Blnd", blend)

    with pytest.raises(p2o_ext.ExportError, match="'Acme_Blnd': was it meant for 'acme_blend'"):
        export()


def divides_by_zero(g, signal, base, *, alpha):
    return 1 / 0


def returns_one(g, signal, base, *, alpha):
    return signal


def returns_numbers(g, signal, base, *, alpha):
    return 1.0, 2.0


def forgets_the_attribute(g, signal, base):
    return signal, base


def misuses_an_op(g, signal, base, *, alpha):
    return g.op("Add", signal), base


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (divides_by_zero, "raised ZeroDivisionError"),
        (returns_one, "returned 1 outputs, and the op has 2"),
        (returns_numbers, "returned float"),
        (forgets_the_attribute, "unexpected keyword argument 'alpha'"),
        (misuses_an_op, "ONNX Add at opset 11 is not valid"),
    ],
)
def test_a_broken_rule_is_named(register, export, rule, message):
    register("acme_blend", rule, **SLOTS)

    with pytest.raises(p2o_ext.ExportError, match=f"the rule {rule.__name__} .*{message}"):
        export()


@pytest.mark.parametrize("slots", [{}, {"inputs": ["X", "Base"], "outputs": SLOTS["outputs"]}])
def test_a_legacy_model_needs_the_slot_names_and_never_guesses_their_order(register, export, slots):
    register("acme_blend", blend, **slots)

    with pytest.raises(p2o_ext.ExportError, match=r"the inputs \['Base', 'Signal'\]"):
        export(DATA / "acme_blend.basic.legacy")


def test_roi_align_as_a_node_of_a_custom_domain(op_case, rng, register):
    def rule(g, x, boxes, counts, *, pooled_height, pooled_width, **rest):
        size = [pooled_height, pooled_width]
        return g.op("ROIAlign", x, boxes, counts, domain="custom", size=size, **rest)

    register("roi_align", rule, opset=12, replace=True)
    feed = [normal(rng, 1, 2, 8, 8), uniform(rng, 0, 7, 3, 4), np.int32([3])]
    case = op_case(lambda *xs: F.relu(roi_align(*xs, (2, 3), spatial_scale=0.5)), feed)

    exported = case.export(12)

    node = exported.model.graph.node[0]
    attributes = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
    assert (node.domain, node.op_type) == ("custom", "ROIAlign")
    assert attributes == {"size": [2, 3], "spatial_scale": 0.5, "sampling_ratio": -1, "aligned": 1}
    assert {x.domain: x.version for x in exported.model.opset_import} == {"": 12, "custom": 1}
    assert exported.result.outputs[0].shape == (3, 2, 2, 3)
    assert case.export(11).converted_by("roi_align")[0] == "table"


def test_a_custom_domain_node_runs_with_a_kernel_registered_in_onnxruntime(register, export):
    extensions = pytest.importorskip("onnxruntime_extensions")
    floats = [extensions.PyCustomOpDef.dt_float] * 2
    attributes = {"alpha": extensions.PyCustomOpDef.dt_float}

    @extensions.onnx_op(op_type="AcmeBlend", inputs=floats, outputs=floats, attrs=attributes)
    def kernel(signal, base, alpha):
        return np.float32(alpha) * signal + base, signal - base

    def rule(g, signal, base, *, alpha):
        return g.op("ai.onnx.contrib::AcmeBlend", signal, base, alpha=alpha, outputs=2)

    register("acme_blend", rule, **SLOTS)
    options = ort.SessionOptions()
    options.register_custom_ops_library(extensions.get_library_path())

    session = ort.InferenceSession(export().path, options, providers=["CPUExecutionProvider"])

    got = session.run(None, dict(np.load(BLEND / "inputs.npz")))
    assert_same(got, list(np.load(BLEND / "expected.npz").values()))
