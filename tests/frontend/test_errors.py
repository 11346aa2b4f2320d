import onnx
import paddle
import paddle.nn.functional as F
import pytest
from paddle.vision.ops import nms

import p2o_ext
from onnxbase import DATA, NEWEST_OPSET, assert_same, normal
from p2o_ext import _core, limits
from p2o_ext.builder.emitter import Emitter
from p2o_ext.errors import InternalError


def several_faults(x):
    return paddle.lgamma(F.relu(paddle.lgamma(x))), nms(x), paddle.polygamma(x, 2)


def test_one_error_lists_every_op_with_its_place_reason_and_lowest_opset(op_case, rng):
    case = op_case(several_faults, [normal(rng, 5, 4)])

    with pytest.raises(p2o_ext.ExportError) as caught:
        case.export(9)

    header, lgamma, needs_more, polygamma = str(caught.value).splitlines()
    assert "at opset 9, because of 4 ops" in header
    assert lgamma.count("lgamma.") == 2
    assert "register_mapper" in lgamma
    assert needs_more.startswith("- nms at nms.")
    assert needs_more.endswith("The lowest opset that would do is 11.")
    assert polygamma.endswith("No opset would do.")


def test_inspect_reports_what_blocks_an_export_and_writes_nothing(op_case, rng):
    case = op_case(lambda x: nms(F.relu(x)), [normal(rng, 5, 4)], dynamic=[0])
    before = set(case.folder.iterdir())

    blocked, free = p2o_ext.inspect(case.folder, 9), p2o_ext.inspect(case.folder)

    assert [(b.op, b.lowest_opset) for b in blocked.blockers] == [("nms", 11)]
    assert (blocked.lowest_opset, free.lowest_opset, free.blockers) == (11, 11, ())
    assert [(x.name, x.dtype, x.shape) for x in free.inputs] == [("x0", "float32", ("x0_dim0", 4))]
    assert [(x.dtype, x.shape) for x in free.outputs] == [("int64", (None,))]
    ops = [(entry.op, entry.count, entry.source, entry.rung) for entry in free.ops]
    assert ops == [("nms", 1, "table", 11), ("relu", 1, "table", 7)]
    assert set(case.folder.iterdir()) == before


def test_inspect_finds_no_lowest_opset_for_an_unknown_op(op_case, rng):
    found = p2o_ext.inspect(op_case(several_faults, [normal(rng, 5, 4)]).folder, 7)

    assert {blocker.op for blocker in found.blockers} == {"lgamma", "nms", "polygamma"}
    assert found.lowest_opset is None


def test_an_op_that_no_output_needs_blocks_nothing(op_case, rng):
    feed = [normal(rng, 3)]
    case = op_case(lambda x: (paddle.lgamma(x), F.tanh(x))[1], feed)

    case.assert_matches_paddle(feed, opsets=[7])


def test_an_op_without_a_rule_goes_to_the_host_with_a_warning(op_case, rng, monkeypatch):
    table = {op: entry for op, entry in _core.table().items() if op != "tanh"}
    monkeypatch.setattr(_core, "table", lambda: table)
    feed = [normal(rng, 3)]
    case = op_case(lambda x: F.relu(F.tanh(x)), feed)

    exported = case.export()

    exported.assert_matches_paddle(feed)
    assert exported.converted_by("tanh") == ("host", None)
    [warning] = exported.result.warnings
    assert warning.startswith("tanh has no rule in p2o_ext, so the paddle2onnx")
    with pytest.raises(p2o_ext.ExportError, match=r"tanh at tanh\.\d+: it needs ONNX Tanh"):
        case.export(without=["Tanh"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"opset": 6}, "from 7 to "),
        ({"opset": onnx.defs.onnx_opset_version() + 1}, "the newest that the installed onnx knows"),
        ({"opset": "11"}, "whole number"),
        ({"opset": 11.0}, "whole number"),
        ({"fp16": "False"}, "True or False"),
        ({"clamp_inf": float("inf")}, "positive finite"),
        ({"input_shapes": {"x0": [-2]}}, "positive whole number"),
        ({"input_names": "image"}, "list of names"),
        ({"input_spec": []}, "is for a paddle.nn.Layer"),
        ({"params_file": 3}, "must be a path"),
    ],
)
def test_wrong_options_are_refused(op_case, rng, options, message):
    case = op_case(F.tanh, [normal(rng, 3)])

    with pytest.raises(p2o_ext.ExportError, match=message):
        case.export(**options)


@pytest.mark.skipif(NEWEST_OPSET < 22, reason="this onnxruntime loads no opset 22")
def test_an_op_that_onnxruntime_has_lost_is_refused_with_the_opsets_that_have_it(op_case, rng):
    case = op_case(lambda x: x + paddle.rand([3]), [normal(rng, 3)])

    with pytest.raises(p2o_ext.ExportError, match=r"(?s)a lower opset.*no kernel from opset 22"):
        case.export(22)
    assert p2o_ext.inspect(case.folder, 22).lowest_opset == 7


def break_emitter(monkeypatch, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(Emitter, "ops", fail)


def test_a_bug_of_ours_says_so_and_keeps_its_cause(op_case, rng, monkeypatch):
    case, bug = op_case(paddle.tanh, [normal(rng, 3)]), KeyError("slot")
    break_emitter(monkeypatch, bug)

    with pytest.raises(InternalError, match=r"has a bug.*tanh") as caught:
        case.export()

    assert caught.value.__cause__ is bug


def test_running_out_of_memory_is_an_export_error(op_case, rng, monkeypatch):
    case = op_case(paddle.tanh, [normal(rng, 3)])
    break_emitter(monkeypatch, MemoryError())

    with pytest.raises(p2o_ext.ExportError, match="not enough memory"):
        case.export()


def test_inspect_refuses_an_unknown_keyword(op_case, rng):
    with pytest.raises(p2o_ext.ExportError, match=r"bogus.*The options are"):
        p2o_ext.inspect(op_case(paddle.tanh, [normal(rng, 3)]).folder, bogus=1)


def nested_loops(x, start, depth=limits.NESTING):
    if depth == 0:
        return x + 1
    return paddle.static.nn.while_loop(
        lambda i, _: i < 1, lambda i, y: (i + 1, nested_loops(y, start, depth - 1)), [start(x), x]
    )[1]


def test_loops_nested_to_the_limit_convert(op_case, rng):
    feed = [normal(rng, 3)]
    exported = op_case(lambda x: nested_loops(x, lambda _: paddle.zeros([1])), feed).export(11)

    assert_same(exported.run(feed), [feed[0] + 1])


def test_the_deepest_loop_needs_a_known_bound(op_case, rng):
    case = op_case(lambda x: nested_loops(x, lambda y: y[:1] * 0), [normal(rng, 3)])

    with pytest.raises(p2o_ext.ExportError, match=r"deeper among branches.*known bound"):
        case.export(11)


def pyramid(x, w):
    small = F.conv2d(F.conv2d(x, w, stride=2, padding=1), w, stride=2, padding=1)
    return F.interpolate(small, scale_factor=4) + x


@pytest.mark.parametrize(
    ("shape", "cause", "sizes"),
    [
        (
            [1, 3, 18, 32],
            r"in add at .*, the shapes \[1, 3, 20, 32\] and \[1, 3, 18, 32\] do not fit together",
            "x0=1,3,16,32 or x0=1,3,20,32",
        ),
        ([1, 16, 32, 3], "in conv2d at .* the channels seem to be last", "x0=1,3,16,32"),
    ],
)
def test_sizes_that_do_not_fit_are_named_with_those_that_do(op_case, rng, shape, cause, sizes):
    weights = {"w": normal(rng, 3, 3, 3, 3)}
    case = op_case(pyramid, [normal(rng, 1, 3, 8, 8)], weights=weights, dynamic="NHW")

    with pytest.raises(p2o_ext.ExportError, match=cause) as caught:
        case.export(input_shapes={"x0": shape})

    assert str(caught.value).splitlines()[1:] == [f"These nearby sizes work: {sizes}."]


def test_a_reshape_that_the_sizes_do_not_fill_is_refused(op_case, rng):
    case = op_case(lambda x: x.reshape([2, 12]), [normal(rng, 2, 3, 4)])

    with pytest.raises(p2o_ext.ExportError, match=r"(?s)\[2, 3, 5\] and \[2, 12\].*x0=2,3,4"):
        case.export(input_shapes={"x0": [2, 3, 5]})


def test_the_remedy_comes_before_the_list_of_blockers(op_case, rng):
    case = op_case(lambda x: paddle.nonzero(x * 2), [normal(rng, 2, 3)], dynamic="all")

    with pytest.raises(p2o_ext.ExportError) as caught:
        case.export(target="ncnn")

    cause, remedy, *_, last = str(caught.value).splitlines()
    assert ("for ncnn" in cause, "nonzero" in cause, "input_shapes" in remedy) == (True,) * 3
    assert last.startswith("- ")


def test_a_misspelt_keyword_gets_the_nearest_option(file):
    with pytest.raises(TypeError, match="Did you mean opset="):
        p2o_ext.export(DATA / "paddle_3.3", save_file=file, opset_version=11)


@pytest.mark.parametrize("verify", [0, 1])
def test_verify_takes_0_and_1(op_case, rng, verify):
    result = op_case(F.relu, [normal(rng, 3)]).export(verify=verify).result

    assert bool(result._verdict) == verify


def test_samples_that_nothing_would_use_are_refused(file):
    with pytest.raises(p2o_ext.ExportError, match="Nothing would use the samples"):
        p2o_ext.export(DATA / "paddle_3.3", save_file=file, samples=DATA / "paddle_3.3/inputs.npz")
