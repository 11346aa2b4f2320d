"""Rewrites that make a Program faster, and change its results by no more than rounding."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import partial

from p2o_ext.program import Program
from p2o_ext.program.patterns.constants import Stored
from p2o_ext.program.patterns.deformable_attention import find_deformable_attention
from p2o_ext.program.patterns.draft import Draft
from p2o_ext.program.patterns.formulas import RULES, formula_finder
from p2o_ext.program.patterns.idle_ops import bypass_idle_ops
from p2o_ext.program.patterns.layers import fold_layers
from p2o_ext.program.patterns.made import Folded, Fused, Shortcut
from p2o_ext.program.patterns.shortcuts import Finder, take_shortcuts

__all__ = ["Folded", "Fused", "Shortcut", "fuse"]


def fuse(
    program: Program, weights: Mapping[str, Stored], untouched: Collection[str], for_fp16: bool
) -> Program:
    """A copy of `program`, which stays whole. The op types of `untouched` stay as they are."""
    draft = Draft(program, weights, untouched)
    bypass_idle_ops(draft)
    finders: list[Finder] = [
        partial(find_deformable_attention, draft),
        formula_finder(draft, RULES),
    ]
    take_shortcuts(draft, finders)
    fold_layers(draft, for_fp16)
    return draft.program
