"""The ops that patterns put into a program. lower/fused_walk.py converts them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from p2o_ext.paddle_passes.fusion.constants import Constant
from p2o_ext.program import Block, Op

if TYPE_CHECKING:
    from p2o_ext.builder.value import Value
    from p2o_ext.lower.site import Site

Lowering = Callable[["Site"], "Value"]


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


@dataclass(eq=False, kw_only=True)
class Shortcut(Op):
    """Ops that look like a formula. Whether they are one depends on sizes that only the walk knows.

    It has the label and the result of the last, and its operands are all that they read.
    """

    steps: Block
    #: Emits the faster form, or raises Unsupported.
    lower: Lowering
