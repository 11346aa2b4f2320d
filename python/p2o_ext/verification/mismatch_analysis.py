"""Find out why outputs differ: through a bug, or within what Paddle itself leaves open.

Where an op's result differs for an innocent reason, the ONNX model is given Paddle's result and
run again. So a tie or a random number early in a model hides no bug after it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from p2o_ext.builder.value import Array
from p2o_ext.errors import ExportError
from p2o_ext.program import Op, Program, Var
from p2o_ext.verification import nondeterminism
from p2o_ext.verification.divergence import Reading, Search, ancestry
from p2o_ext.verification.exchange import Sample
from p2o_ext.verification.judge import Judge
from p2o_ext.verification.onnx_side import OnnxSide
from p2o_ext.verification.paddle_side import PaddleSide
from p2o_ext.verification.report import Divergence, OutputCheck

_MOST_EXCUSES = 12
ROUNDING = "Paddle's own result moves as much when its inputs change in their last digits"


@dataclass(frozen=True)
class _Excuse:
    op: Op
    reason: str
    #: Whether the op has been shown to be right, and not merely not shown to be wrong.
    is_proof: bool = False


class MismatchAnalysis:
    def __init__(
        self,
        program: Program,
        paddle: PaddleSide,
        onnx: OnnxSide,
        judge: Judge,
        sample: Sample,
    ) -> None:
        self._program, self._paddle, self._onnx = program, paddle, onnx
        self._judge, self._sample = judge, sample
        self._search = Search(program, paddle, onnx, judge, sample)
        self._excuses: list[_Excuse] = []

    def conclude(
        self, expected: Sequence[Array], got: Sequence[Array], checks: Sequence[OutputCheck]
    ) -> tuple[list[OutputCheck], Divergence | None]:
        """Looks into the outputs that differ. Those already in doubt are left so."""
        latest, divergence = list(checks), None
        try:
            while not divergence and len(self._excuses) < _MOST_EXCUSES:
                wrong = {
                    first.name: now
                    for first, now in zip(checks, latest, strict=True)
                    if _differs(first) and not now.ok
                }
                after = self._excuses[-1].op if self._excuses else None
                if not wrong or not (reading := self._search.first(wrong, after)):
                    break
                if excuse := self._excuse(reading):
                    self._excuses.append(excuse)
                    again = self._onnx.outputs(self._sample, expected)
                    latest = self._judge.outputs(self._onnx.output_names, expected, again)
                else:
                    divergence = self._search.divergence(reading.probe.op, reading.check)
        except ExportError:
            pass  # A side cannot show its inner values. The outputs must still be judged.
        concluded = []
        for column, (var, check) in enumerate(zip(self._program.body.yields, checks, strict=True)):
            if _differs(check) and latest[column].ok:
                check = self._excused(var, check, latest[column])
            elif _differs(check) and not divergence:
                check = self._judged_whole(column, check, expected[column], got[column])
            concluded.append(check)
        pairs = zip(self._program.body.yields, concluded, strict=True)
        unlocated = (
            self._search.divergence(x.producer, c) for x, c in pairs if _differs(c) and x.producer
        )
        return concluded, divergence or next(unlocated, None)

    def _excused(self, output: Var, first: OutputCheck, last: OutputCheck) -> OutputCheck:
        """It matches once the results that may differ are Paddle's."""
        makers = {var.producer for var in ancestry([output])}
        excuses = [excuse for excuse in self._excuses if excuse.op in makers] or self._excuses
        if doubt := next((excuse for excuse in excuses if not excuse.is_proof), None):
            return first.in_doubt(f"{doubt.reason}, and the ops after it match")
        return replace(last, detail=f"{last.detail}, given that {excuses[0].reason}")

    def _judged_whole(
        self, column: int, check: OutputCheck, theirs: Array, ours: Array
    ) -> OutputCheck:
        """For want of inner values, or of patience with them."""
        output = self._program.body.yields[column]
        if ours.dtype != theirs.dtype:
            return check
        if (source := nondeterminism.random_source(output)) and ours.shape == theirs.shape:
            return check.in_doubt(f"{source.label} draws random numbers")
        makers = {var.producer for var in ancestry([output])}
        if self._excuses and self._excuses[-1].op in makers and self._gave_up:
            return check.in_doubt(self._excuses[-1].reason)

        def disturbed(seed: int) -> Array:
            return self._paddle.outputs(self._sample, seed)[column]

        is_noise = nondeterminism.is_within_rounding(theirs, ours, self._judge.tolerance, disturbed)
        return check.in_doubt(ROUNDING) if is_noise else check

    @property
    def _gave_up(self) -> bool:
        return len(self._excuses) >= _MOST_EXCUSES

    def _excuse(self, reading: Reading) -> _Excuse | None:
        op, theirs, ours = reading.probe.op, reading.theirs, reading.ours
        hidden, frontier = self._search.behind(op)
        if source := next(filter(nondeterminism.is_random, (op, *hidden)), None):
            if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape) and not source.blocks:
                return None
            self._pin([op, *filter(nondeterminism.is_random, self._program.body.ops)])
            return _Excuse(op, f"{source.label} draws random numbers")
        if nondeterminism.decides(op):
            operands = self._search.read(frontier)
            rounded = [x for x in operands if x.theirs.dtype.kind == "f" and x.check.error > 0]
            for operand in rounded:
                self._onnx.pin(operand.probe.onnx_name, operand.theirs)
            results = self._search.read(self._search.probes_of([op]))
            is_same = all(result.check.ok for result in results)
            if rounded and is_same:
                self._pin([op])
                return _Excuse(op, f"rounding decides a near tie in {op.label}")
            if not is_same and (excuse := self._tie(op, results)):
                self._pin([op])
                return replace(excuse, is_proof=False) if rounded else excuse
            if op.name in nondeterminism.EXACT and not any(map(_computes, hidden)):
                return None
        disturbed = partial(self._disturbed, reading.probe.var)
        if nondeterminism.is_within_rounding(theirs, ours, self._judge.tolerance, disturbed):
            self._pin([op])
            return _Excuse(op, f"at {op.label}, {ROUNDING}")
        return None

    def _tie(self, op: Op, results: list[Reading]) -> _Excuse | None:
        operand = nondeterminism.sorted_operand(op)
        if not (operand and self._paddle.can_fetch(operand)):
            return None
        [x] = self._paddle.values(self._sample, [operand])
        reason = f"{op.label} may order equal values otherwise than Paddle"
        if op.name not in nondeterminism.EXACT:
            return _Excuse(op, reason) if nondeterminism.best_scores_tie(x) else None
        for result in results:
            if result.probe.var is op.results[1]:
                is_right = nondeterminism.picks_equal_values(op, x, result.theirs, result.ours)
            else:
                is_right = result.check.ok or self._is_unsorted_alike(op, result)
            if not is_right:
                return None
        return _Excuse(op, reason, is_proof=True)

    def _is_unsorted_alike(self, op: Op, values: Reading) -> bool:
        if op.attributes.get("sorted", True) or values.ours.shape != values.theirs.shape:
            return False
        axis = op.attributes.get("axis", -1)
        return self._judge.intermediate(np.sort(values.theirs, axis), np.sort(values.ours, axis)).ok

    def _disturbed(self, var: Var, seed: int) -> Array:
        return self._paddle.values(self._sample, [var], seed)[0]

    def _pin(self, ops: list[Op]) -> None:
        probes = self._search.probes_of(ops)
        arrays = self._paddle.values(self._sample, [probe.var for probe in probes])
        for probe, array in zip(probes, arrays, strict=True):
            self._onnx.pin(probe.onnx_name, array)


def _differs(check: OutputCheck) -> bool:
    return not check.ok and check.conclusive


def _computes(op: Op) -> bool:
    """Whether it may round: an op that is fused into the next leaves no result to pin."""
    return bool(op.operands) and not op.name.startswith("builtin.")
