"""A sample of the op rows in each runtime that is installed. tools/check_profile runs them all."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import paddle
import pytest

import p2o_ext
from detection_data import boxes, distinct_scores, pooling_feed
from runtimes.installed import PACKAGES, require
from runtimes.save_cases import save_cases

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
    require(target)
    fixed = ["--fix-shapes"] * (target == "tensorrt_rtx")

    done = check_profile(target, cases, *fixed)

    assert done.returncode == 0, done.stdout + done.stderr
    assert int(done.stdout.partition(" right")[0].rpartition(" ")[2]) >= 25


def assert_matches_in(target, case, feed):
    require(target)
    exported = case.export(17, target=target)
    named = {tensor.name: x for tensor, x in zip(exported.result.inputs, feed, strict=True)}
    result = p2o_ext.verify(case.folder, exported.path, named)
    assert (result.verdict, target in result.runtime.lower()) == ("matches", True)
    return exported


def roi_align(x, rois, counts):
    return paddle.vision.ops.roi_align(x, rois, counts, 2, sampling_ratio=2)


def truncated_column(x, rois, counts):
    return paddle.concat([counts, rois[:, 1].astype("int32")])


@pytest.mark.parametrize("body", [roi_align, truncated_column])
@pytest.mark.parametrize("target", ["mnn", "openvino"])
def test_in_a_branch(op_case, rng, target, body):
    def graph(x, rois, counts):
        taken = partial(body, x, rois.abs(), counts)
        return paddle.static.nn.cond(x.sum() > -1e6, taken, lambda: taken() * 2)

    feed = pooling_feed(rng, 8, [5], 9, 9)
    assert_matches_in(target, op_case(graph, feed), feed)


def test_duplicate_boxes_decay_in_mnn_as_in_paddle(op_case, rng):
    """An overlap of 1 makes the decay 0 / 0, and MNN's own Equal takes that for a number."""

    def graph(boxes, scores):
        return paddle.vision.ops.matrix_nms(boxes, scores, 0.1, 0.1, -1, 100, background_label=-1)[
            0
        ]

    feed = [boxes(rng, 1, 5, extent=1)[:, np.arange(40) % 5], distinct_scores(rng, 1, 8, 40)]
    assert_matches_in("mnn", op_case(graph, feed), feed)


def test_a_loop_fails_in_opencv_if_its_variable_changes_size(op_case):
    def graph(x, y):
        return paddle.static.nn.while_loop(lambda z: z.max() < 9, lambda z: [z + y], [x])

    same, growing = ([np.ones((n, 2), "f4"), np.ones((3, 2), "f4")] for n in (3, 1))
    case = op_case(graph, same, dynamic=[0])

    exported = assert_matches_in("opencv", case, same)
    assert not exported.result.warnings
    with pytest.raises(Exception, match="Reshape"):
        exported.run(growing)
    case.assert_matches_paddle(same, growing, opsets=[17], static_shapes=True)
