import json
import os
import pty
import subprocess
import sys

import onnx
import pytest

from onnxbase import DATA, assert_matches_saved_results, onnx_ops
from p2o_ext.cli import main

MODEL = DATA / "paddle_3.3"
LOOP = DATA / "control_flow.fill_list.pir"


@pytest.fixture
def run(capsys):
    def run_main(*words):
        status = main(list(map(str, words)))
        return (status, *capsys.readouterr())

    return run_main


@pytest.fixture
def file(tmp_path):
    return tmp_path / "out" / "model.onnx"


def options_of(file):
    metadata = {entry.key: entry.value for entry in onnx.load(file).metadata_props}
    return json.loads(metadata["p2o_ext.options"])


def test_export_prints_the_result_and_the_deform_conv_notice(run, file):
    status, out, err = run("export", MODEL, "--save-file", file)

    assert status == 0
    assert f"Wrote {file} (opset 19)" in out
    assert err.startswith("warning: The model uses ONNX DeformConv")
    assert_matches_saved_results(file, MODEL)


def test_flags_mirror_the_keywords(run, file):
    flags = """--opset 18 --without GridSample,Einsum --input-shapes x=1,3,h,8 --input-names x
        --output-names fetch_name_1=logits --no-fold-constants --fp16 --clamp-inf 1e4
        --target onnxruntime-1.24 --no-fuse --verify"""

    status, out, _ = run("export", MODEL, "-o", file, *flags.split())

    assert (status, "verified against Paddle" in out) == (0, True)
    assert options_of(file) == {
        "opset": 18,
        "without": ["Einsum", "GridSample"],
        "input_shapes": {"x": [1, 3, "h", 8]},
        "input_names": ["x"],
        "output_names": {"fetch_name_1": "logits"},
        "fold_constants": False,
        "fp16": True,
        "clamp_inf": 1e4,
        "target": "onnxruntime-1.24",
        "fuse": False,
        "static_shapes": None,
        "cut_before": [],
    }


def test_a_refusal_is_a_message_and_a_status(run, file):
    status, out, err = run("export", LOOP, "--opset", 9, "-o", file)

    assert (status, out) == (1, "")
    assert err.startswith("error: ")
    assert "Export it at opset 11 or higher" in err


def test_export_all_prints_a_summary_and_fails_if_any_model_did(run, copy_model, tmp_path):
    copy_model(folder="all/good")
    (copy_model(folder="all/bad") / "model.pdiparams").unlink()

    status, out, err = run("export-all", tmp_path / "all", "--per-model", '{"good": {"opset": 11}}')

    rows = [line.split()[:3] for line in out.splitlines()[1:]]
    assert rows == [["bad", "FAILED", "-"], ["good", "ok", "11"], ["1", "exported,", "1"]]
    assert (status, "weights of" in err) == (1, True)


def test_inspect_as_tables_and_as_json(run):
    _, text, _ = run("inspect", LOOP, "--opset", 9)
    found = json.loads(run("inspect", MODEL, "--json")[1])

    assert "- while at" in text
    assert "Lowest opset that works: 11" in text
    assert found["inputs"][0]["name"] == "image"
    assert {"op": "deformable_conv", "count": 1, "source": "table", "rung": 19} in found["ops"]
    assert found["blockers"] == []


def test_verify_exits_non_zero_on_a_mismatch(run, file):
    run("export", DATA / "paddle_2.6", "-o", file)
    model = onnx.load(file)
    assert run("verify", DATA / "paddle_2.6", file, "--feed", MODEL / "inputs.npz")[0] == 0

    [node] = [node for node in model.graph.node if node.op_type == "LeakyRelu"]
    node.attribute[0].f = 0.9
    onnx.save(model, file)
    status, out, _ = run("verify", DATA / "paddle_2.6", file)

    assert (status, "leaky_relu" in out) == (1, True)


def test_ops_lists_who_converts_each_op(run):
    rows = {line.split()[0]: line.split()[1:3] for line in run("ops")[1].splitlines()}

    assert (rows["deformable_conv"], rows["while"]) == (["table", "7"], ["table", "11"])
    assert rows["tanh"] == ["table", "7"]
    assert len(json.loads(run("ops", "--json")[1])) == len(rows) - 1


def test_a_plugin_that_fails_is_named(run, tmp_path):
    (tmp_path / "rules.py").write_text("import p2o_ext\np2o_ext.register\n")

    status, _, err = run("ops", "--plugin", tmp_path / "rules.py")

    assert (status, "rules.py raised AttributeError" in err) == (1, True)


@pytest.mark.parametrize("on_terminal", [True, False])
def test_a_plugin_is_loaded_and_a_slow_export_shows_progress_only_on_a_terminal(
    tmp_path, file, on_terminal
):
    plugin, case = tmp_path / "rules.py", DATA / "acme_blend.basic.pir"
    plugin.write_text(
        "import time, p2o_ext\n"
        "@p2o_ext.register_mapper('acme_blend')\n"
        "def blend(g, signal, base, *, alpha):\n"
        "    time.sleep(0.6)\n"
        "    return signal * alpha + base, signal - base\n"
    )
    reader, writer = pty.openpty() if on_terminal else os.pipe()

    words = ["export", case, "-o", file, "--plugin", plugin]
    subprocess.run(
        [sys.executable, "-m", "p2o_ext", *words], stdout=writer, stderr=writer, check=True
    )

    os.close(writer)
    assert (b"Converting" in os.read(reader, 4096)) == on_terminal
    os.close(reader)
    assert_matches_saved_results(file, case)


def test_help_does_not_import_paddle():
    command = [sys.executable, "-X", "importtime", "-m", "p2o_ext", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)

    assert "export-all" in done.stdout
    assert not {"paddle", "paddle2onnx"} & set(done.stderr.split())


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


def test_the_opset_is_raised_only_when_asked_and_then_said(run, file):
    assert run(*stock_flags(LOOP, file, 9))[0] == 1
    assert not file.exists()

    status, _, err = run(*stock_flags(LOOP, file, 9), "--enable_auto_update_opset", "True")

    assert (status, options_of(file)["opset"]) == (0, 11)
    assert "raised the opset from 9 to 11" in err


def test_a_name_that_the_terminal_cannot_show_is_spelt_out(file):
    command = [
        sys.executable,
        "-m",
        "p2o_ext",
        "export",
        MODEL,
        "-o",
        file,
        "--input-names",
        "图像",
    ]
    environment = {**os.environ, "PYTHONIOENCODING": "latin-1"}
    done = subprocess.run(command, capture_output=True, env=environment)

    assert (done.returncode, b"Traceback" in done.stderr) == (0, False)
    assert rb"\u56fe\u50cf" in done.stdout


def test_ctrl_c_during_start_up_gives_no_traceback():
    script = (
        "import runpy, signal, sys\n"
        "def interrupt(event, details):\n"
        "    if event == 'import' and details[0] == 'onnx':\n"
        "        signal.raise_signal(signal.SIGINT)\n"
        "sys.addaudithook(interrupt)\n"
        "runpy.run_module('p2o_ext', run_name='__main__')\n"
    )
    done = subprocess.run([sys.executable, "-c", script, "ops"], capture_output=True, text=True)

    assert (done.returncode, done.stdout, done.stderr) == (130, "", "interrupted\n")
