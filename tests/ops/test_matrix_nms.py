import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paddle.vision import ops

from detection_data import awkward_boxes, boxes, distinct_scores
from onnxbase import assert_same

AXES = {0: [0, 1], 1: [0, 1, 2]}
DEFAULTS = {"score_threshold": 0.2, "post_threshold": 0.1, "nms_top_k": -1, "keep_top_k": -1}


def matrix_nms(**attributes):
    return lambda *inputs: ops.matrix_nms(*inputs, **DEFAULTS | attributes, return_index=True)


@settings(max_examples=16)
@given(
    attributes=st.fixed_dictionaries(
        {
            "score_threshold": st.sampled_from([0.2, -1.0, 0.0, 0.7]),
            "post_threshold": st.sampled_from([0.1, 0.0, 0.5]),
            "nms_top_k": st.sampled_from([-1, 1, 7, 100]),
            "keep_top_k": st.sampled_from([-1, 0, 1, 9, 100]),
            "use_gaussian": st.booleans(),
            "gaussian_sigma": st.sampled_from([2.0, 0.5]),
            "background_label": st.sampled_from([-1, 0, 2]),
            "normalized": st.booleans(),
        }
    ),
    seed=st.integers(0, 99),
)
def test_any_attributes_on_degenerate_boxes(op_case, attributes, seed):
    rng = np.random.default_rng(seed)
    feeds = [  # With 150 boxes, a class spans three blocks.
        [make(rng, n, m), distinct_scores(rng, n, c, m)]
        for make in (boxes, awkward_boxes)
        for n, c, m in ((2, 3, 150), (1, 4, 12), (3, 1, 1), (2, 2, 0))
    ]

    case = op_case(matrix_nms(**attributes), feeds[0], dynamic=AXES)

    case.export(11 + seed % 11).assert_matches_paddle(*feeds, tolerance=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_decay_raises_negative_scores(op_case, rng, dtype):
    feed = [boxes(rng, 1, 90, dtype=dtype), -distinct_scores(rng, 1, 3, 90, dtype=dtype)]
    graph = matrix_nms(score_threshold=-0.9, post_threshold=-0.3, keep_top_k=40)

    op_case(graph, feed).export(11).assert_matches_paddle(feed)


def test_equal_scores_go_by_class_and_box(op_case):
    apart = np.float32([[[3 * i, 0, 3 * i + 1, 1] for i in range(3)]])
    feed = [apart, np.full((1, 2, 3), 0.5, "float32")]

    rows, _, index = op_case(matrix_nms(keep_top_k=4, background_label=-1), feed).export().run(feed)

    assert_same([rows[:, 0], index[:, 0]], [np.float32([0, 0, 0, 1]), np.int32([0, 1, 2, 0])])
