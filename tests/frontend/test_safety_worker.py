"""The worker process, under the conditions of other platforms and locales."""

import os
import shutil
import subprocess
import sys
import types

import psutil
import pytest

import p2o_ext
from onnxbase import DATA
from p2o_ext.read.live import advice
from p2o_ext.worker.client import JobCrashed, Worker


@pytest.fixture
def worker():
    worker = Worker("test")
    yield worker
    worker.stop()


def run_adapter(worker, folder, body):
    adapter = folder / "adapter.py"
    adapter.write_text(f"import os, sys\ndef load(*_):\n    {body}\n", encoding="utf-8")
    files = {"adapter": str(adapter), "model": "", "feed": "", "results": str(folder / "out")}
    return worker.run("run_onnx", settings={}, inputs=[], outputs=[], **files)


def test_an_idle_worker_keeps_no_folder_from_being_deleted(worker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reply = run_adapter(worker, tmp_path, "raise OSError(os.getpid())")
    assert not psutil.Process(int(reply["error"])).cwd().startswith(str(tmp_path))


def test_the_import_path_may_be_longer_than_a_command_line(worker, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, *(f"/{'p' * 200}/{i}" for i in range(1000))])
    reply = run_adapter(worker, tmp_path, "raise OSError(len(sys.path))")
    assert int(reply["error"]) == len(sys.path)


def test_a_crash_in_a_gbk_locale_is_told_in_its_own_words(worker, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "gbk")
    with pytest.raises(JobCrashed, match="内存不足"):
        run_adapter(worker, tmp_path, "print('内存不足', file=sys.stderr, flush=True); os.abort()")


def test_a_chinese_path_on_a_gbk_console(tmp_path):
    model = shutil.copytree(DATA / "paddle_2.6", tmp_path / "模型")
    (scratch := tmp_path / "临时").mkdir()
    settings = {"PYTHONIOENCODING": "gbk", "TMPDIR": str(scratch)}
    command = [
        sys.executable,
        "-m",
        "p2o_ext",
        "export",
        model,
        "-o",
        model / "😀.onnx",
        "--verify",
    ]

    done = subprocess.run(command, env=os.environ | settings, capture_output=True, check=True)

    assert r"模型/\U0001f600.onnx (opset 19, verified against" in done.stdout.decode("gbk")
    assert not list(scratch.glob("*p2o_ext*"))


def test_on_windows_a_chinese_temporary_folder_is_named_as_the_cause(file, tmp_path, monkeypatch):
    def failing(*_):
        raise RuntimeError("Cannot open file")

    (scratch := tmp_path / "张三").mkdir()
    monkeypatch.setattr(advice, "sys", types.SimpleNamespace(platform="win32"))
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    monkeypatch.setattr("paddle.jit.save", failing)
    with pytest.raises(p2o_ext.ExportError, match=r"张三.*which is not ASCII.*set TEMP"):
        p2o_ext.export(abs, input_spec=[1], save_file=file)
