"""Each public name, keyword and flag of release 0.1.0, used as its manual shows."""

import json
import os
import subprocess
import sys

import numpy as np
import onnx
import paddle
import pytest

import p2o_ext
from onnxbase import DATA, assert_matches_saved_results, onnx_ops, open_session, options_of
from read.legacy_files import File
from verifying import rule, warm_workers  # noqa: F401

MODEL = DATA / "paddle_3.3"
FEED = MODEL / "inputs.npz"
LOOP = DATA / "control_flow.fill_list.pir"
BLEND = DATA / "acme_blend.basic.legacy"
GRAPH_OPTIONS = {
    "target": "onnxruntime-1.24",
    "without": ["GridSample"],
    "input_shapes": {"x": ["batch", 3, None, None]},
    "input_names": ["x"],
    "output_names": {"fetch_name_1": "logits"},
    "fold_constants": False,
    "fp16": True,
    "clamp_inf": 1e4,
}
GRAPH_FLAGS = """--opset 13 --target onnxruntime-1.24 --without GridSample --input-names x
    --input-shapes x=batch,3,-1,-1 --output-names fetch_name_1=logits --no-fold-constants --fp16
    --clamp-inf 1e4""".split()
PLUGIN = """
import p2o_ext

@p2o_ext.register_mapper("acme_blend", ["Signal", "Base"], ["Mixed", "Difference"], 7, False)
def blend(g, signal, base, *, alpha):
    assert (g.opset, signal.dtype, len(signal.shape) > 0) == (11, "float32", True)
    factor = g.constant(alpha, dtype="float32")
    assert signal.constant is None and factor.constant is not None
    return signal * factor / 1 + base, g.op("Identity", signal - base, domain="", outputs=1)
"""


def assert_has_graph_options(path):
    assert options_of(path).items() >= {"opset": 13, **GRAPH_OPTIONS}.items()


def test_the_names():
    names = "Export ExportError export export_all inspect register_mapper verify".split()
    assert sorted(p2o_ext.__all__) == names
    assert all(callable(getattr(p2o_ext, name)) for name in names)


def test_export_and_its_result(file):
    files = {"save_file": file, "params_file": MODEL / "model.pdiparams"}

    result = p2o_ext.export(model_dir=MODEL, opset=13, verify=FEED, **files, **GRAPH_OPTIONS)

    assert_has_graph_options(result)
    assert isinstance(result, p2o_ext.Export)
    assert (result.path, os.fspath(result), result.opset) == (file, str(file), 13)
    [end], [op] = result.inputs, [op for op in result.ops if op.op == "deformable_conv"]
    assert (end.name, end.dtype, end.shape[:2]) == ("x", "float32", ("batch", 3))
    assert (op.count, op.source, op.rung <= 13) == (1, "table", True)
    assert (result.outputs[1].name, type(result.warnings)) == ("logits", tuple)


def test_export_of_a_layer(file):
    spec = [paddle.static.InputSpec([None, 3], name="x")]
    result = p2o_ext.export(
        paddle.nn.Linear(3, 2), 11, input_spec=spec, save_file=file, verify=True
    )
    assert result.inputs[0].shape == ("x_dim0", 3)


def test_inspect():
    found = p2o_ext.inspect(model_dir=LOOP, opset=9, without=["Einsum"])

    blocker = next(entry for entry in found.blockers if entry.op == "while")
    assert ("while" in blocker.place, bool(blocker.reason), blocker.lowest_opset) == (
        True,
        True,
        11,
    )
    assert (found.lowest_opset, all((found.inputs, found.outputs, found.ops))) == (11, True)


def test_export_all(copy_model, tmp_path):
    copy_model(folder="all/good")
    (copy_model(folder="all/bad") / "model.pdiparams").unlink()
    settings = {"save_dir": tmp_path, "per_model": {"good": {"opset": 13}}}

    results = p2o_ext.export_all(folder=tmp_path / "all", opset=11, **settings, **GRAPH_OPTIONS)

    assert isinstance(results["bad"], p2o_ext.ExportError)
    assert_has_graph_options(tmp_path / "good.onnx")


@pytest.mark.parametrize("version", ["2.6", "3.3"])
def test_verify_of_a_file_that_the_release_wrote(version):
    files = {
        "model_dir": DATA / f"paddle_{version}",
        "onnx_file": DATA / "first_release" / f"paddle_{version}.onnx",
    }

    result = p2o_ext.verify(**files, feed=FEED, rtol=1e-2, atol=1e-3, op_libraries=[])

    assert (result.ok, result.first_divergence, result.rtol, result.atol) == (
        True,
        None,
        1e-2,
        1e-3,
    )
    assert (result.generated_inputs, result.uses_float16) == (False, False)
    assert all(x.ok and x.name and x.detail and x.error < 1e-2 for x in result.outputs)


def test_a_divergence(file):
    with rule("leaky_relu", lambda g, x, **_: x * 2):
        first = p2o_ext.verify(MODEL, p2o_ext.export(MODEL, save_file=file), FEED).first_divergence
    assert (first.op, "leaky_relu" in first.place, first.error > 0) == ("leaky_relu", True, True)


def test_the_commands(run, copy_model, file, tmp_path):
    model = [MODEL, "--params-file", MODEL / "model.pdiparams"]
    assert run("export", *model, "--save-file", file, *GRAPH_FLAGS, "--verify", FEED)[0] == 0
    assert_has_graph_options(file)

    assert run("verify", MODEL, file, "--feed", FEED, "--rtol", 0.1, "--atol", 0.1)[0] == 0
    for flag in ("--op-library", "--op-libraries"):
        assert "absent.so is not a file" in run("verify", MODEL, file, flag, "absent.so")[2]
    assert json.loads(run("inspect", *model, *GRAPH_FLAGS, "--json")[1])["blockers"] == []
    assert json.loads(run("ops", "--json")[1])[0].keys() >= {
        "op",
        "source",
        "lowest_opset",
        "rungs",
    }
    assert "absent.onnx" in run("view", "absent.onnx", "--port", 0, "--no-browser")[2]

    settings = ["--save-dir", tmp_path, "--per-model", '{"a": {"verify": false}}', "--verify"]
    assert run("export-all", copy_model(folder="all/a").parent, *GRAPH_FLAGS, *settings)[0] == 0
    assert_has_graph_options(tmp_path / "a.onnx")

    assert run("export", MODEL, "-o", file, "--fold-constants")[0] == 0
    assert options_of(file)["opset"] == 19
    for flag in ("-v", "--version"):
        with pytest.raises(SystemExit, match="0"):
            run(flag)


def test_a_plugin(file, tmp_path):
    (tmp_path / "rules.py").write_text(PLUGIN)
    words = ["export", BLEND, "--opset", "11", "-o", file, "--plugin", tmp_path / "rules.py"]

    subprocess.run([sys.executable, "-m", "p2o_ext", *words], check=True)

    assert_matches_saved_results(file, BLEND)


@pytest.mark.parametrize(
    "flags",
    [
        "--model_filename --params_filename --save_file --opset_version --model_dir "
        "--deploy_backend --input_shape_dict",
        "-mf -pf -s -ov -m -d -isd",
    ],
)
def test_paddle2onnx_s_flags(run, file, flags):
    values = ["model.json", "model.pdiparams", file, 13, MODEL, "others", "{'image':[1,3,8,8]}"]
    others = """--enable_auto_update_opset True --enable_verbose False --export_fp16_model False
        --enable_optimization True --optimize_tool polygraphy --custom_ops {}
        --enable_onnx_checker True --enable_dist_prim_all False --external_filename w
        --save_calibration_file c --enable_dev_version True --enable_paddle_fallback False"""
    named = [word for pair in zip(flags.split(), values, strict=True) for word in pair]

    assert run(*named, *others.split())[0] == 0

    assert (
        options_of(file).items() >= {"opset": 13, "input_shapes": {"image": [1, 3, 8, 8]}}.items()
    )
    assert run("-m", MODEL, "-s", file)[0] == 0
    assert onnx.load(file).opset_import[0].version == 19


@pytest.mark.parametrize(
    ("op", "kind", "function", "expected"),
    [
        ("equal", "equal", lambda g, x, y: g.op("Less", x, y), False),
        ("not_equal", "not_equal", lambda g, x, y: g.op("Equal", x, y), True),
        ("hardshrink", "hard_shrink", lambda g, x, *, threshold: x + threshold, 3),
        ("round", "round", lambda g, x, *, decimals: x + decimals, 2.5),
    ],
)
def test_a_rule_applies_to_paddle_2_s_version_of_its_op(tmp_path, op, kind, function, expected):
    program, compares = File(), "equal" in op
    program.top.declare("x", [1])
    program.top.declare("y", [1], "bool" if compares else "float32")
    program.top.op(kind, {"X": "x", "Y": "x"} if compares else {"X": "x"}, {"Out": "y"})

    with rule(op, function):
        result = p2o_ext.export(program.save(tmp_path, "x", "y"))

    assert [(entry.op, entry.source) for entry in result.ops] == [(op, "user")]
    assert open_session(result.path).run(None, {"x": np.float32([2.5])}) == [expected]


def test_a_rule_for_an_op_that_has_since_gained_a_mapper_needs_no_replace(op_case):
    case = op_case(paddle.lgamma, [np.float32([1])])
    registered = p2o_ext.register_mapper("lgamma")(lambda g, x: g.op("Sin", x))
    try:
        assert onnx_ops(case.export().path) == {"Sin": 1}
    finally:
        registered.remove()
