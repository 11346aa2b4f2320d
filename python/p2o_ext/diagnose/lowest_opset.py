"""Find the lowest opset at which a whole model converts."""

from __future__ import annotations

from dataclasses import replace

from p2o_ext.lower.conversion import Conversion
from p2o_ext.options import LOWEST_OPSET, AtLeast, Options
from p2o_ext.pipeline import convert
from p2o_ext.source import ModelSource
from p2o_ext.targets.int8 import FIRST_PER_CHANNEL_OPSET
from p2o_ext.targets.profile import find_profile

#: The newest opset in which no runtime has yet lost a kernel.
_RICHEST_OPSET = 21


def convert_as_asked(source: ModelSource, options: Options) -> tuple[Options, Conversion]:
    """Returns the options with the opset that was chosen.

    If none will do, that is the one at which the fewest blockers are a matter of the opset.
    """
    if not isinstance(options.opset, AtLeast):
        return options, convert(source, options)
    attempts: dict[int, Conversion] = {}

    def at(opset: int) -> tuple[Options, Conversion]:
        chosen = replace(options, opset=opset)
        attempts[opset] = attempts.get(opset) or convert(source, chosen)
        return chosen, attempts[opset]

    loadable = find_profile(options.target).opsets
    opset = max(int(options.opset), loadable[0])
    richest = max(opset, richest_opset(options.target))
    while blockers := at(opset)[1].blockers:
        needed = [n for blocker in blockers if (n := blocker.lowest_opset or 0) > opset]
        if not needed and (opset >= richest or at(richest)[1].blockers):
            return at(max(opset, richest))
        # An op that no opset helps may be blocked by the form that an earlier op takes at this one.
        opset = max(needed, default=opset + 1)
    return at(opset)


def lowest_opset(source: ModelSource, options: Options) -> int | None:
    chosen, conversion = convert_as_asked(source, at_lowest_opset(options))
    return None if conversion.blockers else chosen.opset


def at_lowest_opset(options: Options) -> Options:
    first = FIRST_PER_CHANNEL_OPSET if options.int8 else LOWEST_OPSET
    return replace(uncalibrated(options), opset=AtLeast(first))


def uncalibrated(options: Options) -> Options:
    """For a trial, which asks only whether the ops convert."""
    return replace(options, samples=None, int8=False, metric=None, tolerance=None)


def richest_opset(target: str | None) -> int:
    return min(_RICHEST_OPSET, find_profile(target).opsets[-1])
