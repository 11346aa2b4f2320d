"""Answer "where will this run?": for each target, the lowest opset, or what would help."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from p2o_ext.errors import ExportError
from p2o_ext.lower.conversion import convert
from p2o_ext.lower.helpful_cut import helpful_cut
from p2o_ext.lower.lowest_opset import convert_as_asked, lowest_opset, richest_opset
from p2o_ext.options import LOWEST_OPSET, AtLeast, Options, Shapes
from p2o_ext.read.given import GivenModel
from p2o_ext.results import Blocker, TensorInfo
from p2o_ext.targets.profile import find_profile, runtimes


@dataclass(frozen=True)
class Reach:
    target: str
    #: With the options as given. None if the model is blocked.
    lowest_opset: int | None
    blockers: tuple[Blocker, ...] = ()
    #: Flags that have been tried and found to lift every blocker, and the lowest opset with them.
    remedy: str | None = None
    lowest_opset_with_remedy: int | None = None


def reach(given: GivenModel, options: Options, example_shapes: Shapes) -> Iterator[Reach]:
    """`example_shapes` are plausible sizes for the inputs that have open ones."""
    for target in [options.target] if options.target else runtimes():
        try:
            yield _reach_of(given, replace(options, target=target), example_shapes)
        except ExportError as error:  # Such as a graph past the limit, which the others may not be.
            yield Reach(target, None, (Blocker("error", given.name, str(error), None),))


def _reach_of(given: GivenModel, options: Options, shapes: Shapes) -> Reach:
    target = str(options.target)
    chosen, made = convert_as_asked(given, replace(options, opset=AtLeast(LOWEST_OPSET)))
    blockers = (*_open_inputs(target, made.inputs), *made.blockers)
    if not blockers:
        return Reach(target, chosen.opset)
    flags, lowest = _remedy(given, replace(options, opset=richest_opset(target)), shapes, blockers)
    return Reach(target, None, blockers, shlex.join(flags) if lowest else None, lowest)


def _open_inputs(target: str, inputs: Sequence[TensorInfo]) -> Iterator[Blocker]:
    """An export only warns of these, since the target's own converter can still fix them."""
    for end in inputs if "fixed_inputs" in find_profile(target).faults else ():
        if not all(isinstance(size, int) for size in end.shape):
            yield Blocker("input", end.name, "its sizes must be fixed", None)


def _remedy(
    given: GivenModel, options: Options, shapes: Shapes, blockers: Sequence[Blocker]
) -> tuple[list[str], int | None]:
    """Options that change less come first, and a cut last."""
    fixed = replace(options, input_shapes=shapes or options.input_shapes)
    sizes = [f"{name}={','.join(map(str, shape))}" for name, shape in shapes.items()]
    fixing = ["--input-shapes", *sizes] if shapes else []
    trials = [(fixing, fixed)] if shapes else []
    faults = find_profile(options.target).faults
    if options.static_shapes is None and "data_dependent_shapes" not in faults:
        trials.append(([*fixing, "--static-shapes"], replace(fixed, static_shapes=True)))
    left = []
    for flags, trial in trials:
        left.append(convert(given, trial).blockers)
        if not left[-1]:
            return flags, lowest_opset(given, trial)
    if "fixed_inputs" not in faults and (cut := helpful_cut(given, options, blockers)):
        return ["--cut-before", *cut], _lowest_when_cut(given, options, cut)
    if cut := helpful_cut(given, fixed, left[0] if shapes else blockers):
        return [*fixing, "--cut-before", *cut], _lowest_when_cut(given, fixed, cut)
    return [], None


def _lowest_when_cut(given: GivenModel, options: Options, cut: Sequence[str]) -> int | None:
    return lowest_opset(given.cut_before(cut), replace(options, output_names=None))
