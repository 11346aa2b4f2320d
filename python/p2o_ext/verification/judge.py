"""Compare a model's outputs, each by the rule that suits it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from p2o_ext.builder.value import Array
from p2o_ext.program import Op, Program
from p2o_ext.verification.compare import QUANTIZATION_NOISE, Tolerance, compare, compare_by_mean
from p2o_ext.verification.detections import compare_detections, holds_only_padding
from p2o_ext.verification.report import OutputCheck

#: Only a model with an op that has one of these in its name can be a detector.
_SELECTING = ("nms", "topk", "argsort", "proposals")
#: Below this, the usual atol allows more than the usual rtol does.
FAINT = 1e-3
#: A few zeros may well be labels.
_MOST_LABELS = 16


class Judge:
    def __init__(self, program: Program, tolerance: Tolerance, faint: float = FAINT) -> None:
        """An output shows nothing unless some magnitude in it is above `faint`."""
        self.tolerance, self._faint = tolerance, faint
        names = {op.name for op in program.body.all_ops()}
        self._may_detect = any(part in name for name in names for part in _SELECTING)
        is_quantized = any(map(_quantizes, program.body.all_ops()))
        self._compare = compare_by_mean if is_quantized else compare
        self._for_detections = replace(
            tolerance, rtol=tolerance.rtol + QUANTIZATION_NOISE * is_quantized
        )

    def outputs(
        self, names: Sequence[str], expected: Sequence[Array], got: Sequence[Array]
    ) -> list[OutputCheck]:
        as_sets = (
            compare_detections(names, expected, got, self._for_detections)
            if self._may_detect
            else {}
        )
        return [
            as_sets.get(i) or self._compare(*sides, self.tolerance)
            for i, sides in enumerate(zip(names, expected, got, strict=True))
        ]

    def intermediate(self, expected: Array, got: Array) -> OutputCheck:
        return self._compare("", expected, got, self.tolerance, by_part=False)

    def is_blank(self, output: Array) -> bool:
        """Whether a model that always gave zeros, or found nothing, would come near it."""
        if self._may_detect and holds_only_padding(output):
            return True
        if output.dtype.kind != "f":
            return not output.any()
        return not (np.abs(output[np.isfinite(output)]) > self._faint).any()

    def shows_nothing(self, outputs: Sequence[Array]) -> bool:
        are_labels = (x.dtype.kind != "f" and 0 < x.size <= _MOST_LABELS for x in outputs)
        return all(map(self.is_blank, outputs)) and not all(are_labels)

    def weighed(
        self, checks: Sequence[OutputCheck], expected: Sequence[Array], is_generated: bool
    ) -> list[OutputCheck]:
        """Agreement on nothing proves nothing. In a real sample, one output may well be empty."""
        shows_nothing, weighed = self.shows_nothing(expected), []
        for check, output in zip(checks, expected, strict=True):
            is_empty = not output.size or (self._may_detect and holds_only_padding(output))
            if check.ok and output.size and not np.isfinite(output).any():
                check = check.in_doubt("give samples on which it does")
            elif check.ok and is_generated and (shows_nothing or is_empty):
                check = check.in_doubt("it is blank on all generated inputs, so give real samples")
            elif check.ok and shows_nothing:
                check = check.in_doubt("no output shows anything, so give other samples")
            weighed.append(check)
        return weighed


def _quantizes(op: Op) -> bool:
    """Whether it quantises, or reads a weight that a runtime may multiply as integers."""
    is_listed = op.name.startswith(("quantize_", "dequantize_", "fake_")) and not op.is_custom
    only_scales = op.attributes.get("qmax") == 1  # A weight that is merely stored as integers.
    return is_listed and not (only_scales or op.attributes.get("only_observer"))
