"""A sample of the op rows in each runtime that is installed. tools/check_profile runs them all."""

import importlib.util
import subprocess
import sys
from functools import partial
from pathlib import Path

import paddle
import pytest

import p2o_ext
from detection_data import pooling_feed
from runtimes.save_cases import save_cases

PACKAGES = {
    "mnn": "MNN",
    "opencv": "cv2",
    "openvino": "openvino",
    "tensorrt_rtx": "tensorrt_rtx_bindings",
}
#: Each meets a quirk of at least one of them.
SAMPLE = """argmax-axes* argsort-* batch_norm-b* bilinear_interp-centres cast-* cumprod-*
conv2d_transpose-attr* gather_nd-* index_add-* pad3d-* put_along_axis-* round-* topk-* tril-*
""".split()


def check_profile(*words):
    command = [sys.executable, "-m", "tools.check_profile", *map(str, words)]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    save_cases(folder, SAMPLE)
    return folder


@pytest.mark.parametrize("target", PACKAGES)
def test_the_sample_is_right_or_refused(cases, target):
    if not importlib.util.find_spec(PACKAGES[target]):
        pytest.skip(f"{PACKAGES[target]} is not installed")
    fixed = ["--fix-shapes"] * (target == "tensorrt_rtx")

    done = check_profile(target, cases, *fixed)

    assert done.returncode == 0, done.stdout + done.stderr
    assert int(done.stdout.partition(" right")[0].rpartition(" ")[2]) >= 25


def roi_align(x, rois, counts):
    return paddle.vision.ops.roi_align(x, rois, counts, 2, sampling_ratio=2)


def truncated_column(x, rois, counts):
    return paddle.concat([counts, rois[:, 1].astype("int32")])


@pytest.mark.parametrize("body", [roi_align, truncated_column])
@pytest.mark.parametrize("target", ["mnn", "openvino"])
def test_in_a_branch(op_case, rng, target, body):
    if not importlib.util.find_spec(PACKAGES[target]):
        pytest.skip(f"{PACKAGES[target]} is not installed")

    def graph(x, rois, counts):
        taken = partial(body, x, rois.abs(), counts)
        return paddle.static.nn.cond(x.sum() > -1e6, taken, lambda: taken() * 2)

    feed = pooling_feed(rng, 8, [5], 9, 9)
    exported = op_case(graph, feed).export(17, target=target)

    named = {tensor.name: x for tensor, x in zip(exported.result.inputs, feed, strict=True)}
    result = p2o_ext.verify(exported.case.folder, exported.path, named)
    assert (result.verdict, target in result.runtime.lower()) == ("matches", True)
