"""Rewrites that make a Program faster, and change its results by no more than rounding."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from p2o_ext.program import Program
from p2o_ext.program.patterns.constants import Stored
from p2o_ext.program.patterns.draft import Draft
from p2o_ext.program.patterns.layers import fold_layers
from p2o_ext.program.patterns.made import Folded, Fused

__all__ = ["Folded", "Fused", "fuse"]


def fuse(
    program: Program, weights: Mapping[str, Stored], untouched: Collection[str], for_fp16: bool
) -> Program:
    """A copy of `program`, which stays whole. The op types of `untouched` stay as they are."""
    draft = Draft(program, weights, untouched)
    fold_layers(draft, for_fp16)
    return draft.program
