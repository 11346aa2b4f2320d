"""The ops that patterns put into a program. lower/fused_walk.py converts them."""

from __future__ import annotations

from dataclasses import dataclass

from p2o_ext.program import Op
from p2o_ext.program.patterns.constants import Constant


@dataclass(eq=False, kw_only=True)
class Folded(Op):
    """A weight that is computed from the model's."""

    contents: Constant


@dataclass(eq=False, kw_only=True)
class Fused(Op):
    """An op of the table in place of several. It has the label and the result of the last."""

    #: Whether it has one more operand, to be added to its result.
    has_bias: bool = False
    #: What was assumed of the first operand: its rank, and the sizes of some axes.
    rank: int | None = None
    sizes: tuple[tuple[int, int], ...] = ()
