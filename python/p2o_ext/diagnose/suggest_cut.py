"""Find the `cut_before` with which a model that a target refuses would convert."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from p2o_ext.diagnose.lowest_opset import uncalibrated
from p2o_ext.errors import OptionError
from p2o_ext.options import Options
from p2o_ext.pipeline import convert
from p2o_ext.program import Op, Var
from p2o_ext.results import Blocker
from p2o_ext.source import ModelSource


def suggest_cut(source: ModelSource, options: Options, blockers: Sequence[Blocker]) -> list[str]:
    """Empty if there is none. It has been tried, and names op types where those say the same."""
    if not (options.target or options.without or options.static_shapes) or source.whole:
        return []
    places, ops = {blocker.place for blocker in blockers}, source.saved.program.body.ops
    first: list[Op] = []
    behind: set[Var] = set()
    for op in ops:
        labels = {op.label, *(inner.label for block in op.blocks for inner in block.all_ops())}
        follows = not behind.isdisjoint(op.reads())
        if follows or labels & places:
            behind.update(op.results)
            first += [] if follows else [op]
    others = {op.name for op in ops if behind.isdisjoint(op.results)}
    names = list(dict.fromkeys(op.label if op.name in others else op.name for op in first))
    try:
        cut = source.cut_before(names)
        if not cut.whole or all(
            var in cut.saved.program.body.arguments for var in cut.saved.program.body.yields
        ):
            return []
        renamed = replace(uncalibrated(options), input_names=None, output_names=None)
        return [] if convert(cut, renamed).blockers else names
    except OptionError:
        return []
