"""Decide whether two arrays agree."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from p2o_ext.graph.value import Array
from p2o_ext.verification.report import OutputCheck

#: Magnitudes from here up may be markers, such as a mask's -1e9, and would excuse any error.
_MARKER = 1e4


@dataclass(frozen=True)
class Tolerance:
    rtol: float
    atol: float

    def allowed(self, expected: Array) -> Array:
        """Rounding errors grow with the largest numbers of a result, not with each element."""
        size = np.abs(np.where(np.isfinite(expected), expected, 0), dtype=np.float64)
        scale = size.max(where=size < _MARKER, initial=0)
        return np.asarray(self.atol + self.rtol * np.maximum(size, scale))


def differences(expected: Array, got: Array) -> Array:
    """Zero between equal infinities and between NaNs; infinite if only one is not finite."""
    with np.errstate(invalid="ignore"):
        gap = np.abs(np.subtract(expected, got, dtype=np.float64))
    same = (expected == got) | (np.isnan(expected) & np.isnan(got))
    return np.where(same, 0, np.where(np.isnan(gap), math.inf, gap))


def compare(name: str, expected: Array, got: Array, tolerance: Tolerance) -> OutputCheck:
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
    return OutputCheck(name, error, bool((gaps <= tolerance.allowed(expected)).all()), detail)
