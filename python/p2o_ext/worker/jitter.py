"""Disturb numbers about as much as another order of operations would."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

#: In units of the dtype's precision: errors add up over a model's layers.
_STRENGTH = {"float16": 1, "float32": 16, "float64": 16}
_MOST_SIZES = 64


class Jitter:
    """Seed 0 changes nothing, and -seed disturbs the other way, so a near tie falls both ways."""

    def __init__(self, seed: int, as_half: bool = False) -> None:
        self._as_half = as_half
        self._sign, self._rng = np.sign(seed), np.random.default_rng(abs(seed))

    def __call__(self, array: NDArray[Any]) -> NDArray[Any]:
        if not self._sign or array.dtype.name not in _STRENGTH:
            return array
        # A few round numbers are sizes or ratios, which no runtime gets slightly wrong.
        if array.size <= _MOST_SIZES and not (array.astype(np.float64) * 256 % 1).any():
            return array
        dtype = "float16" if self._as_half else array.dtype.name
        step = self._sign * _STRENGTH[dtype] * float(np.finfo(dtype).eps)
        shares = step * self._rng.uniform(-1, 1, array.shape)
        return np.asarray(array * (1 + shares), array.dtype)
