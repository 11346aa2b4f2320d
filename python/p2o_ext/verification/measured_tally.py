"""Judge an int8 or float16 file by the measure and the tolerance that its export recorded."""

from __future__ import annotations

import math
from dataclasses import replace

from p2o_ext.onnx_passes.accuracy.metric import default_metric
from p2o_ext.onnx_passes.accuracy.record import Record
from p2o_ext.verification.report import CANNOT_TELL, DIFFERS, Divergence, OutputCheck
from p2o_ext.verification.tally import Comparison, Explain

#: The bound is for a mean. Fewer samples than this may pass it by chance, up to this many times.
_FEW_SAMPLES, _CHANCE = 8, 4


class MeasuredTally:
    """As Tally. The measure is one for all outputs, so they share their verdict."""

    def __init__(self, record: Record, is_generated: bool) -> None:
        self._record, self._is_generated = record, is_generated
        self._total, self._count = 0.0, 0
        self._worst: tuple[float, Comparison] | None = None
        #: The first sample that shows nothing, or that the reference cannot judge.
        self._unjudged: Comparison | None = None
        self._errors: list[float] = []
        self.first_divergence: Divergence | None = None
        self.worst_sample = ""

    def add(self, comparison: Comparison) -> None:
        errors = [check.error for check in comparison.checks]
        self._errors = list(map(max, errors, self._errors or errors))
        if comparison.is_blank or any(x.verdict == CANNOT_TELL for x in comparison.checks):
            self._unjudged = self._unjudged or comparison
            return
        pairs = zip(comparison.expected, comparison.got, strict=True)
        is_alike = all((a.dtype, a.ndim) == (b.dtype, b.ndim) for a, b in pairs)
        error = default_metric(comparison.expected, comparison.got) if is_alike else math.inf
        self._total, self._count = self._total + error, self._count + 1
        if not self._worst or error > self._worst[0]:
            self._worst = error, comparison

    def conclude(self, explain: Explain) -> list[OutputCheck]:
        if not self._worst:
            assert self._unjudged
            reason = (
                "no sample can be measured, so give real samples in which the model finds something"
            )
            checks = self._unjudged.checks
            return [x if x.verdict == CANNOT_TELL else x.in_doubt(reason) for x in checks]
        mean, bound, (_, worst) = self._total / self._count, self._record.bound, self._worst
        self.worst_sample = worst.sample.name
        detail = (
            f"the model's mean error is {mean:.3g} by the default metric, and may be {bound:.3g}"
        )
        checks = [
            OutputCheck(check.name, error, mean <= bound, detail)
            for check, error in zip(worst.checks, self._errors, strict=True)
        ]
        if mean <= bound:
            return checks
        if self._is_generated:
            doubt = "the file was tuned for real samples, so give some"
        elif self._count < _FEW_SAMPLES and mean <= _CHANCE * bound:
            doubt = f"a few samples may be that far off by chance, so give {_FEW_SAMPLES} or more"
        else:
            explained, divergence = explain(worst)
            if any(x.verdict == DIFFERS for x in explained) or all(x.ok for x in explained):
                self.first_divergence = divergence
                return checks
            return [replace(x, error=y.error) for x, y in zip(explained, checks, strict=True)]
        return [check.in_doubt(doubt) for check in checks]
