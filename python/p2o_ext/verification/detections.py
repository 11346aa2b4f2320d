"""Compare a detector's outputs as sets: near-equal scores swap rows, or cross a threshold."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from p2o_ext.builder.value import Array
from p2o_ext.verification.compare import Tolerance, compare, differences
from p2o_ext.verification.report import OutputCheck

#: A row is a label, a score, and the coordinates of a box or of a quadrilateral.
_TABLE_WIDTHS = (6, 10)
#: The share of detections that may lack a partner, as a multiple of rtol, and at most.
_STRAYS_PER_RTOL, _MOST_STRAYS = 30, 0.1


def compare_detections(
    names: Sequence[str], expected: Sequence[Array], got: Sequence[Array], tolerance: Tolerance
) -> dict[int, OutputCheck]:
    """The checks of those outputs, by position, that describe detections."""
    alike = [
        i
        for i, (theirs, ours) in enumerate(zip(expected, got, strict=True))
        if theirs.ndim == ours.ndim > 0
        and (theirs.dtype, theirs.shape[1:]) == (ours.dtype, ours.shape[1:])
    ]
    keys = _key_outputs({i: expected[i] for i in alike})
    if not keys or len({len(got[i]) for i in keys}) > 1:
        return {}
    lengths = len(expected[keys[0]]), len(got[keys[0]])
    counts = [
        i
        for i in alike
        if i not in keys and _counts(expected[i], lengths[0]) and _counts(got[i], lengths[1])
    ]
    their_rows, our_rows = (_rows(side, keys, counts) for side in (expected, got))
    allowed = np.hstack(
        [np.zeros((len(their_rows), 1)), *(_allowed(expected[i], tolerance) for i in keys)]
    )
    theirs, ours, error = _pair(their_rows, our_rows, allowed)
    strays = min(_STRAYS_PER_RTOL * tolerance.rtol, _MOST_STRAYS)
    most = max(len(their_rows), len(our_rows))
    ok = most - len(ours) <= strays * most
    detail = f"{len(ours)} of Paddle's {len(their_rows)} detections are among {len(our_rows)}"
    if ok:
        error = float(differences(their_rows[theirs], our_rows[ours]).max(initial=0))
        detail += f", with errors up to {error:.3g}"

    checks = {i: OutputCheck(names[i], error, ok, detail) for i in keys}
    for i in alike:
        if i in counts and expected[i].shape == got[i].shape:
            gap = float(differences(expected[i], got[i]).sum())
            detail = f"counts {got[i].tolist()}, and Paddle {expected[i].tolist()}"
            checks[i] = OutputCheck(names[i], gap, gap <= strays * most, detail)
        elif i not in keys and (len(expected[i]), len(got[i])) == lengths:
            # Masks follow their detections. Another output may have that length by chance.
            checks[i] = compare(names[i], expected[i], got[i], tolerance)
            if ours and expected[keys[0]].ndim < 3 and (expected[i].ndim >= 3 or not checks[i].ok):
                checks[i] = compare(names[i], expected[i][theirs], got[i][ours], tolerance)
    return checks


def holds_only_padding(array: Array) -> bool:
    is_table = array.ndim in (2, 3) and array.shape[-1] in _TABLE_WIDTHS
    return is_table and bool((array[..., 0] == -1).all())


def _key_outputs(outputs: dict[int, Array]) -> list[int]:
    """The outputs that tell detections apart: one table, or scores with boxes or masks."""
    for i, array in outputs.items():
        if _is_table(array):
            return [i]
    for scores in (array for array in outputs.values() if array.ndim == 1 and _are_scores(array)):
        fellows = {i: array for i, array in outputs.items() if len(array) == len(scores) > 1}
        has_boxes = any(a.shape[1:] == (4,) and a.dtype.kind == "f" for a in fellows.values())
        has_masks = any(a.ndim == 3 and a.dtype.kind != "f" for a in fellows.values())
        if has_boxes or has_masks:
            return [i for i, array in fellows.items() if array.shape[1:] in ((), (4,))]
    return []


def _are_scores(array: Array) -> bool:
    return array.dtype.kind == "f" and array.size > 0 and bool(((array >= 0) & (array <= 1)).all())


def _is_table(array: Array) -> bool:
    if array.ndim not in (2, 3) or array.shape[-1] not in _TABLE_WIDTHS:
        return False
    labels = array[..., 0]  # -1 marks a row of padding.
    return _are_scores(array[..., 1][labels != -1]) and bool((labels == labels.round()).all())


def _counts(array: Array, rows: int) -> bool:
    """Whether this can be the number of detections in each image."""
    is_whole = array.ndim == 1 and array.dtype.kind == "i"
    return is_whole and bool(array.sum() == rows and (array >= 0).all())


def _as_rows(array: Array) -> Array:
    return array[:, None] if array.ndim == 1 else array.reshape(-1, array.shape[-1])


def _rows(outputs: Sequence[Array], keys: list[int], counts: list[int]) -> Array:
    """A row for each detection: the number of its image, then its keys."""
    first = outputs[keys[0]]
    per_image = outputs[counts[0]] if counts else np.array([len(first)])
    if first.ndim == 3:
        per_image = np.full(len(first), first.shape[1])
    image = np.repeat(np.arange(len(per_image)), per_image)
    return np.hstack([image[:, None], *(_as_rows(outputs[i]) for i in keys)], dtype=np.float64)


def _allowed(key: Array, tolerance: Tolerance) -> Array:
    """Labels must be equal, and scores are not measured against coordinates."""
    rows = _as_rows(key)
    if _is_table(key):
        scores, boxes = tolerance.allowed(rows[:, 1:2]), tolerance.allowed(rows[:, 2:])
        return np.hstack([np.zeros_like(scores), scores, boxes])
    return tolerance.allowed(rows) if key.dtype.kind == "f" else np.zeros(rows.shape)


def _pair(expected: Array, got: Array, allowed: Array) -> tuple[list[int], list[int], float]:
    """Rows paired one to one, and how far a row without a partner is from the nearest."""
    free, pairs = np.ones(len(got), bool), {}
    farthest = 0.0
    for index, (row, bounds) in enumerate(zip(expected, allowed, strict=True)):
        gaps = differences(row, got)
        if (near := free & (gaps <= bounds).all(axis=1)).any():
            distance = (gaps[near] / np.maximum(bounds, 1e-30)).sum(axis=1)
            pairs[index] = int(np.flatnonzero(near)[distance.argmin()])
            free[pairs[index]] = False
        else:
            farthest = max(farthest, float(gaps[free].max(axis=1).min(initial=math.inf)))
    return list(pairs), list(pairs.values()), farthest if len(got) == len(expected) else math.inf
