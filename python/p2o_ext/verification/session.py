"""One verification: the file's results against the reference's, and a verdict on each."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from p2o_ext.builder.value import Array
from p2o_ext.errors import ExportError
from p2o_ext.source import ModelSource
from p2o_ext.verification import nondeterminism
from p2o_ext.verification.exchange import RECORD_ELSEWHERE, RunFailed
from p2o_ext.verification.judge import Judge
from p2o_ext.verification.mismatch_analysis import ROUNDING, MismatchAnalysis
from p2o_ext.verification.onnx_side import OnnxSide
from p2o_ext.verification.paddle_side import PaddleSide
from p2o_ext.verification.redefined_ops import misrun_outputs
from p2o_ext.verification.reference_run import ReferenceRun, ask_for_feed, make_reference_run
from p2o_ext.verification.report import DIFFERS, Divergence, OutputCheck
from p2o_ext.worker.client import Worker

_SAVING_CHANGED_IT = (
    "paddle.jit.save is what went wrong: the program that it saves gives other results than the "
    "live Layer. Rewrite the operations that it loses, such as a chained write y[0][0] = 5 "
    "(write y[0, 0] = 5), or save with another release of Paddle."
)


class Session:
    """Each `against_` method gives the outputs' checks, and may leave notes and a divergence."""

    def __init__(
        self,
        source: ModelSource,
        onnx: OnnxSide,
        judge: Judge,
        libraries: Sequence[Path],
        worker: Worker,
    ) -> None:
        self._source, self._program = source, source.saved.program
        self._onnx, self._judge, self._libraries, self._worker = onnx, judge, libraries, worker
        self.notes: list[str] = []
        self.first_divergence: Divergence | None = None

    @functools.cached_property
    def _paddle(self) -> PaddleSide:
        return PaddleSide(self._source, self._libraries, self._worker, self._source.scratch)

    def against_paddle(self, fed: Mapping[int, Array]) -> list[OutputCheck]:
        reference_run, got, checks = self._compared(fed, self._paddle.outputs)
        mismatched = {column for column, check in enumerate(checks) if check.verdict == DIFFERS}
        if misrun := misrun_outputs(self._paddle, reference_run.inputs, mismatched):
            self.notes.append(RECORD_ELSEWHERE)
            checks = [x.in_doubt(misrun[i]) if i in misrun else x for i, x in enumerate(checks)]
        return self._explained(reference_run.inputs, reference_run.expected, got, checks)

    def against_layer(self, fed: Mapping[int, Array]) -> list[OutputCheck]:
        reference_run, got, checks = self._compared(fed, self._run_layer)
        if all(check.verdict != DIFFERS for check in checks):
            return checks
        try:
            saved = self._paddle.outputs(reference_run.inputs)
        except ExportError as error:
            self.notes.append(f"The cause was not found. {error}")
            return self._allowing_for_chance(checks, reference_run.expected, got)
        saving = self._judge.outputs(self._onnx.output_names, reference_run.expected, saved)
        saving = self._allowing_for_chance(saving, reference_run.expected, saved)
        exporting = self._judge.outputs(self._onnx.output_names, saved, got)
        exporting = [
            x if x.verdict != DIFFERS else y for x, y in zip(checks, exporting, strict=True)
        ]
        explained = self._explained(reference_run.inputs, saved, got, exporting)
        for column, check in enumerate(checks):
            if check.verdict != DIFFERS:
                continue
            if saving[column].verdict != DIFFERS:
                checks[column] = check if exporting[column].ok else explained[column]
            elif self._is_rounding(reference_run, saved, column):
                is_wrong = explained[column].verdict == DIFFERS
                checks[column] = check if is_wrong else check.in_doubt(ROUNDING)
            elif _SAVING_CHANGED_IT not in self.notes:
                self.notes.append(_SAVING_CHANGED_IT)
        return checks

    def against_record(self, fed: Mapping[int, Array], expected: list[Array]) -> list[OutputCheck]:
        _, got, checks = self._compared(fed, lambda _: expected)
        return self._allowing_for_chance(checks, expected, got)

    def _compared(
        self, fed: Mapping[int, Array], reference: Callable[[Sequence[Array]], list[Array]]
    ) -> tuple[ReferenceRun, list[Array], list[OutputCheck]]:
        ends = self._onnx.file.inputs
        reference_run, is_generated = (
            make_reference_run(self._source, ends, fed, reference),
            len(fed) < len(ends),
        )
        self.notes += reference_run.notes
        try:
            got = self._onnx.outputs(reference_run.inputs, reference_run.expected)
        except RunFailed as error:
            advice = f" {ask_for_feed(ends, reference_run.inputs)}" * is_generated
            raise ExportError(f"{error}{advice}") from None
        checks = self._judge.outputs(self._onnx.output_names, reference_run.expected, got)
        pairs = zip(checks, reference_run.expected, strict=True)
        return reference_run, got, [self._judge.weighed(*pair, is_generated) for pair in pairs]

    def _explained(
        self,
        inputs: list[Array],
        expected: list[Array],
        got: list[Array],
        checks: list[OutputCheck],
    ) -> list[OutputCheck]:
        if all(check.verdict != DIFFERS for check in checks):
            return checks
        analysis = MismatchAnalysis(self._program, self._paddle, self._onnx, self._judge, inputs)
        checks, self.first_divergence = analysis.conclude(expected, got, checks)
        return checks

    def _run_layer(self, inputs: Sequence[Array]) -> list[Array]:
        assert self._source.layer
        try:
            return self._source.layer.run(dict(zip(self._program.input_names, inputs, strict=True)))
        except Exception as error:
            raise RunFailed("The live Layer", f"{type(error).__name__}: {error!s:.600}") from error

    def _is_rounding(self, reference_run: ReferenceRun, saved: list[Array], column: int) -> bool:
        def disturbed(seed: int) -> Array:
            return self._paddle.outputs(reference_run.inputs, seed)[column]

        live, tolerance = reference_run.expected[column], self._judge.tolerance
        return nondeterminism.is_within_rounding(saved[column], live, tolerance, disturbed)

    def _allowing_for_chance(
        self, checks: list[OutputCheck], expected: list[Array], got: list[Array]
    ) -> list[OutputCheck]:
        allowed = []
        for check, var, a, b in zip(checks, self._program.body.yields, expected, got, strict=True):
            source = check.verdict == DIFFERS and nondeterminism.random_source(var)
            if source and (a.dtype, a.shape) == (b.dtype, b.shape):
                check = check.in_doubt(f"{source.label} draws random numbers")
            allowed.append(check)
        return allowed
