"""Find the first Paddle op whose result differs, by fetching the results of all on both sides."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from p2o_ext.builder.value import Array
from p2o_ext.errors import ExportError
from p2o_ext.lower.converter import result_name
from p2o_ext.program import Op, Program, TensorType, Var
from p2o_ext.verification.exchange import Sample
from p2o_ext.verification.judge import Judge
from p2o_ext.verification.onnx_side import OnnxSide
from p2o_ext.verification.paddle_side import PaddleSide
from p2o_ext.verification.report import Divergence, OutputCheck

#: How many elements each side fetches in one run, and how many values where sizes are unknown.
_MOST_ELEMENTS, _MOST_VALUES = 2**26, 64
_PICKERS = ("builtin.slice", "builtin.split")
_LITERALS = frozenset("assign_value full full_int_array".split())
#: An op's type, its number, and the name of its weight or output.
_LABEL = re.compile(r"(\w+?)_?\.\d+(\[.+\])")


@dataclass(frozen=True)
class Probe:
    """A result that both sides can show."""

    op: Op
    var: Var
    onnx_name: str


@dataclass(frozen=True)
class Reading:
    probe: Probe
    theirs: Array
    ours: Array
    check: OutputCheck


class Search:
    """Among the ops outside any loop or branch."""

    def __init__(
        self,
        program: Program,
        paddle: PaddleSide,
        onnx: OnnxSide,
        judge: Judge,
        sample: Sample,
    ) -> None:
        self._paddle, self._onnx, self._judge, self._sample = paddle, onnx, judge, sample
        body = program.body
        self._makers = {var: op for op in body.ops for var in op.results}
        self._renumbered = _renumbered(body.ops, onnx.file.makers)
        self._output_names: dict[Var, str] = {}
        for var, name in zip(body.yields, onnx.output_names, strict=True):
            self._output_names |= {var: name, self._origin(var, name): name}
        self._order = {op: position for position, op in enumerate(body.ops)}
        probes = sorted(filter(None, map(self._probe, self._makers)), key=self._position)
        self._probes = {probe.var: probe for probe in probes}
        self._sizes: dict[Probe, int] = {}

    def _position(self, probe: Probe) -> int:
        return self._order[probe.op]

    def _in_file(self, op: Op) -> Op:
        return self._renumbered.get(op, op)

    def _origin(self, output: Var, onnx_name: str) -> Var:
        """The result that became this output through ops without a node, such as a scale by 1."""
        node = self._onnx.file.makers.get(onnx_name, "")
        var: Var | None = output
        while var and (op := self._makers.get(var)):
            # What follows in brackets depends, for a custom op, on the rule that read the file.
            stem = self._in_file(op).label.partition("[")[0]
            if node.startswith((f"{stem}/", f"{stem}:", f"{stem}[")):
                return var
            operands = op.operands
            if op.name in _PICKERS and operands[0] and (whole := self._makers.get(operands[0])):
                if whole.name != "builtin.combine":
                    return var if node.startswith(self._in_file(whole).label) else output
                operands = whole.operands[_item(op, var) :]
            var = next(iter(operands), None)
        return output

    def _probe(self, var: Var) -> Probe | None:
        op = self._makers[var]
        if not isinstance(var.type, TensorType) or not self._paddle.can_fetch(var):
            return None
        name = result_name(self._in_file(op), op.results.index(var))
        if op.name in _PICKERS and op.operands[0] in self._makers:
            whole, item = op.operands[0], _item(op, var)
            assert whole
            op = self._makers[whole]
            name = result_name(self._in_file(op), op.results.index(whole), item)
        if name not in self._onnx.file.makers:
            name = self._output_names.get(var, "")
        return Probe(op, var, name) if name else None

    def probes_of(self, ops: Iterable[Op]) -> list[Probe]:
        wanted = set(ops)
        return [probe for probe in self._probes.values() if probe.op in wanted]

    def read(self, probes: Sequence[Probe]) -> list[Reading]:
        if not probes:
            return []
        expected = self._paddle.values(self._sample, [probe.var for probe in probes])
        got = self._onnx.values(self._sample, [probe.onnx_name for probe in probes], expected)
        return [
            Reading(probe, theirs, ours, self._judge.intermediate(theirs, ours))
            for probe, theirs, ours in zip(probes, expected, got, strict=True)
        ]

    def first(self, wrong: dict[str, OutputCheck], after: Op | None) -> Reading | None:
        """The first result that differs, of those on which the `wrong` outputs depend."""
        needed = ancestry(var for var, name in self._output_names.items() if name in wrong)
        start = self._order[after] if after else -1
        probes = [x for x in self._probes.values() if x.var in needed and self._position(x) > start]
        for batch in self._batches(probes):
            for reading in self.read(batch):
                # An output may be wrong by a finer rule than an inner value.
                check = wrong.get(reading.probe.onnx_name, reading.check)
                if not check.ok:
                    return Reading(reading.probe, reading.theirs, reading.ours, check)
        return None

    def _batches(self, probes: list[Probe]) -> Iterator[list[Probe]]:
        if unsized := [probe for probe in probes if probe not in self._sizes]:
            try:
                names = [probe.onnx_name for probe in unsized]
                sizes: Iterable[int] = self._onnx.element_counts(self._sample, names)
            except ExportError:
                sizes = itertools.repeat(_MOST_ELEMENTS // _MOST_VALUES)
            self._sizes.update(zip(unsized, sizes, strict=False))
        batch: list[Probe] = []
        total = 0
        for probe in probes:
            if batch and total + self._sizes[probe] > _MOST_ELEMENTS:
                yield batch
                batch, total = [], 0
            batch.append(probe)
            total += self._sizes[probe]
        yield batch

    def behind(self, op: Op) -> tuple[list[Op], list[Probe]]:
        """The ops just before `op` that leave no result in the file, and the probes behind."""
        hidden: dict[Op, None] = {}
        frontier: dict[Probe, None] = {}
        waiting = [op]
        while waiting:
            for var in filter(None, waiting.pop(0).reads()):
                if var in self._probes:
                    frontier[self._probes[var]] = None
                elif (maker := self._makers.get(var)) and maker not in hidden:
                    hidden[maker] = None
                    waiting.append(maker)
        return list(hidden), list(frontier)

    def divergence(self, op: Op, check: OutputCheck) -> Divergence:
        probed = {probe.op for probe in self._probes.values()}
        places = tuple(
            other.label
            for other in self.behind(op)[0]
            if not (other in probed or other.name in _LITERALS or other.name.startswith("builtin."))
        )
        return Divergence(op.name, op.label, check.error, check.detail, places)


def ancestry(values: Iterable[Var]) -> set[Var]:
    """These values, and all that they are computed from."""
    found, waiting = set(), list(values)
    while waiting:
        if (var := waiting.pop()) not in found:
            found.add(var)
            waiting += filter(None, var.producer.reads() if var.producer else ())
    return found


def _renumbered(ops: Iterable[Op], onnx_names: Iterable[str]) -> dict[Op, Op]:
    """The first release counted a legacy model's ops otherwise. The rest of a label may tell."""
    ours, theirs = defaultdict(list), defaultdict(set)
    for op in ops:
        if found := _LABEL.fullmatch(op.label):
            ours[found.groups()].append(op)
    for name in onnx_names:
        if found := _LABEL.match(name[:500]):
            theirs[found.groups()].add(found[0])
    return {
        same[0]: replace(same[0], label=min(theirs[key]))
        for key, same in ours.items()
        if len(same) == len(theirs[key]) == 1
    }


def _item(picker: Op, result: Var) -> int:
    return int(picker.attributes.get("index", picker.results.index(result)))
