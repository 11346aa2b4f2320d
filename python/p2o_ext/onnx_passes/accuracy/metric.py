"""The default measure of a model's error on one sample. docs/int8.md describes it for users."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from p2o_ext.builder.value import Array
from p2o_ext.onnx_passes.accuracy.boxes import Detections, detection_error

DEFAULT_TOLERANCE = 0.01
#: Scores that all lie below this say that nothing is there.
_FAINTEST_SCORE = 0.01
#: With fewer values, an output has no spread of its own to measure by.
_FEW_VALUES = 8
_SURE = 0.9
#: A map is read against a threshold at each point. Of classes only the best counts, and logits
#: or features are no decision yet, so the same change does them less harm.
_WEIGHT_OF_CLASSES, _WEIGHT_OF_FEATURES = 0.25, 0.2


def default_metric(float_outputs: Sequence[Array], outputs: Sequence[Array]) -> float:
    """The error of the worst output: 0 if they are equal, and about 1 if they are unrelated."""
    pairs = dict(enumerate(zip(float_outputs, outputs, strict=True)))
    if any(_is_finite(a) and not _is_finite(b) for a, b in pairs.values()):
        return math.inf
    errors = []
    if (expected := Detections.among(float_outputs)) and (got := expected.like(outputs)):
        errors.append(detection_error(expected, got))
        pairs = {i: pair for i, pair in pairs.items() if i not in expected.positions}
    return max([*errors, *(_error(a, b) for a, b in pairs.values())], default=0.0)


def shows_nothing(float_outputs: Sequence[Array]) -> bool:
    """Whether a damaged model would agree with these outputs just as well."""
    if found := Detections.among(float_outputs):
        return not (found.scores >= _FAINTEST_SCORE).any()
    return all(map(_is_blank, float_outputs))


def _is_finite(array: Array) -> bool:
    return bool(np.isfinite(array).all())


def _are_scores(array: Array) -> bool:
    return array.dtype.kind == "f" and bool(array.min() >= 0 and array.max() <= 1)


def _class_axis(array: Array) -> int | None:
    """The axis along which the scores are a distribution."""
    axes = (axis for axis in (-1, 1) if array.ndim > max(axis, 0) and array.shape[axis] > 1)
    return next((axis for axis in axes if np.allclose(array.sum(axis), 1, atol=1e-2)), None)


def _is_blank(array: Array) -> bool:
    if not array.size or not np.isfinite(array).any():
        return True
    if array.size >= _FEW_VALUES and array.min() == array.max():
        return True
    if not _are_scores(array):
        return False
    if (axis := _class_axis(array)) is None:
        return array.size >= _FEW_VALUES and bool(array.max() < _FAINTEST_SCORE)
    best = array.argmax(axis)  # Such as a recogniser's blank, in every frame.
    is_one_class = best.size >= _FEW_VALUES * len(array) and best.min() == best.max()
    return bool(is_one_class and array.max(axis).mean() > _SURE)


def _error(expected: Array, got: Array) -> float:
    if expected.shape != got.shape:
        return 1.0
    if not expected.size:
        return 0.0
    if expected.dtype.kind != "f":
        # A mask's background proves nothing.
        telling = int(np.count_nonzero((expected != 0) | (got != 0)))
        return int(np.count_nonzero(expected != got)) / max(telling, 1)
    if not (finite := np.isfinite(expected)).all():
        return _error(expected[finite], got[finite]) if _is_finite(got[finite]) else math.inf
    gaps = np.abs(np.subtract(expected, got, dtype=np.float64))
    if _are_scores(expected) and expected.size < _FEW_VALUES:
        return float(gaps.mean())
    if _are_scores(expected):
        is_map = _class_axis(expected) is None
        if is_map and expected.max() < _FAINTEST_SCORE:
            return float(gaps.max())
        # Weighted by the scores, or the many that are near 0 would decide.
        weights = np.maximum(expected, np.abs(got), dtype=np.float64)
        return float((gaps * weights).sum() / (weights * weights).sum()) * (
            1 if is_map else _WEIGHT_OF_CLASSES
        )
    centre = np.median(expected) if expected.size >= _FEW_VALUES else 0
    spread = np.abs(expected - centre).sum(dtype=np.float64) or np.abs(expected).sum() or gaps.size
    return float(_WEIGHT_OF_FEATURES * gaps.sum() / spread)
