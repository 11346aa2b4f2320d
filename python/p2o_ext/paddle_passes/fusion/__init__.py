"""Rewrites that make a Program faster, and change its results by no more than rounding."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import partial

from p2o_ext.paddle_passes.fusion.attention import find_attention
from p2o_ext.paddle_passes.fusion.constants import Stored
from p2o_ext.paddle_passes.fusion.deformable_attention import find_deformable_attention
from p2o_ext.paddle_passes.fusion.fold_affine import fold_layers
from p2o_ext.paddle_passes.fusion.formulas import formula_finder
from p2o_ext.paddle_passes.fusion.idle_ops import bypass_idle_ops
from p2o_ext.paddle_passes.fusion.made import Folded, Fused, Shortcut
from p2o_ext.paddle_passes.fusion.matching import Matcher
from p2o_ext.paddle_passes.fusion.rewriter import ProgramRewriter
from p2o_ext.paddle_passes.fusion.rotary_embedding import find_rotary_embedding
from p2o_ext.paddle_passes.fusion.shortcuts import Finder, take_shortcuts
from p2o_ext.program import Program
from p2o_ext.targets import Target

__all__ = ["Folded", "Fused", "Shortcut", "fuse"]


def fuse(
    program: Program,
    weights: Mapping[str, Stored],
    untouched: Collection[str],
    target: Target,
    for_fp16: bool,
) -> Program:
    """A copy of `program`, which stays whole. The op types of `untouched` stay as they are."""
    rewriter = ProgramRewriter(program, weights, untouched)
    bypass_idle_ops(rewriter)
    take_shortcuts(rewriter, _finders(rewriter, target, for_fp16))
    fold_layers(rewriter, for_fp16)
    return rewriter.program


def _finders(rewriter: ProgramRewriter, target: Target, for_fp16: bool) -> list[Finder]:
    matcher, present = Matcher(rewriter), {op.name for op in rewriter.program.body.all_ops()}
    finders: list[Finder] = [formula_finder(matcher, present)]
    if "grid_sample" in present:
        finders.append(partial(find_deformable_attention, rewriter))
    if not for_fp16:  # These ops would stay in float32, where their steps need not.
        finders.append(partial(find_attention, matcher, target.has_fast("Attention")))
        if target.has_fast("RotaryEmbedding"):
            finders.append(partial(find_rotary_embedding, rewriter, matcher))
    return finders
