from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paddle.vision import ops

import p2o_ext
from detection_data import boxes, distinct_scores
from onnxbase import DATA, assert_matches_saved_results, normal, uniform

AXES = {0: [0, 2, 3], 1: [0, 2, 3], 2: [0], 3: [0, 1], 4: [0, 1]}
propose = partial(ops.generate_proposals, return_rois_num=True)


def feed(rng, n, h, w, spread=0.5, dtype="float32"):
    return [
        distinct_scores(rng, n, 3, h, w, dtype=dtype),
        spread * normal(rng, n, 12, h, w, dtype=dtype),
        uniform(rng, 30, 70, n, 2, dtype=dtype),
        boxes(rng, h, w, 3, extent=64, dtype=dtype),
        uniform(rng, 0.5, 1, h, w, 3, 4, dtype=dtype),
    ]


@settings(max_examples=10)
@given(
    attributes=st.fixed_dictionaries(
        {
            "pre_nms_top_n": st.sampled_from([150, -1, 0, 5]),
            "post_nms_top_n": st.sampled_from([20, -1, 0, 1]),
            "nms_thresh": st.sampled_from([0.7, 0.2, 1.5]),
            "min_size": st.sampled_from([0.0, 9.0]),
            "eta": st.sampled_from([1.0, 0.98]),
            "pixel_offset": st.booleans(),
        }
    ),
    seed=st.integers(0, 99),
)
def test_any_attributes(op_case, attributes, seed):
    rng = np.random.default_rng(seed)
    feeds = feed(rng, 2, 7, 9), feed(rng, 1, 5, 4, spread=5), feed(rng, 3, 1, 1)

    case = op_case(partial(propose, **attributes), feeds[0], dynamic=AXES)

    case.export(11 + seed % 11).assert_matches_paddle(*feeds)


@pytest.mark.parametrize(
    ("without", "dtype"), [([], "float32"), (["NonMaxSuppression"], "float32"), ([], "float64")]
)
def test_an_image_without_proposals_gets_a_row_of_zeros(op_case, rng, without, dtype):
    inputs = feed(rng, 3, 3, 4, dtype=dtype)
    inputs[2][1] = 2

    exported = op_case(partial(propose, min_size=5.0), inputs).export(11, without=without)

    exported.assert_matches_paddle(inputs)
    assert exported.run(inputs)[2][1] == 1
    assert ("NonMaxSuppression" in exported.onnx_ops) == (dtype == "float32" and not without)


def test_a_threshold_of_zero_turns_off_suppression_and_its_cap(op_case, rng):
    inputs = feed(rng, 1, 3, 4)

    exported = op_case(partial(propose, nms_thresh=0.0, post_nms_top_n=2), inputs).export()

    exported.assert_matches_paddle(inputs)
    assert len(exported.run(inputs)[0]) > 2


def test_version_1_which_paddle_3_has_dropped(tmp_path):
    folder = DATA / "generate_proposals.v1.legacy"

    exported = p2o_ext.export(folder, 11, save_file=tmp_path / "model.onnx")

    assert_matches_saved_results(exported.path, folder)
