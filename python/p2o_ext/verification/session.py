"""One verification: the file's results against the reference's, and a verdict on each."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from p2o_ext.builder.value import Array
from p2o_ext.errors import ExportError
from p2o_ext.preprocess.feeds import Feeder
from p2o_ext.read.config import configured_image_size
from p2o_ext.samples.generate import InputGenerator
from p2o_ext.source import ModelSource
from p2o_ext.verification import nondeterminism
from p2o_ext.verification.exchange import RECORD_ELSEWHERE, RunFailed, Sample
from p2o_ext.verification.judge import Judge
from p2o_ext.verification.live_check import SAVING_CHANGED_IT
from p2o_ext.verification.mismatch_analysis import ROUNDING, MismatchAnalysis
from p2o_ext.verification.onnx_side import OnnxSide
from p2o_ext.verification.paddle_side import PaddleSide
from p2o_ext.verification.redefined_ops import RedefinedOps
from p2o_ext.verification.reference_run import NoInputsFit, ask_for_samples, generated_run
from p2o_ext.verification.report import DIFFERS, Divergence, OutputCheck
from p2o_ext.verification.tally import Comparison
from p2o_ext.worker.client import Worker

Explained = tuple[list[OutputCheck], Divergence | None]
_HALF_ROUNDING = (
    "on these inputs, Paddle's own result moves as much when its numbers are rounded to half "
    "precision, so export with real samples, which keeps the sensitive layers in float32"
)


class Session:
    """Against Paddle running the saved files. Subclasses have other references."""

    reference = "Paddle"
    _remedy = f" If this Paddle is the cause: {RECORD_ELSEWHERE}"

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
        #: Each once, in order.
        self.notes: dict[str, None] = {}

    def on_samples(self, samples: Iterable[Sample]) -> Iterator[Comparison]:
        for sample in samples:
            where = f" This is in {sample.name}." * bool(sample.name)
            try:
                expected = self._expected(sample)
            except RunFailed as error:
                raise ExportError(f"{error}{where}{self._remedy}") from None
            yield self._compared(sample, expected, where, is_generated=False)

    def on_generated(self, feeder: Feeder) -> Comparison:
        generator = InputGenerator(self._program, self._onnx.file.inputs, feeder.saved_names)
        plans = generator.plans(configured_image_size(self._source.saved.path.parent))
        try:
            run = generated_run(
                generator, plans, feeder.for_paddle, self._expected, self._judge.count_blank
            )
        except NoInputsFit as error:
            raise ExportError(f"{error}{self._remedy}") from None
        if not run.shows_batch_mixing:
            self.notes["Paddle cannot run a generated batch of 2, so the batch was 1."] = None
        advice = f" {ask_for_samples(generator, run.sample.onnx)}"
        return self._compared(run.sample, run.expected, advice, is_generated=True)

    def explain(self, found: Comparison) -> Explained:
        """Decides whether the outputs that differ are wrong."""
        return self._analysed(found.sample, found.expected, found.got, found.checks)

    def explain_without_search(self, found: Comparison) -> Explained:
        return self._allowing_for_chance(found.checks, found.expected, found.got), None

    @functools.cached_property
    def _paddle(self) -> PaddleSide:
        return PaddleSide(self._source, self._libraries, self._worker, self._source.scratch)

    @functools.cached_property
    def _redefined(self) -> RedefinedOps:
        return RedefinedOps(self._program, self._paddle)

    def _expected(self, sample: Sample) -> list[Array]:
        return self._paddle.outputs(sample)

    def _doubted(self, sample: Sample, checks: list[OutputCheck]) -> list[OutputCheck]:
        """Where the reference itself is not to be trusted."""
        mismatched = {column for column, check in enumerate(checks) if check.verdict == DIFFERS}
        if misrun := self._redefined.doubts(sample, mismatched):
            self.notes[RECORD_ELSEWHERE] = None
        return [x.in_doubt(misrun[i]) if i in misrun else x for i, x in enumerate(checks)]

    def _compared(
        self, sample: Sample, expected: list[Array], advice: str, is_generated: bool
    ) -> Comparison:
        try:
            got = self._onnx.outputs(sample, expected)
        except RunFailed as error:
            raise ExportError(f"{error}{advice}") from None
        checks = self._judge.outputs(self._onnx.output_names, expected, got)
        checks = self._doubted(sample, self._judge.weighed(checks, expected, is_generated))
        return Comparison(sample, expected, got, checks, self._judge.shows_nothing(expected))

    def _analysed(
        self, sample: Sample, expected: list[Array], got: list[Array], checks: list[OutputCheck]
    ) -> Explained:
        if self._judge.is_lossy:
            checks = [
                self._allowing_for_half(sample, i, *x)
                for i, x in enumerate(zip(checks, expected, got, strict=True))
            ]
        if all(check.verdict != DIFFERS for check in checks):
            return checks, None
        analysis = MismatchAnalysis(self._program, self._paddle, self._onnx, self._judge, sample)
        try:
            return analysis.conclude(expected, got, checks)
        finally:
            self._onnx.unpin()

    def _allowing_for_half(
        self, sample: Sample, column: int, check: OutputCheck, theirs: Array, ours: Array
    ) -> OutputCheck:
        def disturbed(seed: int) -> Array:
            return self._paddle.outputs(sample, seed, as_half=True)[column]

        tolerance = self._judge.tolerance
        is_noise = check.verdict == DIFFERS and nondeterminism.is_within_rounding(
            theirs, ours, tolerance, disturbed
        )
        return check.in_doubt(_HALF_ROUNDING) if is_noise else check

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


class RecordSession(Session):
    """Against outputs that were recorded elsewhere, for one sample."""

    reference = "the expected results"
    recorded: list[Array]
    explain = Session.explain_without_search

    def _expected(self, sample: Sample) -> list[Array]:
        return self.recorded

    def _doubted(self, sample: Sample, checks: list[OutputCheck]) -> list[OutputCheck]:
        return checks


class LayerSession(Session):
    """Against the live Layer. On a mismatch, its saved program tells saving from exporting."""

    reference = "the live Layer"
    _remedy = ""

    def explain(self, found: Comparison) -> Explained:
        sample, live, got, checks = found.sample, found.expected, found.got, list(found.checks)
        try:
            saved = self._paddle.outputs(sample)
        except ExportError as error:
            self.notes[f"The cause was not found. {error}"] = None
            return self._allowing_for_chance(checks, live, got), None
        saving = self._judge.outputs(self._onnx.output_names, live, saved)
        saving = self._allowing_for_chance(saving, live, saved)
        exporting = self._judge.outputs(self._onnx.output_names, saved, got)
        exporting = [
            x if x.verdict != DIFFERS else y for x, y in zip(checks, exporting, strict=True)
        ]
        explained, divergence = self._analysed(sample, saved, got, exporting)
        for column, check in enumerate(checks):
            if check.verdict != DIFFERS:
                continue
            if saving[column].verdict != DIFFERS:
                checks[column] = check if exporting[column].ok else explained[column]
            elif nondeterminism.is_within_rounding(
                saved[column], live[column], self._judge.tolerance, self._disturbed(sample, column)
            ):
                is_wrong = explained[column].verdict == DIFFERS
                checks[column] = check if is_wrong else check.in_doubt(ROUNDING)
            else:
                self.notes[SAVING_CHANGED_IT] = None
        return checks, divergence

    def _expected(self, sample: Sample) -> list[Array]:
        assert self._source.layer
        feed = dict(zip(self._program.input_names, sample.paddle, strict=True))
        try:
            return self._source.layer.run(feed)
        except Exception as error:
            raise RunFailed("The live Layer", f"{type(error).__name__}: {error!s:.600}") from error

    def _doubted(self, sample: Sample, checks: list[OutputCheck]) -> list[OutputCheck]:
        return checks

    def _disturbed(self, sample: Sample, column: int) -> Callable[[int], Array]:
        return lambda seed: self._paddle.outputs(sample, seed)[column]
