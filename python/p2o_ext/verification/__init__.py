"""Run a model in Paddle and its export in onnxruntime, and compare the results."""

from __future__ import annotations

import math
import numbers
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from p2o_ext.errors import ExportError, OptionError
from p2o_ext.graph.value import Array
from p2o_ext.options import Feed, PathArgument, as_path
from p2o_ext.program import Program
from p2o_ext.read.given import GivenModel
from p2o_ext.read.model import SavedModel
from p2o_ext.verification.compare import Tolerance, compare
from p2o_ext.verification.detections import compare_detections
from p2o_ext.verification.divergence import Search
from p2o_ext.verification.exchange import RunFailed
from p2o_ext.verification.feeds import read_feed
from p2o_ext.verification.generate import generate_inputs
from p2o_ext.verification.onnx_side import OnnxSide
from p2o_ext.verification.paddle_side import PaddleSide
from p2o_ext.verification.report import Divergence, OutputCheck, Verification, describe
from p2o_ext.worker.client import Worker

__all__ = ["Divergence", "OutputCheck", "Verification", "approve", "describe", "verify_file"]

_FLOAT32, _FLOAT16 = Tolerance(rtol=1e-3, atol=1e-6), Tolerance(rtol=2e-2, atol=1e-4)
#: Only a model with an op that has one of these in its name can be a detector.
_SELECTING = ("nms", "topk", "argsort", "proposals")


def verify_file(
    saved: SavedModel,
    onnx_file: Path,
    feed: Mapping[str, ArrayLike] | PathArgument | None,
    *,
    scratch: Path,
    rtol: float | None = None,
    atol: float | None = None,
    op_libraries: Sequence[PathArgument] = (),
) -> Verification:
    """A mismatch is a result. Whatever prevents the comparison is an ExportError."""
    program, scratch = saved.program, scratch.absolute()
    # A worker of its own, so that neither all of Paddle nor a user's library meets later exports.
    worker = Worker()
    onnx = OnnxSide(onnx_file, worker, scratch)
    usual = _FLOAT16 if onnx.uses_float16 else _FLOAT32
    tolerance = Tolerance(_bound("rtol", rtol, usual.rtol), _bound("atol", atol, usual.atol))
    libraries = _libraries(op_libraries)
    _check_same_ends(saved, onnx, onnx_file)
    if feed is None:
        inputs = generate_inputs(program, onnx.inputs)
    else:
        inputs = read_feed(feed, onnx.inputs, program.input_names)
    feed_file = scratch / "feed.npz"
    np.savez(feed_file, *inputs)
    judge = _Judge(program, tolerance)
    try:
        paddle = PaddleSide(saved, libraries, worker, scratch)
        outputs = judge.outputs(onnx.output_names, paddle.run(feed_file), onnx.run(feed_file))
        first = None
        if not all(output.ok for output in outputs):
            first = Search(program, paddle, onnx, outputs).first(feed_file, judge.intermediate)
    except RunFailed as error:
        shapes = ", ".join(
            f"{e.name} {list(x.shape)}" for e, x in zip(onnx.inputs, inputs, strict=True)
        )
        advice = f"They were generated ({shapes}), and may not suit it: give a feed."
        raise ExportError(f"{error} {advice}" if feed is None else str(error)) from None
    finally:
        worker.stop()
    return Verification(
        outputs, first, tolerance.rtol, tolerance.atol, feed is None, onnx.uses_float16
    )


def approve(given: GivenModel, staged: Path, wanted: bool | Feed | None) -> list[str]:
    """For export's `verify`: raises if the file must not be put in place. Returns warnings."""
    if wanted is False or wanted is None:
        return []
    feed = None if wanted is True else wanted
    result = verify_file(given.saved, staged, feed, scratch=given.scratch)
    if not result.ok:
        raise ExportError(
            f"{given.name} was not exported, because the ONNX model's results differ from "
            f"Paddle's.\n{describe(result)}"
        )
    return []


class _Judge:
    def __init__(self, program: Program, tolerance: Tolerance) -> None:
        self._tolerance = tolerance
        names = {op.name for op in program.body.all_ops()}
        self._may_detect = any(part in name for name in names for part in _SELECTING)

    def outputs(
        self, names: Sequence[str], expected: Sequence[Array], got: Sequence[Array]
    ) -> tuple[OutputCheck, ...]:
        as_sets = (
            compare_detections(names, expected, got, self._tolerance) if self._may_detect else {}
        )
        return tuple(
            as_sets.get(i) or compare(*sides, self._tolerance)
            for i, sides in enumerate(zip(names, expected, got, strict=True))
        )

    def intermediate(self, expected: Array, got: Array) -> OutputCheck:
        """Inside the graph, one number may have another rank, and a float may be a half."""
        if expected.size == got.size == 1:
            got = got.reshape(expected.shape)
        if got.dtype == np.float16 and expected.dtype.kind == "f":
            got = got.astype(expected.dtype)
        return self.outputs([""], [expected], [got])[0]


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


def _check_same_ends(saved: SavedModel, onnx: OnnxSide, onnx_file: Path) -> None:
    ours = len(onnx.inputs), len(onnx.output_names)
    theirs = len(saved.program.input_names), len(saved.program.output_names)
    if ours != theirs:
        raise ExportError(
            f"{onnx_file} is not an export of {saved.path}: it has {ours[0]} inputs and "
            f"{ours[1]} outputs, and the Paddle model has {theirs[0]} and {theirs[1]}."
        )
