import pytest
from paddle.vision import ops

from detection_data import awkward_boxes, boxes, distinct_scores


@pytest.mark.parametrize("without", [[], ["NonMaxSuppression"]])
@pytest.mark.parametrize("threshold", [0.0, 0.5])
def test_boxes_in_their_given_order(op_case, rng, without, threshold):
    feeds = [[make(rng, m)] for make in (boxes, awkward_boxes) for m in (200, 7, 1)]
    case = op_case(lambda x: ops.nms(x, threshold), feeds[0], dynamic=[0])

    for exported in case.at_opsets([11, 21], without=without):
        exported.assert_matches_paddle(*feeds)
        assert ("NonMaxSuppression" in exported.onnx_ops) == (not without)
        assert exported.run([boxes(rng, 0)])[0].shape == (0,)


@pytest.mark.parametrize(("dtype", "legacy"), [("float64", False), ("float32", True)])
def test_boxes_by_score(op_case, rng, dtype, legacy):
    feed = [boxes(rng, 30, dtype=dtype), distinct_scores(rng, 30)]

    case = op_case(lambda x, scores: ops.nms(x, 0.3, scores), feed, legacy=legacy)

    case.assert_matches_paddle(feed, opsets=[11])
