"""Compare a model's outputs, each by the rule that suits it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from p2o_ext.builder.value import Array
from p2o_ext.onnx_passes.accuracy.metric import DEFAULT_TOLERANCE, default_metric, shows_nothing
from p2o_ext.program import Op, Program
from p2o_ext.verification.compare import QUANTIZATION_NOISE, Tolerance, compare, compare_by_mean
from p2o_ext.verification.detections import compare_detections, holds_only_padding
from p2o_ext.verification.report import OutputCheck

#: Only a model with an op that has one of these in its name can be a detector.
_SELECTING = ("nms", "topk", "argsort", "proposals")
#: A few zeros may well be labels.
_MOST_LABELS = 16
#: In half precision, single values may be off by this share if the output as a whole is near.
_PEAK_ERROR = 0.1


class Judge:
    def __init__(
        self, program: Program, tolerance: Tolerance, faint: float, is_lossy: bool = False
    ) -> None:
        """An output shows nothing unless some magnitude in it is above `faint`.

        `is_lossy`: the export has lowered the precision, and the user has set no tolerance.
        """
        self.tolerance, self._faint, self.is_lossy = tolerance, faint, is_lossy
        names = {op.name for op in program.body.all_ops()}
        self._may_detect = any(part in name for name in names for part in _SELECTING)
        is_quantized = any(map(_quantizes, program.body.all_ops()))
        self._compare = compare_by_mean if is_quantized else compare
        self._noise = QUANTIZATION_NOISE * is_quantized

    def outputs(
        self, names: Sequence[str], expected: Sequence[Array], got: Sequence[Array]
    ) -> list[OutputCheck]:
        checks = self._checks(names, expected, got, self.tolerance)
        if self.is_lossy and not all(check.ok for check in checks):
            wider = replace(self.tolerance, rtol=_PEAK_ERROR)
            lenient = self._checks(names, expected, got, wider)
            if all(x.ok for x in lenient) and default_metric(expected, got) <= DEFAULT_TOLERANCE:
                return [
                    x if x.ok else replace(y, detail=f"{y.detail}, but near as a whole")
                    for x, y in zip(checks, lenient, strict=True)
                ]
        return checks

    def _checks(
        self,
        names: Sequence[str],
        expected: Sequence[Array],
        got: Sequence[Array],
        tolerance: Tolerance,
    ) -> list[OutputCheck]:
        for_detections = replace(tolerance, rtol=tolerance.rtol + self._noise)
        as_sets = (
            compare_detections(names, expected, got, for_detections) if self._may_detect else {}
        )
        return [
            as_sets.get(i) or self._compare(*sides, tolerance)
            for i, sides in enumerate(zip(names, expected, got, strict=True))
        ]

    def intermediate(self, expected: Array, got: Array) -> OutputCheck:
        return self._compare("", expected, got, self.tolerance, by_part=False)

    def count_blank(self, outputs: Sequence[Array]) -> int:
        return len(outputs) if self.shows_nothing(outputs) else sum(map(self._is_blank, outputs))

    def _is_blank(self, output: Array) -> bool:
        """Whether a model that always gave zeros, or found nothing, would come near it."""
        if self._may_detect and holds_only_padding(output):
            return True
        if output.dtype.kind != "f":
            return not output.any()
        return not (np.abs(output[np.isfinite(output)]) > self._faint).any()

    def shows_nothing(self, outputs: Sequence[Array]) -> bool:
        if self.is_lossy and shows_nothing(outputs):  # A wide tolerance needs clearer outputs.
            return True
        are_labels = (x.dtype.kind != "f" and 0 < x.size <= _MOST_LABELS for x in outputs)
        return all(map(self._is_blank, outputs)) and not all(are_labels)

    def weighed(
        self, checks: Sequence[OutputCheck], expected: Sequence[Array], is_generated: bool
    ) -> list[OutputCheck]:
        """Agreement on nothing proves nothing. In a real sample, one output may well be empty."""
        is_blank, weighed = self.shows_nothing(expected), []
        for check, output in zip(checks, expected, strict=True):
            is_empty = not output.size or (self._may_detect and holds_only_padding(output))
            if check.ok and output.size and not np.isfinite(output).any():
                check = check.in_doubt("give samples on which it does")
            elif check.ok and is_generated and (is_blank or is_empty):
                check = check.in_doubt("it is blank on all generated inputs, so give real samples")
            elif check.ok and is_blank:
                check = check.in_doubt("no output shows anything, so give other samples")
            weighed.append(check)
        return weighed


def _quantizes(op: Op) -> bool:
    """Whether it quantises, or reads a weight that a runtime may multiply as integers."""
    is_listed = op.name.startswith(("quantize_", "dequantize_", "fake_")) and not op.is_custom
    only_scales = op.attributes.get("qmax") == 1  # A weight that is merely stored as integers.
    return is_listed and not (only_scales or op.attributes.get("only_observer"))
