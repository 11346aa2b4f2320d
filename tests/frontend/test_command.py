import json
import os
import pty
import shlex
import subprocess
import sys

import onnx
import paddle
import paddle.nn.functional as F
import pytest

from onnxbase import DATA, assert_matches_saved_results, normal, options_of
from p2o_ext.targets.profile import runtimes
from verifying import warm_workers  # noqa: F401

MODEL = DATA / "paddle_3.3"
LOOP = DATA / "control_flow.fill_list.pir"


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
        "int8": False,
        "preprocess": False,
        "tolerance": None,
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


def test_inspect_has_a_row_for_each_target(run):
    text = run("inspect", LOOP)[1]
    rows = {line.split()[0]: line.split()[1:3] for line in text.splitlines() if line}

    assert set(rows) >= set(runtimes())
    assert (rows["onnxruntime"], rows["ncnn"][0]) == (["11", "-"], "none")


def detector(x):
    return paddle.nonzero(F.relu(x) > 0.5)


@pytest.mark.parametrize(
    ("graph", "remedy"),
    [(F.relu, "--input-shapes x0=1,3,640,640"), (detector, "--cut-before")],
)
def test_the_remedy_that_inspect_names_works(run, op_case, rng, graph, remedy):
    folder = op_case(graph, [normal(rng, 1, 3, 4, 4)], dynamic="NHW").folder

    [row] = json.loads(run("inspect", folder, "--target", "ncnn", "--json")[1])["targets"]

    assert (row["lowest_opset"], row["blockers"][0]["op"]) == (None, "input")
    assert remedy in row["remedy"]
    flags = ["--target", "ncnn", "--opset", row["lowest_opset_with_remedy"]]
    assert run("export", folder, *flags, *shlex.split(row["remedy"]))[::2] == (0, "")


@pytest.mark.parametrize(("model", "target", "lowest"), [(MODEL, "tensorrt", 9), (LOOP, "mnn", 11)])
def test_the_lowest_opset_is_found_and_recorded(run, file, model, target, lowest):
    _, out, _ = run("export", model, "-o", file, "--opset", "lowest", "--target", target)

    assert f"(opset {lowest})" in out
    assert onnx.load(file).opset_import[0].version == options_of(file)["opset"] == lowest
    assert_matches_saved_results(file, model)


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


def test_the_model_may_follow_verify(run, file):
    status, out, _ = run("export", "-o", file, "--verify", MODEL)

    assert (status, "verified" in out) == (0, True)
