"""Answer "where will this run?": for each target, the lowest opset, or what would help."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from p2o_ext.diagnose.lowest_opset import (
    at_lowest_opset,
    convert_as_asked,
    lowest_opset,
    richest_opset,
    uncalibrated,
)
from p2o_ext.diagnose.messages import shape_words
from p2o_ext.diagnose.suggest_cut import suggest_cut
from p2o_ext.errors import ExportError
from p2o_ext.options import Options, Shapes
from p2o_ext.pipeline import convert
from p2o_ext.results import Blocker
from p2o_ext.source import ModelSource
from p2o_ext.targets import resolve_target
from p2o_ext.targets.int8 import int8_form
from p2o_ext.targets.profile import find_profile, runtimes


@dataclass(frozen=True)
class Compatibility:
    target: str
    #: With the options as given. None if the model is blocked.
    lowest_opset: int | None
    blockers: tuple[Blocker, ...] = ()
    #: Flags that have been tried and found to lift every blocker, and the lowest opset with them.
    remedy: str | None = None
    lowest_opset_with_remedy: int | None = None


def compatibility(
    source: ModelSource, options: Options, example_shapes: Shapes
) -> Iterator[Compatibility]:
    """`example_shapes` are plausible sizes for the inputs that have open ones."""
    for target in [options.target] if options.target else runtimes():
        try:
            yield _compatibility_with(source, replace(options, target=target), example_shapes)
        except ExportError as error:  # Such as a graph past the limit, which the others may not be.
            yield Compatibility(target, None, (Blocker("error", source.name, str(error), None),))


def _compatibility_with(source: ModelSource, options: Options, shapes: Shapes) -> Compatibility:
    target = str(options.target)
    if options.int8 and not int8_form(resolve_target(target, richest_opset(target), ())):
        return Compatibility(target, None, (Blocker("int8", "model", "it runs no int8", None),))
    chosen, conversion = convert_as_asked(source, at_lowest_opset(options))
    blockers = conversion.blockers
    if not blockers:
        return Compatibility(target, chosen.opset)
    flags, lowest = _remedy(source, replace(options, opset=richest_opset(target)), shapes, blockers)
    return Compatibility(target, None, blockers, shlex.join(flags) if lowest else None, lowest)


def _remedy(
    source: ModelSource, options: Options, shapes: Shapes, blockers: Sequence[Blocker]
) -> tuple[list[str], int | None]:
    """Options that change less come first, and a cut last."""
    fixed = replace(options, input_shapes=shapes or options.input_shapes)
    fixing = ["--input-shapes", *shape_words(shapes)] if shapes else []
    trials = [(fixing, fixed)] if shapes else []
    quirks = find_profile(options.target).quirks
    if options.static_shapes is None and "data_dependent_shapes" not in quirks:
        trials.append(([*fixing, "--static-shapes"], replace(fixed, static_shapes=True)))
    left = []
    for flags, trial in trials:
        left.append(convert(source, uncalibrated(trial)).blockers)
        if not left[-1]:
            return flags, lowest_opset(source, trial)
    if "fixed_inputs" not in quirks and (cut := suggest_cut(source, options, blockers)):
        return ["--cut-before", *cut], _lowest_when_cut(source, options, cut)
    if cut := suggest_cut(source, fixed, left[0] if shapes else blockers):
        return [*fixing, "--cut-before", *cut], _lowest_when_cut(source, fixed, cut)
    return [], None


def _lowest_when_cut(source: ModelSource, options: Options, cut: Sequence[str]) -> int | None:
    return lowest_opset(source.cut_before(cut), replace(options, output_names=None))
