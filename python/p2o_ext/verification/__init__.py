"""Run a model in Paddle and its export in a runtime, and compare the results."""

from __future__ import annotations

import logging
import math
import numbers
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from p2o_ext.errors import ExportError, OptionError
from p2o_ext.options import Feed, Options, PathArgument, as_path
from p2o_ext.source import ModelSource
from p2o_ext.verification.feeds import Expected, read_expected, read_feed
from p2o_ext.verification.judge import Judge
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
)
from p2o_ext.verification.runtime import FLOAT16, choose_runtime
from p2o_ext.verification.session import Session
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
    "describe",
    "verify_file",
]

#: How an export's warning starts if `verify` could not tell.
NOT_VERIFIED = "The export could not be confirmed."


def verify_file(
    source: ModelSource,
    file: OnnxFile,
    feed: Feed | None,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    op_libraries: Sequence[PathArgument] = (),
    runtime: str | None = None,
    expected: Expected | None = None,
) -> Verification:
    """A mismatch is a result. Whatever prevents the comparison is an ExportError."""
    program = source.saved.program
    chosen, notes = choose_runtime(runtime, file.options.get("target"))
    usual = FLOAT16 if file.uses_float16 else chosen.tolerance
    tolerance = replace(
        usual, rtol=_bound("rtol", rtol, usual.rtol), atol=_bound("atol", atol, usual.atol)
    )
    libraries = _libraries(op_libraries)
    _check_same_io(source, file)
    if expected is not None and feed is None and file.inputs:
        raise OptionError("`expected` needs the feed on which it was recorded.")
    dropped = set((source.whole or program).input_names) - set(program.input_names)
    arrays = [] if feed is None else read_feed(feed, file.inputs, program.input_names, dropped)
    fed = dict(enumerate(arrays))

    # Workers of their own: their libraries can clash, and must not meet later exports.
    paddle_worker, runtime_worker = Worker("Paddle"), Worker(str(chosen))
    onnx = OnnxSide(file, len(program.output_names), chosen, runtime_worker, source.scratch)
    session = Session(source, onnx, Judge(program, tolerance), libraries, paddle_worker)
    try:
        if expected is not None:
            recorded = read_expected(expected, file, program.output_names)
            reference, outputs = "the expected results", session.against_record(fed, recorded)
        elif source.layer:
            reference, outputs = "the live Layer", session.against_layer(fed)
        else:
            reference, outputs = "Paddle", session.against_paddle(fed)
    finally:
        paddle_worker.stop()
        runtime_worker.stop()
    return Verification(
        tuple(outputs),
        session.first_divergence,
        tolerance.rtol,
        tolerance.atol,
        generated_inputs=len(fed) < len(file.inputs),
        uses_float16=file.uses_float16,
        runtime=str(chosen),
        reference=reference,
        notes=(*notes, *onnx.remarks, *session.notes),
    )


def approve(source: ModelSource, staged: Path, options: Options) -> tuple[str, list[str]]:
    """For export's `verify`: raises if the file must not be put in place.

    Returns the verdict, and warnings.
    """
    if (wanted := options.verify) is False:
        return "", []
    result = verify_file(source, OnnxFile(staged), None if wanted is True else wanted)
    if result.verdict == DIFFERS:
        raise ExportError(
            f"{source.name} was not exported, because the ONNX model's results differ from "
            f"Paddle's.\n{describe(result)}"
        )
    if result.ok:
        logging.getLogger("p2o_ext").info("%s", headline(result))
        return "verified against Paddle", list(result.notes)
    doubts = (f"{x.name}: {x.detail}." for x in result.outputs if not x.ok)
    return "not confirmed", [" ".join([NOT_VERIFIED, headline(result), *doubts]), *result.notes]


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


def _check_same_io(source: ModelSource, file: OnnxFile) -> None:
    program = source.saved.program
    theirs = len(program.input_names), len(program.output_names)
    own = file.output_names[: theirs[1]]
    # In a padded file, the counts of real rows follow the model's own outputs.
    counts = {f"{name}_count" for name in own} if "static_shapes" in file.options else set()
    ours = len(file.inputs), len(own) + len(set(file.output_names[len(own) :]) - counts)
    if ours != theirs:
        raise ExportError(
            f"{file.path} is not an export of {source.name}: it has {ours[0]} inputs and "
            f"{ours[1]} outputs, and the Paddle model has {theirs[0]} and {theirs[1]}."
        )
