"""Scale a size as the toolkits do, who round a float64 product such as `w * (48 / h)`.

Where the exact product is a whole or a half number, the float64 one can lie just beside it, and
round the other way. That changes a tensor's shape. Most runtimes have no float64, so the side on
which it lies is worked out in small integers.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from p2o_ext.preprocess.expr import Expr

Rounding = Literal["down", "up", "nearest"]

FLOAT32_BITS, FLOAT64_BITS = 23, 52
#: Some runtimes take integers through float32, so a size times 2^this must stay below 2^24.
_BITS_AT_ONCE = 9
_POWERS_OF_TWO = [2**exponent for exponent in range(24)]


@dataclass(frozen=True)
class Ratio:
    """The float nearest to `numerator / denominator`.

    Scaled by a power of two, the exact quotient is `top / bottom`, from 1 to 2. The float is then
    `(top + error / 2^bits) / bottom`.
    """

    numerator: Expr
    denominator: Expr
    top: Expr
    bottom: Expr
    error: Expr

    @classmethod
    def of(cls, numerator: Expr, denominator: Expr, bits: int = FLOAT64_BITS) -> Ratio:
        top = numerator * _power_of_two_up_to(2 * denominator.ceil_div(numerator) - 1)
        bottom = denominator * _power_of_two_up_to(numerator // denominator)
        rest = top - bottom
        for done in range(0, bits, _BITS_AT_ONCE):  # Long division.
            rest = rest * 2 ** min(_BITS_AT_ONCE, bits - done) % bottom
        error = (2 * rest > bottom).as_int() * bottom - rest
        return cls(numerator, denominator, top, bottom, error)

    def inverse(self) -> Ratio:
        """1 divided by this float64, which is not always the float64 nearest to the exact value."""
        near = Ratio.of(self.denominator, self.numerator)
        # In units of the last bit, the quotient lies at -offset / unit from that float64.
        offset, unit = near.error * self.top + self.error * near.top, self.top * near.bottom
        moved = (2 * offset + unit < 0).as_int() - (2 * offset > unit).as_int()
        error = near.error + moved * near.bottom
        return Ratio(near.numerator, near.denominator, near.top, near.bottom, error)

    def times(self, sizes: Expr, rounding: Rounding) -> Expr:
        """As Python's int, math.ceil and round give it."""
        part = sizes % self.denominator * self.numerator
        whole = sizes // self.denominator * self.numerator + part // self.denominator
        rest = part % self.denominator
        side = self._side_of_product(2 * whole + (rest > 0).as_int())
        if rounding == "down":
            return whole - (2 * rest + side < 0).as_int()
        if rounding == "up":
            return whole + (2 * rest + side > 0).as_int()
        return whole + (4 * (2 * rest - self.denominator) + 2 * side + whole % 2 > 0).as_int()

    def _side_of_product(self, halves: Expr) -> Expr:
        """-1, 0 or 1, for an exact product of so many halves.

        It is 0 unless the error that the ratio brings passes half of the product's last bit.
        """
        brought = 2 * halves * self.error
        above = self.top * _power_of_two_up_to(halves)
        below = self.top * _power_of_two_up_to(halves - 1)
        return (brought > above).as_int() - (brought + below < 0).as_int()


def _power_of_two_up_to(numbers: Expr) -> Expr:
    """The largest that is no more than each, or 1."""
    powers = numbers.like(_POWERS_OF_TWO)
    return 1 + ((2 * powers - 1 < numbers.column()).as_int() * powers).row_sums()
