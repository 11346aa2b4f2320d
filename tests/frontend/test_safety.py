"""Whatever goes wrong, the earlier output stays, nothing is left, and the next export works."""

import os
import resource
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import paddle
import psutil
import pytest

import p2o_ext
from onnxbase import DATA, assert_matches_saved_results, normal
from p2o_ext import _core
from p2o_ext.worker.client import TIMEOUT_VARIABLE, shared_worker
from p2o_ext.write import serialize

MODEL = DATA / "paddle_3.3"


def workers(parent=None):
    children = (parent or psutil.Process()).children()
    alive = (child for child in children if child.status() != psutil.STATUS_ZOMBIE)
    return [child for child in alive if any("server.py" in word for word in child.cmdline())]


@pytest.fixture
def earlier(tmp_path, monkeypatch):
    """An exported file. After the test it is unchanged and alone, and can be exported again."""
    # An op without a rule goes to paddle2onnx, so that each export uses the worker.
    table = {op: entry for op, entry in _core.table().items() if op != "add"}
    monkeypatch.setattr(_core, "table", lambda: table)
    scratch, file = tmp_path / "tmp", tmp_path / "out" / "model.onnx"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setenv("TMPDIR", str(scratch))
    contents = p2o_ext.export(MODEL, 11, save_file=file).path.read_bytes()
    yield file
    assert (file.read_bytes(), list(file.parent.iterdir())) == (contents, [file])
    assert list(scratch.iterdir()) == []
    monkeypatch.delenv(TIMEOUT_VARIABLE, raising=False)
    assert p2o_ext.export(MODEL, 11, save_file=file).path.read_bytes() == contents


def test_a_second_export_uses_the_same_worker(earlier):
    [worker] = workers()

    p2o_ext.export(DATA / "paddle_2.6", save_file=earlier.parents[1] / "other.onnx")

    assert workers() == [worker]


def test_no_worker_starts_if_the_table_converts_everything(op_case, rng):
    case = op_case(lambda x: paddle.scale(x, 2.0), [normal(rng, 2)])
    shared_worker.stop()

    assert case.export().onnx_ops == {"Mul": 1}
    assert workers() == []


def test_a_killed_worker_is_replaced(earlier):
    [worker] = workers()
    worker.kill()

    p2o_ext.export(MODEL, 11, save_file=earlier)

    assert worker not in workers()


def test_a_worker_that_hangs_is_stopped(earlier, monkeypatch):
    workers()[0].suspend()
    monkeypatch.setenv(TIMEOUT_VARIABLE, "0.3")

    with pytest.raises(p2o_ext.ExportError, match="did not answer"):
        p2o_ext.export(MODEL, 19, save_file=earlier)

    assert workers() == []


def test_ctrl_c_while_waiting_for_the_worker(earlier):
    workers()[0].suspend()
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()

    with pytest.raises(KeyboardInterrupt):
        p2o_ext.export(MODEL, 19, save_file=earlier)


def test_ctrl_c_while_writing(earlier, monkeypatch):
    def interrupted(self):
        yield b"part of a model"
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(serialize.Serialized, "single_file", interrupted)
        p2o_ext.export(MODEL, 19, save_file=earlier)


def test_a_full_disk(earlier):
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8192, limit[1]))
    try:
        for file in (earlier, earlier.parent / "new" / "model.onnx"):
            with pytest.raises(
                p2o_ext.ExportError, match=r"model\.onnx cannot be written.*Free some"
            ):
                p2o_ext.export(MODEL, 13, save_file=file)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_command_cleans_up_on_a_signal(earlier, number):
    plugin = earlier.parents[1] / "stall.py"
    plugin.write_text(
        "import p2o_ext, threading\n"
        "from p2o_ext import _core\n"
        "table = {op: entry for op, entry in _core.table().items() if op != 'add'}\n"
        "_core.table = lambda: table\n"
        "@p2o_ext.register_mapper('softplus', replace=True)\n"
        "def stall(*args, **kwargs):\n"
        "    print(flush=True)\n"
        "    threading.Event().wait(60)\n"
    )
    words = ["export", MODEL, "-o", earlier, "--plugin", plugin]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with psutil.Popen([sys.executable, "-m", "p2o_ext", *words], **pipes) as command:
        command.stdout.readline()
        [worker] = workers(command)
        command.send_signal(number)
        assert (command.stderr.read(), command.wait()) == ("interrupted\n", 130)

    assert not worker.is_running()


def test_threads_and_processes_at_once_write_the_same_bytes(tmp_path):
    script = tmp_path / "unguarded.py"
    script.write_text(
        "import sys, p2o_ext\n"
        "p2o_ext.export(sys.argv[1], 11, save_file=sys.argv[2])\n"
        "assert 'paddle' not in sys.modules\n"
    )
    cases, shared = [MODEL, DATA / "paddle_2.6"], tmp_path / "shared.onnx"
    others = [subprocess.Popen([sys.executable, script, cases[1], shared]) for _ in range(2)]

    def export(number):
        return p2o_ext.export(cases[number % 2], 11, save_file=tmp_path / f"{number}.onnx").path

    with ThreadPoolExecutor(4) as pool:
        files = list(pool.map(export, range(8)))

    assert [other.wait() for other in others] == [0, 0]
    for case, same in zip(cases, (files[::2], [*files[1::2], shared]), strict=True):
        assert len({file.read_bytes() for file in same}) == 1
        assert_matches_saved_results(same[0], case)


def test_a_forked_child_gets_a_worker_of_its_own(earlier):
    [worker] = workers()
    file = earlier.parents[1] / "child.onnx"

    if (child := os.fork()) == 0:
        try:
            p2o_ext.export(MODEL, 11, save_file=file)
        finally:
            shared_worker.stop()
            os._exit(0)
    os.waitpid(child, 0)

    assert (file.read_bytes(), workers()) == (earlier.read_bytes(), [worker])
