import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("GLOG_minloglevel", "2")

import gc
import itertools
import shutil
import signal
import zlib

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("onnxbase")

from onnxbase import DATA, Case  # noqa: E402
from p2o_ext.cli import main  # noqa: E402

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# A shell makes its background jobs ignore Ctrl-C, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def rng(request):
    """Seeded by the test's name."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture
def op_case(tmp_path):
    """Makes Cases, each in a folder of its own."""
    numbers = itertools.count()
    return lambda *args, **kwargs: Case(tmp_path / f"case{next(numbers)}", *args, **kwargs)


@pytest.fixture
def copy_model(tmp_path):
    """Copies the files of the model that a version of Paddle saved, under another stem."""

    def copy(version="3.3", folder="model", stem="model"):
        target = tmp_path / folder
        target.mkdir(parents=True, exist_ok=True)
        for file in (DATA / f"paddle_{version}").glob("model.*"):
            shutil.copyfile(file, target / f"{stem}{file.suffix}")
        return target

    return copy


@pytest.fixture
def run(capsys):
    """Runs the command in this process, and returns its status, output and errors."""

    def run_main(*words):
        status = main(list(map(str, words)))
        return (status, *capsys.readouterr())

    return run_main


@pytest.fixture
def file(tmp_path):
    """Where to save an export."""
    return tmp_path / "out" / "model.onnx"


def pytest_collection_finish():
    gc.freeze()  # Or every full collection searches all of Paddle's modules.
