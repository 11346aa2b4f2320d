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


class Judge:
    def __init__(self, program: Program, tolerance: Tolerance) -> None:
        self.tolerance = tolerance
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

    def weighed(self, check: OutputCheck, expected: Array, is_generated: bool) -> OutputCheck:
        """Agreement on nothing proves nothing. A user's own feed may mean to find nothing."""
        if not check.ok:
            return check
        if expected.size and not np.isfinite(expected).any():
            return check.in_doubt("give a feed on which it does")
        is_blank = not expected.size or (self._may_detect and holds_only_padding(expected))
        if is_blank and is_generated:
            return check.in_doubt("the model finds nothing in generated inputs, so give a feed")
        return check


def _quantizes(op: Op) -> bool:
    """Whether it rounds to levels, or reads a weight that a runtime may multiply as integers."""
    is_listed = op.name.startswith(("quantize_", "dequantize_", "fake_")) and not op.is_custom
    return is_listed and not op.attributes.get("only_observer")
