"""The error of a detector's results, whatever their order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from p2o_ext.builder.value import Array

#: A row is a label, a score, and the corners of a box or of a quadrilateral.
_TABLE_WIDTHS = (6, 10)
_LEAST_OVERLAP = 0.5
_LONG_LIST = 20
#: With more rows than this, they are a detector's candidates, which have a fixed order.
_MOST_DETECTIONS = 3000


@dataclass(frozen=True)
class Detections:
    """Each field but `outputs` gives positions among a model's outputs."""

    outputs: Sequence[Array]
    #: The table of labels, scores and corners; or else the scores, which then have fellows.
    key: int
    #: The other outputs with an entry for each detection: boxes, labels, masks.
    fellows: tuple[int, ...]
    #: The numbers of detections in each image.
    counts: tuple[int, ...]
    is_table: bool

    @classmethod
    def among(cls, outputs: Sequence[Array]) -> Detections | None:
        for is_table, fits in ((True, _is_table), (False, _is_list_of_scores)):
            for key in (i for i, array in enumerate(outputs) if fits(array)):
                rows = outputs[key].shape[:-1] if is_table else outputs[key].shape
                others = {i: array for i, array in enumerate(outputs) if i != key}
                counts = tuple(i for i, array in others.items() if _are_counts(array, rows))
                fellows = tuple(
                    i for i, x in others.items() if x.shape[: len(rows)] == rows and i not in counts
                )
                found = cls(outputs, key, fellows, counts, is_table)
                if np.prod(rows) <= _MOST_DETECTIONS and (is_table or found._regions() is not None):
                    return found
        return None

    def like(self, outputs: Sequence[Array]) -> Detections | None:
        """The detections in the same places of another run's outputs."""
        if any(outputs[i].ndim != self.outputs[i].ndim for i in self.positions):
            return None
        return Detections(outputs, self.key, self.fellows, self.counts, self.is_table)

    @property
    def positions(self) -> set[int]:
        return {self.key, *self.fellows, *self.counts}

    @property
    def scores(self) -> Array:
        key = self._rows(self.key).astype(np.float64)
        return np.where(key[:, 0] < 0, 0, key[:, 1]) if self.is_table else key  # -1 is padding.

    def groups(self) -> Array:
        """The image and the label of each."""
        leading = self.outputs[self.key].shape[: self._row_axes]
        sizes = self.outputs[self.counts[0]] if self.counts else [leading[-1]] * leading[0]
        image = np.zeros(len(self.scores))
        if (self.counts or len(leading) == 2) and sum(sizes) == len(image):
            image = np.repeat(np.arange(len(sizes)), sizes)
        if self.is_table:
            return np.stack([image, self._rows(self.key)[:, 0]], 1)
        lists = (x for x in map(self._rows, self.fellows) if x.ndim == 1 and x.dtype.kind == "i")
        return np.stack([image, next(lists, image)], 1)

    def overlaps(self, other: Detections) -> Array:
        """The IoU of each with each of the other's."""
        ours, theirs = self._regions(), other._regions()
        assert ours is not None
        assert theirs is not None
        a: Array
        b: Array
        if ours.ndim > 2:
            a, b = (x.reshape(len(x), -1).astype(bool).astype(np.float32) for x in (ours, theirs))
            common, areas = a @ b.T, (a.sum(1), b.sum(1))
        else:
            a, b = (x.reshape(len(x), -1, 2).astype(np.float64) for x in (ours, theirs))
            low, high = (
                np.maximum(a.min(1)[:, None], b.min(1)),
                np.minimum(a.max(1)[:, None], b.max(1)),
            )
            common = (high - low).clip(min=0).prod(-1)
            areas = np.ptp(a, axis=1).prod(-1), np.ptp(b, axis=1).prod(-1)
        union = areas[0][:, None] + areas[1] - common
        return np.asarray(np.divide(common, union, out=np.ones(union.shape), where=union > 0))

    def masks(self) -> list[Array]:
        """Those that come with boxes."""
        regions = self._regions()
        has_boxes = regions is not None and regions.ndim == 2
        return [x for x in map(self._rows, self.fellows) if has_boxes and x.ndim > 2]

    @property
    def _row_axes(self) -> int:
        return self.outputs[self.key].ndim - self.is_table

    def _rows(self, position: int) -> Array:
        array, axes = self.outputs[position], self._row_axes
        return array.reshape(int(np.prod(array.shape[:axes])), *array.shape[axes:])

    def _regions(self) -> Array | None:
        if self.is_table:
            return self._rows(self.key)[:, 2:]
        fellows = list(map(self._rows, self.fellows))
        boxes = (x for x in fellows if x.shape[1:] == (4,) and x.dtype.kind == "f")
        return next(boxes, next((x for x in fellows if x.ndim == 3 and x.dtype.kind != "f"), None))


def detection_error(expected: Detections, got: Detections) -> float:
    """The share of detections that are lost, new or changed. Each counts by its squared score."""
    theirs, ours = expected.scores, got.scores
    if not (len(theirs) and len(ours)):
        return float(max(theirs.max(initial=0), ours.max(initial=0)))
    overlaps = expected.overlaps(got) * (expected.groups()[:, None] == got.groups()).all(-1)
    free, lost, kept = np.ones(len(ours), bool), 0.0, 0.0
    masks = list(zip(expected.masks(), got.masks(), strict=True))
    for i in np.argsort(-theirs, kind="stable"):
        score = np.maximum(theirs[i], ours)
        losses = (1 - overlaps[i]) ** 2 + ((theirs[i] - ours) / score.clip(min=1e-12)) ** 2
        losses = np.where(free & (overlaps[i] >= _LEAST_OVERLAP), losses, np.inf)
        if not np.isfinite(loss := losses[j := losses.argmin()]):
            lost += _above_cut(theirs[i], ours)
            continue
        loss = min(loss + sum(_mask_loss(a[i], b[j]) for a, b in masks), 1)
        free[j], lost, kept = False, lost + loss * score[j] ** 2, kept + (1 - loss) * score[j] ** 2
    lost += _above_cut(ours[free], theirs)
    return float(lost / (lost + kept)) if kept else float(theirs.any() or ours.any())


def _above_cut(missing: Array, found: Array) -> float:
    """A long list ends at a count or a threshold, and what lies at its end may fall either way."""
    real = found[found > 0]
    cut = real.min() if len(real) >= _LONG_LIST else 0
    return float((np.maximum(missing - cut, 0) ** 2).sum())


def _mask_loss(a: Array, b: Array) -> float:
    if a.shape != b.shape:
        return 1.0
    return float(np.abs(a - b.astype(np.float64)).sum() / (np.maximum(a, b).sum() or 1)) ** 2


def _within_unit(array: Array) -> bool:
    return array.dtype.kind == "f" and bool(((array >= 0) & (array <= 1)).all())


def _is_table(array: Array) -> bool:
    if array.ndim not in (2, 3) or array.shape[-1] not in _TABLE_WIDTHS:
        return False
    rows = array[array[..., 0] != -1]
    is_distribution = len(rows) and _within_unit(rows) and np.allclose(rows.sum(-1), 1)
    are_labels = bool((rows[:, 0] == rows[:, 0].round()).all())
    return are_labels and _within_unit(rows[:, 1]) and rows[:, 1].all() and not is_distribution


def _is_list_of_scores(array: Array) -> bool:
    return array.ndim in (1, 2) and _within_unit(array)


def _are_counts(array: Array, rows: tuple[int, ...]) -> bool:
    """A padded table has more rows than its counts say."""
    is_list = array.ndim <= 1 and array.dtype.kind == "i" and bool((array >= 0).all())
    return is_list and array.sum() <= np.prod(rows) and (array.shape != rows or array.size == 1)
