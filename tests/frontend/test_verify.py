import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import onnx
import paddle
import paddle.nn.functional as F
import pytest

import p2o_ext
from onnxbase import DATA, normal
from p2o_ext import verification
from p2o_ext.verification import describe, divergence
from p2o_ext.worker.client import Worker
from verifying import rule, warm_workers  # noqa: F401


def wrong_tanh():
    return rule("tanh", lambda g, x: g.op("Sigmoid", x))


def chain(x):
    left, right = paddle.split(paddle.exp(x), 2, axis=1)
    return paddle.sin(x), paddle.sqrt(paddle.add(paddle.tanh(left), right))


@pytest.mark.parametrize("version", ["2.6", "3.0", "3.3"])
def test_a_right_export_matches(tmp_path, version):
    folder = DATA / f"paddle_{version}"
    exported = p2o_ext.export(folder, 11, save_file=tmp_path / "m.onnx", verify=True)
    result = p2o_ext.verify(folder, exported, folder / "inputs2.npz")
    assert result.ok
    assert result.first_divergence is None
    assert [output.name for output in result.outputs] == [x.name for x in exported.outputs]
    assert all(0 <= output.error < 1e-4 for output in result.outputs)


def test_the_tolerance_suits_the_file_unless_it_is_given(tmp_path):
    folder = DATA / "paddle_3.3"
    half = p2o_ext.export(folder, save_file=tmp_path / "m.onnx", fp16=True, verify=True, fuse=False)
    strict = p2o_ext.verify(folder, half, rtol=1e-6, atol=0)
    assert not strict.ok
    assert strict.first_divergence.op == "conv2d"
    assert "uses half precision" in describe(strict)


@pytest.mark.parametrize("batch", [2**26, 1])
def test_a_wrong_rule_is_named(op_case, rng, monkeypatch, batch):
    monkeypatch.setattr(divergence, "_MOST_ELEMENTS", batch)
    feed = [normal(rng, 2, 4)]
    case = op_case(chain, feed)
    with wrong_tanh():
        exported = case.export()
    result = p2o_ext.verify(case.folder, exported.path, {"x0": feed[0]})
    assert [output.ok for output in result.outputs] == [True, False]
    error = np.abs(exported.run(feed)[1] - case.run_paddle(feed)[1]).max()
    assert result.outputs[1].error == pytest.approx(error, rel=1e-4)
    assert (result.first_divergence.op, result.first_divergence.unchecked) == ("tanh", ())


@pytest.mark.parametrize("version", ["2.6", "3.3"])
def test_a_wrong_rule_is_named_in_either_format(tmp_path, version):
    folder = DATA / f"paddle_{version}"
    with rule("leaky_relu", lambda g, x, *, negative_slope: g.op("Relu", x)):
        exported = p2o_ext.export(folder, save_file=tmp_path / "m.onnx")
    assert p2o_ext.verify(folder, exported).first_divergence.op == "leaky_relu"


def test_an_export_that_fails_verification_is_not_written(op_case, rng, tmp_path):
    case = op_case(paddle.tanh, [normal(rng, 3)])
    with wrong_tanh(), pytest.raises(p2o_ext.ExportError, match="result differs is tanh"):
        p2o_ext.export(case.folder, save_file=tmp_path / "m.onnx", verify=True)
    assert not (tmp_path / "m.onnx").exists()


def test_a_rule_that_leaves_no_node_is_a_suspect(op_case, rng):
    case = op_case(chain, [normal(rng, 2, 4)])
    with rule("tanh", lambda g, x: x):
        first = p2o_ext.verify(case.folder, case.export().path).first_divergence
    assert first.op == "add"
    assert [place.split(".")[0] for place in first.unchecked] == ["tanh"]


def test_a_bug_inside_a_loop_is_laid_to_the_loop(op_case, rng):
    def graph(x):
        start = [paddle.zeros([1], "int64"), x.exp()]
        loop = paddle.static.nn.while_loop(
            lambda i, h: i < 3, lambda i, h: (i + 1, h.tanh()), start
        )
        return loop[1].sin()

    case = op_case(graph, [normal(rng, 3)])
    with wrong_tanh():
        assert p2o_ext.verify(case.folder, case.export().path).first_divergence.op == "while"


def test_a_file_with_external_data_is_searched_too(op_case, rng, tmp_path):
    weights = {"w": normal(rng, 40, 40)}
    case = op_case(lambda x, w: (x @ w).tanh().exp(), [normal(rng, 2, 40)], weights=weights)
    with wrong_tanh():
        onnx.save(case.export().model, tmp_path / "m.onnx", save_as_external_data=True)
    assert p2o_ext.verify(case.folder, tmp_path / "m.onnx").first_divergence.op == "tanh"


def test_the_command_exits_non_zero_on_a_mismatch(op_case, rng):
    case = op_case(chain, [normal(rng, 2, 4)])
    with wrong_tanh():
        command = [sys.executable, "-m", "p2o_ext", "verify", case.folder, case.export().path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "The first op whose result differs is tanh" in done.stdout + done.stderr


def test_an_lstm_runs_without_its_unsaved_state(tmp_path):
    spec = [paddle.static.InputSpec([None, 5, 3])]
    paddle.jit.save(paddle.nn.LSTM(3, 4), str(tmp_path / "model"), input_spec=spec)
    assert "dropout_state" in (tmp_path / "model.json").read_text()
    assert p2o_ext.verify(tmp_path, p2o_ext.export(tmp_path)).ok


def test_a_feed_may_use_either_name(op_case, rng):
    x, y = normal(rng, 3), normal(rng, 2, 3)
    case = op_case(paddle.subtract, [x, y], dynamic="all")
    options = {"input_names": ["x1", "other"], "input_shapes": {"x0": [3]}, "output_names": ["z"]}
    path = case.export(**options).path
    for feed in ({"x0": x, "x1": y}, {"x1": x.tolist(), "other": y.astype("float64")}):
        [output] = p2o_ext.verify(case.folder, path, feed).outputs
        assert (output.name, output.error) == ("z", 0)


def test_wrong_arguments_are_refused(op_case, rng, tmp_path):
    ids = np.int64([1, 2])
    case = op_case(paddle.abs, [ids])
    path, text = case.export().path, tmp_path / "text"
    text.write_text("neither a feed nor a model")
    other = op_case(paddle.add, [ids, ids]).export().path
    for message, arguments in {
        "has 'x', which is no input. The inputs are 'x0'": {"feed": {"x": ids}},
        "lacks 'x0'": {"feed": {}},
        r"has shape \[3\], and the model takes \[2\]": {"feed": {"x0": [1, 2, 3]}},
        "int64 cannot hold": {"feed": {"x0": [0.5, 1]}},
        "not an array of numbers": {"feed": {"x0": ["a", "b"]}},
        r"not an \.npz file": {"feed": text},
        "feed .* cannot be read": {"feed": tmp_path / "absent.npz"},
        "A sample must be": {"feed": [ids]},
        "rtol must be a finite number": {"rtol": -1},
        "op library .* is not a file": {"op_libraries": ["absent.so"]},
        "not an ONNX model": {"onnx_file": text},
        "absent.onnx cannot be read": {"onnx_file": tmp_path / "absent.onnx"},
        "is not an export of": {"onnx_file": other},
    }.items():
        with pytest.raises(p2o_ext.ExportError, match=message):
            p2o_ext.verify(case.folder, **{"onnx_file": path, **arguments})


@pytest.mark.parametrize(
    ("op", "domain", "message"),
    [
        ("Tan", "", r"lacks ONNX Tan .* without=\['Tan'\]"),
        ("Warp", "acme", "lacks the op acme:Warp"),
    ],
)
def test_an_op_that_onnxruntime_lacks_is_named(op_case, rng, op, domain, message):
    case = op_case(paddle.abs, [normal(rng, 3, dtype="float64")])
    exported = case.export()
    [node] = exported.model.graph.node
    node.op_type, node.domain = op, domain
    exported.model.opset_import.add(domain="acme", version=1)
    onnx.save(exported.model, exported.path)
    with pytest.raises(p2o_ext.ExportError, match=message):
        p2o_ext.verify(case.folder, exported.path)


def test_generated_inputs_that_do_not_fit_ask_for_a_feed(op_case, rng):
    case = op_case(lambda x: x.reshape([-1, 7]), [normal(rng, 7, 7)], dynamic="all")
    with pytest.raises(p2o_ext.ExportError, match=r"generated \(x0 \[2, 16\]\).*give a feed"):
        case.export(verify=True)


def test_generated_ids_fit_the_embedding(op_case, rng):
    weights = {"table": normal(rng, 5, 3)}
    case = op_case(
        lambda ids, table: F.embedding(ids, table),
        [np.int64([[0]])],
        weights=weights,
        dynamic="all",
    )
    assert p2o_ext.verify(case.folder, case.export().path).ok


@pytest.mark.parametrize("kind", ["pir", "legacy"])
def test_deformable_attention_needs_no_library(tmp_path, kind):
    folder = DATA / f"ms_deformable_attn.dynamic.{kind}"
    exported = p2o_ext.export(folder, 11, save_file=tmp_path / "m.onnx", verify=True)
    [output] = p2o_ext.verify(folder, exported, folder / "inputs.npz").outputs
    assert output.ok
    assert output.error < 1e-5


def test_an_op_that_writes_files_is_not_run(op_case, rng):
    case = op_case(paddle.tanh, [normal(rng, 3)])
    path, program = case.export().path, case.folder / "model.json"
    program.write_text(
        json.dumps(json.loads(program.read_text())).replace("1.tanh", "1.save_combine")
    )
    with pytest.raises(p2o_ext.ExportError, match="save_combine, which reaches outside it"):
        p2o_ext.verify(case.folder, path)


@pytest.fixture(scope="module")
def blend_library(tmp_path_factory):
    library, root = tmp_path_factory.mktemp("op") / "acme_blend.so", Path(paddle.__file__).parent
    headers = [root / "include", root / "include/third_party", sysconfig.get_path("include")]
    subprocess.run(
        [
            *("c++", "-std=c++17", "-shared", "-fPIC", "-w", "-o", library),
            *(f"-I{folder}" for folder in headers),
            *(DATA / "acme_blend.cc", f"-L{root / 'base'}", "-l:libpaddle.so"),
        ],
        check=True,
    )
    return library


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
@pytest.mark.parametrize("kind", ["pir", "legacy"])
def test_a_custom_op_runs_from_its_library(tmp_path, blend_library, monkeypatch, kind):
    monkeypatch.setattr(verification, "Worker", Worker)  # A warm one would keep the library.
    folder = DATA / f"acme_blend.basic.{kind}"

    def half_right(g, signal, base, *, alpha):
        return signal * alpha + base, base - signal

    with rule("acme_blend", half_right, inputs=["Signal", "Base"], outputs=["Mixed", "Difference"]):
        exported = p2o_ext.export(folder, save_file=tmp_path / "m.onnx")
    with pytest.raises(p2o_ext.ExportError, match="library of the custom op 'acme_blend'"):
        p2o_ext.verify(folder, exported)
    result = p2o_ext.verify(folder, exported, op_libraries=[blend_library])
    assert [output.ok for output in result.outputs] == [True, False]
    assert result.first_divergence.op == "acme_blend"


LIVE_CUSTOM_OP = """
import sys, paddle, p2o_ext
from paddle.utils.cpp_extension import load_op_meta_info_and_register_op
load_op_meta_info_and_register_op(sys.argv[1])

class Blend(paddle.nn.Layer):
    def forward(self, x):
        return paddle._C_ops._run_custom_op("acme_blend", x, x.exp(), 0.5)

@p2o_ext.register_mapper("acme_blend", inputs=["Signal", "Base"], outputs=["Mixed", "Difference"])
def blend(g, signal, base, *, alpha):
    return signal * alpha + base, signal - base

p2o_ext.export(Blend(), input_spec=paddle.ones([2, 3]), save_file=sys.argv[2])
"""


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_a_live_layer_with_a_custom_op_is_checked_without_naming_its_library(
    tmp_path, blend_library
):
    script, file = tmp_path / "blend.py", tmp_path / "m.onnx"
    script.write_text(LIVE_CUSTOM_OP)
    subprocess.run([sys.executable, script, blend_library, file], check=True)
    assert [entry.name for entry in onnx.load(file).graph.input] == ["x"]
