"""What verify takes for the same result."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from p2o_ext.verification.compare import Tolerance, compare
from p2o_ext.verification.detections import compare_detections

TOLERANCE = Tolerance(1e-3, 1e-6)


@pytest.mark.parametrize(
    ("expected", "got", "ok", "error"),
    [
        ([100.0, 0.0], [100.0, 0.0625], True, 0.0625),
        ([100.0, 0.0], [100.0, 0.25], False, 0.25),
        ([-1e9, 1.0], [-1e9, 2.0], False, 1),
        ([np.nan, np.inf], [np.nan, np.inf], True, 0),
        ([1.0], [np.nan], False, math.inf),
        ([np.inf], [-np.inf], False, math.inf),
        ([1.0], [[1.0]], False, math.inf),
        ([1.0], [1], False, math.inf),
        (5000, 5001, False, 1),
        ([2**60], [2**60 + 1], False, 1),
        ([True, False], [True, True], False, 1),
        ([1] * 2000, [2] + [1] * 1999, True, 1),
        ([1] + [0] * 2000, [0] * 2001, False, 1),
        ([], [], True, 0),
    ],
)
def test_arrays(expected, got, ok, error):
    check = compare("y", np.array(expected), np.array(got), TOLERANCE)
    assert (check.ok, check.error) == (ok, error)


def detections(seed, count=40):
    """A table, the count of each of two images, and masks."""
    rng = np.random.default_rng(seed)
    columns = [rng.integers(0, 3, count), rng.random(count), *rng.uniform(0, 500, (4, count))]
    masks = rng.integers(0, 2, (count, 4, 4))
    return [np.float32(columns).T, np.int32([count // 2, count - count // 2]), masks]


def verdicts(expected, got):
    checks = compare_detections([""] * len(got), expected, got, TOLERANCE)
    return [checks[i].ok for i in range(len(got))]


@given(st.integers(0, 999), st.permutations(range(20)))
def test_the_order_within_an_image_does_not_count(seed, order):
    table, counts, masks = detections(seed)
    order = [*order, *range(20, 40)]
    assert all(verdicts([table, counts, masks], [table[order], counts, masks[order]]))

    def apart(table, masks):
        return [table[:, 0].astype("int64"), table[:, 1], table[:, 2:], masks]

    assert all(verdicts(apart(table, masks), apart(table[order], masks[order])))


def test_one_detection_in_many_may_cross_a_threshold():
    table, counts, masks = expected = detections(0)
    assert all(verdicts(expected, [table[1:], counts - np.int32([1, 0]), masks[1:]]))
    assert not verdicts(expected, [table[2:], counts - np.int32([2, 0]), masks[2:]])[0]
    assert not verdicts(expected, [table[:0], counts * 0, masks[:0]])[0]


@pytest.mark.parametrize(("column", "shift"), [(0, 1), (1, 0.01), (5, 1)])
def test_labels_scores_and_boxes_each_count(column, shift):
    table, counts, masks = expected = detections(0)
    moved = table + np.eye(6, dtype="float32")[column] * shift
    check = compare_detections([""] * 3, expected, [moved, counts, masks], TOLERANCE)[0]
    assert not check.ok
    assert check.error == pytest.approx(shift, rel=1e-3)


def test_detections_belong_to_their_image_and_their_mask():
    table, counts, masks = expected = detections(0)
    assert not verdicts(expected, [table[::-1], counts, masks[::-1]])[0]
    assert verdicts(expected, [table, counts, masks[::-1]]) == [True, True, False]
    order = [1, 0, *range(2, 40)]
    assert verdicts(expected, [table[order], counts, masks]) == [True, True, False]
