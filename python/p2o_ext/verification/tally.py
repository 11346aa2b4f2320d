"""Sum up the comparisons of many samples, while keeping only a few of them in memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from p2o_ext.builder.value import Array
from p2o_ext.verification.exchange import Sample
from p2o_ext.verification.report import CANNOT_TELL, DIFFERS, MATCHES, Divergence, OutputCheck

#: For each output, this many of the samples on which it differs most are looked into.
_MOST_SUSPECTS = 8
_BLANK, _UNEXAMINED = "blank", "unexamined"


@dataclass(frozen=True, eq=False)
class Comparison:
    sample: Sample
    expected: list[Array]
    got: list[Array]
    checks: list[OutputCheck]
    #: Whether no output of the reference shows anything.
    is_blank: bool

    def severity(self, column: int) -> float:
        """The error, as a share of the output's largest magnitude."""
        values = np.abs(self.expected[column], dtype=np.float64)
        return self.checks[column].error / (values.max(where=np.isfinite(values), initial=0) or 1)


#: Looks into a mismatch. Returns the final checks, and the op that is to blame.
Explain = Callable[[Comparison], tuple[list[OutputCheck], Divergence | None]]


class _Output:
    """How one output has fared. An outcome is a verdict, or _BLANK or _UNEXAMINED."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        #: For each outcome: the highest severity, with its sample's name and its check.
        self.worst: dict[str, tuple[float, str, OutputCheck]] = {}
        self.error = 0.0

    def count(self, outcome: str, severity: float, name: str, check: OutputCheck) -> None:
        self.counts[outcome] += 1
        self.error = max(self.error, check.error)
        if outcome not in self.worst or severity > self.worst[outcome][0]:
            self.worst[outcome] = severity, name, check

    @property
    def outcome(self) -> str:
        """A few samples that cannot be judged do not outweigh the many that match."""
        order = [DIFFERS, CANNOT_TELL, _UNEXAMINED, _BLANK]
        if self.counts[MATCHES] > self.counts[CANNOT_TELL]:
            order = [DIFFERS, _UNEXAMINED, MATCHES]
        return next(outcome for outcome in order if self.counts[outcome])

    def check(self) -> OutputCheck:
        outcome, counts, total = self.outcome, self.counts, self.counts.total()
        _, name, check = self.worst[outcome]
        if total == 1:
            return check
        parts = [f"{check.detail} ({name})"]
        if outcome == DIFFERS:
            parts.append(f"differs on {counts[DIFFERS] + counts[_UNEXAMINED]} of {total} samples")
        elif counts[_UNEXAMINED]:
            parts.append(
                f"the {_MOST_SUSPECTS} largest differences show no error in the export, and "
                f"{counts[_UNEXAMINED]} smaller ones were not looked into"
            )
            check = replace(check, conclusive=False)
        elif outcome == MATCHES and (unjudged := total - counts[MATCHES]):
            parts.append(f"{unjudged} of {total} samples show nothing or cannot be judged")
        return replace(check, error=self.error, detail="; ".join(parts))


class Tally:
    def __init__(self, outputs: int) -> None:
        self._outputs = [_Output() for _ in range(outputs)]
        #: For each output, the samples on which it differs most, with their severities.
        self._suspects: list[list[tuple[float, Comparison]]] = [[] for _ in range(outputs)]
        self.first_divergence: Divergence | None = None
        self._blamed: str | None = None

    def add(self, comparison: Comparison) -> None:
        for column, check in enumerate(comparison.checks):
            if check.verdict != DIFFERS:
                self._count(column, comparison, check)
                continue
            suspects = self._suspects[column]
            suspects.append((comparison.severity(column), comparison))
            suspects.sort(key=lambda pair: -pair[0])
            if len(suspects) > _MOST_SUSPECTS:
                _, mildest = suspects.pop()
                self._count(column, mildest, mildest.checks[column], _UNEXAMINED)

    def conclude(self, explain: Explain) -> list[OutputCheck]:
        """Looks into the worst samples first, until each output that differs is shown wrong."""
        waiting = [(*pair, column) for column, some in enumerate(self._suspects) for pair in some]
        explained: dict[Comparison, Sequence[OutputCheck]] = {}
        for _, comparison, column in sorted(waiting, key=lambda entry: -entry[0]):
            if comparison not in explained and not self._outputs[column].counts[DIFFERS]:
                explained[comparison], divergence = explain(comparison)
                if self._blamed is None and any(
                    x.verdict == DIFFERS for x in explained[comparison]
                ):
                    self._blamed, self.first_divergence = comparison.sample.name, divergence
            if comparison in explained:
                self._count(column, comparison, explained[comparison][column])
            else:
                self._count(column, comparison, comparison.checks[column], _UNEXAMINED)
        return [output.check() for output in self._outputs]

    @property
    def worst_sample(self) -> str:
        """After conclude(). If an output is wrong, the sample of the first divergence."""
        if self._blamed is not None:
            return self._blamed
        found = ((x.outcome != MATCHES, *x.worst[x.outcome][:2]) for x in self._outputs)
        return max(found, key=lambda entry: entry[:2])[2]

    def _count(
        self, column: int, comparison: Comparison, check: OutputCheck, outcome: str = ""
    ) -> None:
        if not outcome:
            outcome = _BLANK if comparison.is_blank and check.verdict != DIFFERS else check.verdict
        severity = comparison.severity(column)
        self._outputs[column].count(outcome, severity, comparison.sample.name, check)
