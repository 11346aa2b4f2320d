"""Find the lowest opset at which a whole model converts."""

from __future__ import annotations

from dataclasses import replace

from p2o_ext.errors import OptionError
from p2o_ext.lower.conversion import Conversion, convert
from p2o_ext.options import HIGHEST_OPSET, LOWEST_OPSET, Options
from p2o_ext.read.given import GivenModel


def lowest_opset(given: GivenModel, options: Options, asked: Conversion) -> int | None:
    """`asked` is the conversion with `options` as they are."""
    opset = LOWEST_OPSET
    while opset <= HIGHEST_OPSET:
        try:
            attempt = (
                asked if opset == options.opset else convert(given, replace(options, opset=opset))
            )
        except OptionError:  # The target cannot load this opset.
            opset += 1
            continue
        if not attempt.blockers:
            return opset
        needed = [n for blocker in attempt.blockers if (n := blocker.lowest_opset or 0) > opset]
        if not needed and opset >= options.opset:
            break
        opset = max(needed, default=opset + 1 if not asked.blockers else options.opset)
    return None
