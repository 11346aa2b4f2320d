"""Choose an activation's scale and zero point by the error that they cause."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from p2o_ext.builder.value import Array

#: A bin holds the floats that agree but for this many last bits, so no range is needed beforehand.
_DROPPED_BITS = 17
_BINS = 1 << (32 - _DROPPED_BITS)
_MOST_VALUES_COUNTED = 1 << 17
#: The shares of the extremes that are tried as the ends of the range.
_SHARES = np.geomspace(1, 0.2, 24)
_LEAST_SCALE = 1e-12


@dataclass(frozen=True)
class Quantization:
    scale: float
    zero_point: int
    is_signed: bool = False


class Histogram:
    def __init__(self) -> None:
        self._counts = np.zeros(_BINS, np.int64)

    def add(self, x: Array, rng: np.random.Generator) -> None:
        values = x.ravel()
        if values.size > _MOST_VALUES_COUNTED:
            # An odd stride does not keep to one column of a map.
            stride = values.size // _MOST_VALUES_COUNTED | 1
            values = values[rng.integers(stride) :: stride]
        self._counts += np.bincount(values.view(np.uint32) >> _DROPPED_BITS, minlength=_BINS)

    def _bins(self) -> tuple[Array, Array]:
        """The outer edge of each bin that is not empty, and its count."""
        [used] = np.nonzero(self._counts)
        bits = ((used + 1 << _DROPPED_BITS) - 1).astype(np.uint32)
        edges = np.where(bits << 1 >> _DROPPED_BITS + 1, bits.view(np.float32), 0)
        return edges.astype(np.float64), self._counts[used]

    @property
    def is_usable(self) -> bool:
        edges = self._bins()[0]
        return bool(np.isfinite(edges).all() and edges.any())

    @property
    def peak(self) -> float:
        return float(np.abs(self._bins()[0]).max(initial=0))

    def best_range(self, floor: float, ceiling: float, symmetric: bool) -> tuple[float, float]:
        """Of least squared error. Values beyond `floor` or `ceiling` count as those."""
        edges, counts = self._bins()
        values = edges.clip(floor, ceiling)
        lows, highs = min(values.min(), 0) * _SHARES, max(values.max(), 0) * _SHARES
        if symmetric:
            lows = -(highs := np.maximum(highs, -lows))
        below = (lows[:, None] - values).clip(min=0) ** 2 @ counts
        above = (values - highs[:, None]).clip(min=0) ** 2 @ counts
        rounding = ((highs - lows[:, None]) / 255) ** 2 / 12 * counts[values != 0].sum()
        errors = below[:, None] + above + rounding
        if symmetric:
            i = j = errors.diagonal().argmin()
        else:
            i, j = np.unravel_index(errors.argmin(), errors.shape)
        return float(lows[i]), float(highs[j])


def signed(high: float) -> Quantization:
    return Quantization(max(high / 127, _LEAST_SCALE), 0, is_signed=True)


def unsigned(low: float, high: float) -> Quantization:
    scale = max((high - low) / 255, _LEAST_SCALE)
    return Quantization(scale, round(-low / scale))
