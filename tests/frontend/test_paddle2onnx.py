"""p2o_ext in paddle2onnx's place: its flags, its functions and its name."""

import inspect
import subprocess
import sys

import numpy as np
import onnx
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
    options_of,
)

MODEL = DATA / "paddle_3.3"
LOOP = DATA / "control_flow.fill_list.pir"


def stock_flags(folder, file, opset):
    names = ["--model_filename", "model.json", "--params_filename", "model.pdiparams"]
    return ["--model_dir", folder, *names, "--save_file", file, "--opset_version", opset]


def test_a_paddle2onnx_command_line_exports(run, file):
    status, _, err = run(*stock_flags(MODEL, file, 11), "--enable_onnx_checker", "True")

    assert (status, err) == (0, "")
    assert_matches_saved_results(file, MODEL)
    assert "DeformConv" not in onnx_ops(file)


def test_paddle2onnx_flags_are_honoured_or_answered(run, file):
    flags = """--optimize_tool None --export_fp16_model True --deploy_backend tensorrt
        --enable_verbose True --enable_onnx_checker False --external_filename w.bin
        --input_shape_dict {'image':[1,3,8,8]}"""

    status, out, err = run(*stock_flags(MODEL, file, 13), *flags.split())

    expected = {"fold_constants": False, "fp16": True, "target": "tensorrt"}
    assert status == 0
    assert options_of(file).items() >= expected.items()
    assert options_of(file)["input_shapes"] == {"image": [1, 3, 8, 8]}
    assert "deformable_conv" in out
    assert "--enable_onnx_checker has no effect" in err
    assert "--external_filename has no effect" in err
    status, _, err = run(*stock_flags(MODEL, file, 13), "--custom_ops", '{"a": "B"}')
    assert (status, "--plugin FILE.py" in err) == (1, True)


@pytest.mark.parametrize(
    ("given", "names"),
    [("['a', 'b']", ["a", "b"]), ('{"fetch_name_1": "b"}', ["fetch_name_0", "b"])],
)
def test_output_names_are_a_list_or_a_dict(run, file, given, names):
    assert run(*stock_flags(MODEL, file, 11), "--output_names", given)[0] == 0
    assert [output.name for output in onnx.load(file).graph.output] == names


@pytest.mark.parametrize(
    ("model", "flags", "raised"), [(LOOP, [], 11), (MODEL, ["-d", "tensorrt"], 9)]
)
def test_the_opset_is_raised_and_said_unless_that_is_turned_off(run, file, model, flags, raised):
    words = [*stock_flags(model, file, 7), *flags]
    assert run(*words, "--enable_auto_update_opset", "False")[0] == 1
    assert not file.exists()

    status, _, err = run(*words)

    assert (status, options_of(file)["opset"]) == (0, raised)
    assert f"raised the opset from 7 to {raised}" in err


@pytest.mark.parametrize("name", ["export", "dygraph2onnx"])
def test_the_functions_have_the_real_signatures(name):
    def parameters(module):
        found = inspect.signature(getattr(module, name)).parameters.values()
        return [(parameter.name, parameter.default, parameter.kind) for parameter in found]

    assert parameters(p2o_ext.paddle2onnx) == parameters(pytest.importorskip("paddle2onnx"))


@pytest.mark.parametrize("to_file", [False, True])
def test_export_gives_what_the_real_one_gives(op_case, rng, tmp_path, to_file):
    feed, weights = [normal(rng, 2, 3)], {"w": normal(rng, 3, 4)}
    folder = op_case(lambda x, w: F.gelu(x @ w), feed, weights=weights, dynamic="N").folder
    files = str(folder / "model.json"), str(folder / "model.pdiparams")
    seen = []
    for module in (pytest.importorskip("paddle2onnx"), p2o_ext.paddle2onnx):
        file = str(tmp_path / f"{module.__name__}.onnx") if to_file else None
        # Its default optimiser installs packages as it runs.
        returned = module.export(*files, file, 11, optimize_tool="None")
        session = open_session(file or returned)
        ends = [x.name for x in (*session.get_inputs(), *session.get_outputs())]
        opset = onnx.load(file) if file else onnx.load_from_string(returned)
        seen.append(
            (
                type(returned),
                ends,
                opset.opset_import[0].version,
                session.run(None, {"x0": feed[0]}),
            )
        )

    assert seen[1][:3] == seen[0][:3]
    assert_same(seen[1][3], seen[0][3])


def test_export_raises_the_opset_or_refuses(caplog):
    model = onnx.load_from_string(p2o_ext.paddle2onnx.export(LOOP / "model.json", ""))

    assert model.opset_import[0].version == 11
    assert "raised the opset from 7 to 11" in caplog.text
    with pytest.raises(p2o_ext.ExportError, match="opset 11"):
        p2o_ext.paddle2onnx.export(LOOP / "model.json", "", auto_upgrade_opset=False)
    with pytest.raises(p2o_ext.ExportError, match="missing"):
        p2o_ext.paddle2onnx.export(MODEL / "model.json", "absent.pdiparams")


def test_dygraph2onnx_passes_its_settings_on(file, rng):
    layer, x = paddle.nn.Linear(3, 2), normal(rng, 4, 3)
    spec = [paddle.static.InputSpec([None, 3], name="x")]

    p2o_ext.paddle2onnx.dygraph2onnx(layer, file, spec, enable_optimization=False, clip_extra=True)

    assert (options_of(file)["opset"], options_of(file)["fold_constants"]) == (9, False)
    assert_same(open_session(file).run(None, {"x": x}), [np.array(layer(paddle.to_tensor(x)))])


#: Does what PaddleX and Paddle do to reach paddle2onnx.
CLIENT = """
import importlib.metadata, subprocess, sys
import paddle
assert importlib.metadata.version("paddle2onnx")
subprocess.check_call(["paddle2onnx", *sys.argv[2:]])
paddle.onnx.export(paddle.nn.Linear(3, 2), sys.argv[1], [paddle.static.InputSpec([None, 3])])
sys.exit(7)
"""


def test_as_paddle2onnx_serves_the_program_and_the_module(run, file, tmp_path):
    client = [sys.executable, "-c", CLIENT, tmp_path / "live", *stock_flags(LOOP, file, 7)]

    assert run("as-paddle2onnx", *client)[0] == 7

    assert_matches_saved_results(file, LOOP)
    assert onnx.load(tmp_path / "live.onnx").producer_name == "p2o_ext"
    assert run("as-paddle2onnx", "no-such-program")[0] == 1


def test_an_export_of_a_saved_model_imports_no_paddle_and_starts_no_process(tmp_path):
    script = (
        "import sys\n"
        "def watch(event, details):\n"
        "    assert event not in ('subprocess.Popen', 'os.fork', 'os.posix_spawn'), details\n"
        "sys.addaudithook(watch)\n"
        "import p2o_ext\n"
        "for model in sys.argv[2:]:\n"
        "    p2o_ext.export(model, save_file=sys.argv[1])\n"
        "assert not {'paddle', 'paddle2onnx', 'onnxruntime'} & set(sys.modules)\n"
    )
    models = [MODEL, DATA / "paddle_2.6", DATA / "paddle1_control_flow"]

    subprocess.run([sys.executable, "-c", script, tmp_path / "m.onnx", *models], check=True)
