from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import p2o_ext
from detection_data import awkward_boxes, boxes, distinct_scores, multiclass_nms, tied_scores
from onnxbase import DATA, assert_matches_saved_results

SHARED_AXES = {0: [0, 1], 1: [0, 1, 2]}
ATTRIBUTES = st.fixed_dictionaries(
    {
        "score_threshold": st.sampled_from([0.25, -1.0, 0.0, 0.75]),
        "nms_top_k": st.sampled_from([-1, 0, 1, 7, 140]),
        "keep_top_k": st.sampled_from([-1, 0, 1, 9, 100]),
        "nms_threshold": st.sampled_from([0.25, -0.5, 0.0, 0.5, 0.9, 1.0, 1.5]),
        "normalized": st.booleans(),
        "nms_eta": st.sampled_from([1.0, 0.5, 0.97]),
        "background_label": st.sampled_from([-1, 0, 2]),
    }
)


def shared_feeds(rng, dtype="float32"):
    """With 150 boxes, a class spans two blocks."""
    return [
        [make_boxes(rng, n, m, dtype=dtype), make_scores(rng, n, c, m, dtype=dtype)]
        for make_boxes in (boxes, awkward_boxes)
        for make_scores in (distinct_scores, tied_scores)
        for n, c, m in ((2, 3, 150), (1, 4, 12), (3, 1, 1))
    ]


def per_class_feeds(rng):
    return [
        [make(rng, sum(counts), 3), tied_scores(rng, sum(counts), 3), np.int32(counts)]
        for make in (boxes, awkward_boxes)
        for counts in ([9, 0, 140], [20])
    ]


@settings(max_examples=16)
@given(attributes=ATTRIBUTES, per_class=st.booleans(), seed=st.integers(0, 99))
def test_any_attributes_on_ties_and_degenerate_boxes(op_case, attributes, per_class, seed):
    feeds = (per_class_feeds if per_class else shared_feeds)(np.random.default_rng(seed))
    graph = partial(multiclass_nms, **attributes)

    case = op_case(graph, feeds[0], dynamic=[0] if per_class else SHARED_AXES)

    case.export(11 + seed % 11).assert_matches_paddle(*feeds, tolerance=1e-12)


@pytest.mark.parametrize(
    ("attributes", "without", "dtype", "native"),
    [
        ({"keep_top_k": 20, "nms_top_k": 60}, [], "float32", True),
        ({"keep_top_k": 20}, ["NonMaxSuppression"], "float32", False),
        ({"normalized": False}, [], "float32", False),
        ({"nms_threshold": 0.9, "nms_eta": 0.995}, [], "float32", False),
        ({"keep_top_k": 20}, [], "float64", False),
    ],
)
def test_the_onnx_op_is_used_only_where_it_is_exact(
    op_case, rng, attributes, without, dtype, native
):
    feeds = shared_feeds(rng, dtype)
    case = op_case(partial(multiclass_nms, **attributes), feeds[0], dynamic=SHARED_AXES)

    exported = case.export(11, without=without)

    exported.assert_matches_paddle(*feeds)
    assert ("NonMaxSuppression" in exported.onnx_ops) == native


def test_a_chain_in_which_each_box_suppresses_only_the_next(op_case):
    left = np.arange(300, dtype="float32")
    chain = np.stack([left, 0 * left, left + 2, 0 * left + 1], -1)
    feed = [chain[None], (1 - left / 1000)[None, None]]

    exported = op_case(multiclass_nms, feed).export(11, without=["NonMaxSuppression"])

    exported.assert_matches_paddle(feed)
    assert exported.run(feed)[1].ravel().tolist() == list(range(0, 300, 2))


def test_coordinates_and_scores_that_are_not_finite(op_case, rng):
    feed = [boxes(rng, 1, 40), distinct_scores(rng, 1, 4, 40)]
    feed[0][0, [3, 7, 11], [0, 3, 2]] = np.nan, np.nan, np.inf
    feed[1][0, [0, 1, 2], [5, 6, 8]] = np.nan, np.inf, -np.inf

    op_case(partial(multiclass_nms, keep_top_k=30), feed).export(13).assert_matches_paddle(feed)


@pytest.mark.parametrize("dynamic", [SHARED_AXES, ()])
def test_no_boxes_and_nothing_passes(op_case, rng, dynamic):
    feeds = [[boxes(rng, 2, m), 0.2 * distinct_scores(rng, 2, 3, m)] for m in (0, 5)]

    exported = op_case(multiclass_nms, feeds[0], dynamic=dynamic).export(11)

    exported.assert_matches_paddle(*feeds[: 2 if dynamic else 1])
    assert [x.shape for x in exported.run(feeds[0])] == [(0, 6), (0, 1), (2,)]


def polygons(rng, count, vertices):
    """Stars, many of them concave, and half of them clockwise."""
    turns = (np.arange(vertices) + rng.uniform(0, 0.9, (count, vertices))) / vertices
    angles = 2 * np.pi * turns * rng.choice([-1, 1], (count, 1))
    spokes = rng.uniform(2, 12, (count, vertices, 1)) * np.stack(
        [np.cos(angles), np.sin(angles)], -1
    )
    return (rng.uniform(100, 130, (count, 1, 2)) + spokes).reshape(1, count, -1).astype("float32")


@pytest.mark.parametrize(("vertices", "threshold"), [(4, 0.0), (4, 0.21), (8, 0.3)])
def test_polygons(op_case, rng, vertices, threshold):
    feeds = [[polygons(rng, m, vertices), distinct_scores(rng, 1, 2, m)] for m in (200, 9, 1)]
    if vertices == 4:  # Upright, with sides that coincide.
        upright = awkward_boxes(rng, 1, 60)[..., [0, 1, 2, 1, 2, 3, 0, 3]]
        feeds.append([upright, distinct_scores(rng, 1, 2, 60)])
    graph = partial(multiclass_nms, nms_threshold=threshold, normalized=False)

    op_case(graph, feeds[0], dynamic={0: [1], 1: [2]}).export(11).assert_matches_paddle(*feeds)


def test_images_told_apart_by_lod_are_refused(op_case, rng):
    case = op_case(multiclass_nms, [boxes(rng, 5, 3), distinct_scores(rng, 5, 3)])

    with pytest.raises(p2o_ext.ExportError, match=r"LoD.*rois_num"):
        case.export()


@pytest.mark.parametrize("op", ["multiclass_nms", "multiclass_nms2"])
def test_the_versions_that_paddle_3_has_dropped(tmp_path, op):
    """The second feed of each has no detections."""
    folder = DATA / f"{op}.batch.legacy"

    exported = p2o_ext.export(folder, 11, save_file=tmp_path / "model.onnx")

    assert_matches_saved_results(exported.path, folder)
