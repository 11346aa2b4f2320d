"""Decide whether two arrays agree."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from p2o_ext.builder.value import Array
from p2o_ext.verification.report import OutputCheck

#: Magnitudes from here up may be markers, such as a mask's -1e9, and would excuse any error.
_MARKER = 1e4
#: A row or column is judged by at most this many times its own largest magnitude.
_HEADROOM = 8
#: With fewer values, a row or column may be small by chance.
_TELLING_COUNT = 8
#: The share of their mean magnitude by which a quantised model's results may be off on average.
QUANTIZATION_NOISE = 0.05
#: One row or column of them may be off by this many times as much.
_PART_NOISE = 6


@dataclass(frozen=True)
class Tolerance:
    rtol: float
    atol: float
    #: The share of a tensor's largest magnitude that its large values may leak into its small ones.
    leak: float = 2e-6

    def allowed(self, expected: Array) -> Array:
        """Rounding errors grow with the largest numbers of a result, not with each element."""
        size = _magnitudes(expected)
        scale = size.max(where=size < _MARKER, initial=0)
        return np.asarray(self.atol + self.rtol * np.maximum(size, scale))

    def allowed_by_part(self, expected: Array) -> Array:
        """Tighter where a row, column or channel is small: boxes must not excuse their scores."""
        allowed, size = self.allowed(expected), _magnitudes(expected)
        ordinary = np.where(size < _MARKER, size, 0)
        leak = self.leak * ordinary.max(initial=0)
        for axis in range(size.ndim if size.ndim > 1 else 0):
            others = tuple(other for other in range(size.ndim) if other != axis)
            own, count = ordinary.max(others, keepdims=True), size.size // size.shape[axis]
            if count < _TELLING_COUNT:
                own = np.maximum(own, 1)
            # What little gets through a ReLU is the difference of large numbers.
            is_sparse = np.count_nonzero(size, others, keepdims=True) <= count / 2
            floor = np.where(is_sparse, leak, min(leak, self.rtol))
            bound = np.maximum(self.rtol * np.maximum(_HEADROOM * own, size), floor)
            allowed = np.minimum(allowed, self.atol + bound)
        return allowed


def _magnitudes(array: Array) -> Array:
    return np.asarray(np.abs(np.where(np.isfinite(array), array, 0), dtype=np.float64))


def differences(expected: Array, got: Array) -> Array:
    """Zero between equal infinities and between NaNs; infinite if only one is not finite."""
    with np.errstate(invalid="ignore"):
        gap = np.abs(np.subtract(expected, got, dtype=np.float64))
    same = (expected == got) | (np.isnan(expected) & np.isnan(got))
    return np.where(same, 0, np.where(np.isnan(gap), math.inf, gap))


def compare(
    name: str, expected: Array, got: Array, tolerance: Tolerance, by_part: bool = True
) -> OutputCheck:
    if (expected.dtype, expected.shape) != (got.dtype, got.shape):
        detail = f"{got.dtype} {list(got.shape)}, and Paddle's is "
        return OutputCheck(
            name, math.inf, False, f"{detail}{expected.dtype} {list(expected.shape)}"
        )
    if expected.size == 0:
        return OutputCheck(name, 0.0, True, "empty in both, so no value was compared")
    gaps = differences(expected, got)
    error = float(gaps.max())
    if expected.dtype.kind != "f":
        # A label or a mask's pixel flips at a near tie. A mask's background proves nothing.
        wrong, telling = np.count_nonzero(expected != got), np.count_nonzero(expected | got)
        detail = f"{wrong:,} of {expected.size:,} values differ" if wrong else "equal"
        error = max(error, float(wrong > 0))  # float64 cannot tell all integers apart.
        return OutputCheck(name, error, bool(wrong <= tolerance.rtol * telling), detail)
    finite = np.isfinite(expected)
    if (finite & ~np.isfinite(got)).any():
        detail = "NaN or infinity where Paddle's result is finite"
    elif finite.any():
        detail = f"largest error {error:.3g}, in values up to {np.abs(expected[finite]).max():.3g}"
    else:
        detail = "Paddle's result holds no finite value"
    ok = bool((gaps <= tolerance.allowed(expected)).all())
    if ok and by_part and (beyond := gaps > tolerance.allowed_by_part(expected)).any():
        worst = np.unravel_index(np.where(beyond, gaps, 0).argmax(), gaps.shape)
        detail = (
            f"{got[worst]:.3g} at {list(map(int, worst))}, and Paddle's is {expected[worst]:.3g}, "
            "among values as small"
        )
        return OutputCheck(name, error, False, detail)
    return OutputCheck(name, error, ok, detail)


def compare_by_mean(
    name: str, expected: Array, got: Array, tolerance: Tolerance, by_part: bool = True
) -> OutputCheck:
    """For a quantised model, where one value rounded the other way changes many after it."""
    strict = compare(name, expected, got, tolerance, by_part)
    if strict.ok or not math.isfinite(strict.error):
        return strict
    share = QUANTIZATION_NOISE + tolerance.rtol
    if expected.dtype.kind != "f":
        return compare(name, expected, got, replace(tolerance, rtol=share))
    gaps, size = differences(expected, got), _magnitudes(expected)
    is_marker = size >= _MARKER
    gaps, size = (np.where(is_marker & (gaps <= share * size), 0, x) for x in (gaps, size))
    detail = f"mean error {gaps.mean():.3g}, in quantised values of {size.mean():.3g} on average"
    ok = bool(gaps.mean() <= tolerance.atol + share * size.mean())
    for axis in range(size.ndim if ok and by_part else 0):
        others = tuple(other for other in range(size.ndim) if other != axis)
        count = size.size // size.shape[axis]
        is_telling = np.count_nonzero(size, others) > max(count / 2, _TELLING_COUNT)
        bound = tolerance.atol + _PART_NOISE * share * size.mean(others)
        if (beyond := is_telling & (gaps.mean(others) > bound)).any():
            detail += f", and far more at index {beyond.argmax()} of axis {axis}"
            return OutputCheck(name, strict.error, False, detail)
    return OutputCheck(name, strict.error, ok, detail)
