"""A sample of the op rows in each runtime that is installed. tools/check_profile runs them all."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGES = {
    "mnn": "MNN",
    "opencv": "cv2",
    "openvino": "openvino",
    "tensorrt_rtx": "tensorrt_rtx_bindings",
}
#: Each meets a fault of at least one of them.
SAMPLE = """argmax-axes* argsort-* batch_norm-b* bilinear_interp-centres cast-* cumprod-*
conv2d_transpose-attr* gather_nd-* index_add-* pad3d-* put_along_axis-* round-* topk-* tril-*
""".split()


def check_profile(*words):
    command = [sys.executable, "-m", "tools.check_profile", *map(str, words)]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)


@pytest.mark.parametrize("target", PACKAGES)
def test_the_sample_is_right_or_refused(tmp_path, target):
    if not importlib.util.find_spec(PACKAGES[target]):
        pytest.skip(f"{PACKAGES[target]} is not installed")
    fixed = ["--fix-shapes"] * (target == "tensorrt_rtx")

    done = check_profile(target, "--cache", tmp_path, *fixed, "--only", *SAMPLE)

    assert done.returncode == 0, done.stdout + done.stderr
    assert int(done.stdout.partition(" right")[0].rpartition(" ")[2]) >= 25
