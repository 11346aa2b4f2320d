"""Run a model in Paddle and its export in a runtime, and compare the results."""

from __future__ import annotations

import logging
import math
import numbers
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from p2o_ext.errors import ExportError, OptionError
from p2o_ext.onnx_passes.accuracy.record import read_record
from p2o_ext.options import Feed, Options, PathArgument, as_path
from p2o_ext.preprocess.feeds import Feeder
from p2o_ext.samples import Samples, open_samples
from p2o_ext.source import ModelSource
from p2o_ext.verification.exchange import Sample
from p2o_ext.verification.expected import Expected, read_expected
from p2o_ext.verification.judge import Judge
from p2o_ext.verification.live_check import check_live
from p2o_ext.verification.measured_tally import MeasuredTally
from p2o_ext.verification.onnx_file import OnnxFile
from p2o_ext.verification.onnx_side import OnnxSide
from p2o_ext.verification.report import (
    CANNOT_TELL,
    DIFFERS,
    Divergence,
    OutputCheck,
    Verification,
    describe,
    headline,
    short_verdict,
)
from p2o_ext.verification.runtime import FLOAT16, choose_runtime
from p2o_ext.verification.session import LayerSession, RecordSession, Session
from p2o_ext.verification.tally import Tally
from p2o_ext.worker.client import Worker

__all__ = [
    "CANNOT_TELL",
    "DIFFERS",
    "NOT_VERIFIED",
    "Divergence",
    "Expected",
    "OnnxFile",
    "OutputCheck",
    "Verification",
    "approve",
    "check_live",
    "describe",
    "verify_file",
]

#: How an export's warning starts if `verify` could not tell.
NOT_VERIFIED = "The export could not be confirmed."
_OWN_METRIC = "The file was made with a metric of your own, and is judged by the default one."


def verify_file(
    source: ModelSource,
    file: OnnxFile,
    feed: Feed | Samples | None,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    op_libraries: Sequence[PathArgument] = (),
    runtime: str | None = None,
    expected: Expected | None = None,
) -> Verification:
    """A mismatch is a result. Whatever prevents the comparison is an ExportError."""
    program = source.saved.program
    choice = choose_runtime(runtime, file.options.get("target"))
    usual = FLOAT16 if file.uses_float16 else choice.runtime.tolerance
    tolerance = replace(
        usual, rtol=_bound("rtol", rtol, usual.rtol), atol=_bound("atol", atol, usual.atol)
    )
    # A user who lowers atol means to compare small values.
    faint = min(tolerance.atol, usual.atol) / usual.rtol
    is_usual = rtol is None and atol is None
    record = read_record(file.metadata) if is_usual else None
    judge = Judge(program, tolerance, faint, bool(record) or (is_usual and file.uses_float16))
    libraries = _libraries(op_libraries)
    feeder = _feeder(source, file)
    _check_same_io(source, file, feeder)
    samples = None if feed is None else open_samples(feed, source.scratch)
    if expected is not None and (len(samples) > 1 if samples else file.inputs):
        raise OptionError("`expected` needs the feed on which it was recorded, and only that one.")

    # Workers of their own: their libraries can clash, and must not meet later exports.
    paddle_worker, runtime_worker = Worker("Paddle"), Worker(str(choice.runtime))
    onnx = OnnxSide(file, len(program.output_names), choice.runtime, runtime_worker, source.scratch)
    kind = LayerSession if source.layer and not source.whole else Session
    session = (kind if expected is None else RecordSession)(
        source, onnx, judge, libraries, paddle_worker
    )
    if isinstance(session, RecordSession) and expected is not None:
        session.recorded = read_expected(expected, file, program.output_names)
    tally = MeasuredTally(record, not samples) if record else Tally(len(program.output_names))
    # Calibration rescales the channels between int8 layers, so their values are not Paddle's.
    is_calibrated = record and record.kind == "int8"
    try:
        if samples:
            for comparison in session.on_samples(_stream(feeder, samples, "Verifying")):
                tally.add(comparison)
        else:
            tally.add(session.on_generated(feeder))
        outputs = tally.conclude(
            session.explain_without_search if is_calibrated else session.explain
        )
    finally:
        paddle_worker.stop()
        runtime_worker.stop()
    if record and record.metric != "default":
        session.notes[_OWN_METRIC] = None
    computed_in, not_run_in = choice.as_run(onnx.remarks)
    return Verification(
        tuple(outputs),
        tally.first_divergence,
        tolerance.rtol,
        tolerance.atol,
        generated_inputs=not samples and bool(file.inputs),
        uses_float16=file.uses_float16,
        runtime=str(choice.runtime),
        reference=session.reference,
        notes=tuple(filter(None, (choice.note, *onnx.remarks, *session.notes))),
        samples=len(samples) if samples else 1,
        worst_sample=tally.worst_sample or None,
        not_run_in=not_run_in,
        computed_in=computed_in,
        metric_bound=record.bound if record else None,
    )


def approve(source: ModelSource, staged: Path, options: Options) -> tuple[str, list[str]]:
    """The checks of an export. Raises if the file must not be put in place.

    Returns the verdict of `verify`, and warnings.
    """
    if options.verify is False and not source.layer:
        return "", []
    file = OnnxFile(staged)
    feed = options.samples if isinstance(options.verify, bool) else options.verify
    samples = None if feed is None else open_samples(feed, source.scratch)
    if source.layer:
        feeder = _feeder(source, file)
        check_live(source, file.inputs, feeder, _stream(feeder, samples) if samples else ())
    if options.verify is False:
        return "", []
    result = verify_file(source, file, samples)
    if result.verdict == DIFFERS:
        raise ExportError(
            f"{source.name} was not exported, because the ONNX model's results differ from "
            f"Paddle's.\n{describe(result)}"
        )
    warnings = list(result.notes)
    if result.ok:
        logging.getLogger("p2o_ext").info("%s", headline(result))
    else:
        doubts = (f"{x.name}: {x.detail}." for x in result.outputs if not x.ok)
        warnings.insert(0, " ".join([NOT_VERIFIED, headline(result), *doubts]))
    return short_verdict(result), warnings


def _feeder(source: ModelSource, file: OnnxFile) -> Feeder:
    return Feeder(source.saved, file.inputs, file.metadata, source.dropped_inputs)


def _stream(feeder: Feeder, samples: Samples, step: str = "") -> Iterator[Sample]:
    """With a progress bar, if the `step` has a name."""
    feeds = feeder.feeds(samples)
    for name, feed in feeds.with_progress(step) if step else feeds:
        arrays = list(feed.values())
        yield Sample(name if len(samples) > 1 else "", arrays, feeder.for_paddle(arrays))


def _bound(name: str, given: float | None, usual: float) -> float:
    if given is None:
        return usual
    if isinstance(given, bool) or not isinstance(given, numbers.Real) or not 0 <= given < math.inf:
        raise OptionError(f"{name} must be a finite number, zero or more, not {given!r:.80}.")
    return float(given)


def _libraries(given: Sequence[PathArgument]) -> list[Path]:
    listed = [given] if isinstance(given, str | os.PathLike) else given
    paths = [as_path(item, "An op library") for item in listed]
    for path in paths:
        if not path.is_file():
            raise OptionError(f"The op library {path} is not a file.")
    return paths


def _check_same_io(source: ModelSource, file: OnnxFile, feeder: Feeder) -> None:
    program = source.saved.program
    theirs = len(feeder.saved_names), len(program.output_names)
    own = file.output_names[: theirs[1]]
    # In a padded file, the counts of real rows follow the model's own outputs.
    counts = {f"{name}_count" for name in own} if "static_shapes" in file.options else set()
    ours = len(file.inputs), len(own) + len(set(file.output_names[len(own) :]) - counts)
    if ours != theirs:
        raise ExportError(
            f"{file.path} is not an export of {source.name}: it has {ours[0]} inputs and "
            f"{ours[1]} outputs, and the Paddle model has {theirs[0]} and {theirs[1]}."
        )
