"""verify in the runtime that a file is meant for."""

import dataclasses
import shutil

import numpy as np
import paddle
import pytest

import p2o_ext
from onnxbase import normal
from p2o_ext.cli import main, report
from p2o_ext.verification import describe, runtime
from p2o_ext.worker.client import TIMEOUT_VARIABLE
from verifying import rule, warm_workers  # noqa: F401


@pytest.fixture
def case(op_case, rng):
    def graph(x):
        y = x.exp().tanh()
        return y.sqrt(), y.argmax(1), y.sum()

    return op_case(graph, [normal(rng, 2, 5)])


def needs(name):
    if not runtime._RUNTIMES[name].is_installed:
        pytest.skip(f"{name} is not installed")
    return runtime._RUNTIMES[name]


@pytest.mark.parametrize("name", ["openvino", "mnn", "opencv"])
def test_a_file_runs_in_its_own_target(case, name):
    title = str(needs(name))
    result = p2o_ext.verify(case.folder, case.export(13, target=name).path)
    assert describe(result).startswith(f"{title} matches Paddle")
    assert "unknown" not in title
    with rule("tanh", lambda g, x: g.op("Sigmoid", x)):
        result = p2o_ext.verify(case.folder, case.export(13).path, runtime=name)
    assert (result.runtime, result.first_divergence.op) == (title, "tanh")


def test_the_op_that_a_runtime_gets_wrong_is_named(op_case):
    needs("mnn")
    feed = {"x0": np.float32([[0.25, 1.25, 2.25, 0.6]])}
    case = op_case(lambda x: (x * 2).round().exp(), [feed["x0"]])
    file = case.export(13).path
    assert p2o_ext.verify(case.folder, file, feed).ok
    assert p2o_ext.verify(case.folder, file, feed, runtime="mnn").first_divergence.op == "round"


def test_tensorrt_builds_the_engine_even_without_a_gpu(case, op_case, rng, capsys):
    needs("tensorrt_rtx")
    words = ["verify", str(case.folder), str(case.export(17).path), "--runtime", "tensorrt_rtx"]
    assert main(words) == 0
    assert "TensorRT for RTX 1." in capsys.readouterr().out
    other = op_case(paddle.nonzero, [normal(rng, 4)])
    with pytest.raises(p2o_ext.ExportError, match="TensorRT for RTX"):
        p2o_ext.verify(other.folder, other.export(17).path, runtime="tensorrt_rtx")


@pytest.mark.parametrize("name", ["tensorrt_rtx", "onnxruntime_cuda"])
def test_numbers_from_the_cpu_are_said_to_be(case, name):
    needs(name)
    if shutil.which("nvidia-smi"):
        pytest.skip("this machine has a GPU")
    result = p2o_ext.verify(case.folder, case.export(17).path, runtime=name)
    assert result.ok
    assert "the numbers are" in result.notes[0]
    assert describe(result).startswith(f"{runtime.ONNXRUNTIME} matches")
    assert "It was not run in" in describe(result)


def test_a_runtime_that_is_missing_or_unknown(case, monkeypatch):
    absent = dataclasses.replace(runtime._RUNTIMES["mnn"], modules=("no_such_module",))
    monkeypatch.setitem(runtime._RUNTIMES, "mnn", absent)
    exported = case.export(13, target="mnn", verify=True)
    assert "'mnn' is not installed, so onnxruntime ran it" in exported.result.warnings[-1]
    verdict = f"verified against Paddle in {runtime.ONNXRUNTIME}, but not run in MNN)"
    assert verdict in report.exported(exported.result)
    for name, message in {"mnn": "needs MNN", "caffe": "'caffe' is not known"}.items():
        with pytest.raises(p2o_ext.ExportError, match=message):
            p2o_ext.verify(case.folder, exported.path, runtime=name)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("os.abort()", "onnxruntime .* crashed"),
        ("time.sleep(600)", "onnxruntime .* did not answer"),
    ],
)
def test_a_runtime_that_crashes_or_hangs_spares_the_caller(
    case, tmp_path, monkeypatch, body, message
):
    file, feed = case.export().path, {"x0": np.ones((2, 5))}
    adapter = tmp_path / "adapter.py"
    adapter.write_text(f"import os, time\ndef load(*_):\n    {body}\n")
    with monkeypatch.context() as patch, pytest.raises(p2o_ext.ExportError, match=message):
        patch.setattr(runtime.Runtime, "adapter", adapter)
        patch.setenv(TIMEOUT_VARIABLE, "0.1" if "sleep" in body else "60")
        p2o_ext.verify(case.folder, file, feed, expected=[0, 0, 0])
    assert p2o_ext.verify(case.folder, file, feed).ok
