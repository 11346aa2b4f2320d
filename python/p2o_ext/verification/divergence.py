"""Find the first Paddle op whose result differs, by fetching the results of all on both sides."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from p2o_ext.errors import ExportError
from p2o_ext.graph.value import Array
from p2o_ext.lower.walk import result_name
from p2o_ext.program import Op, Program, TensorType, Var
from p2o_ext.verification.onnx_side import OnnxSide
from p2o_ext.verification.paddle_side import PaddleSide
from p2o_ext.verification.report import Divergence, OutputCheck

#: How many elements each side fetches in one run.
_MOST_ELEMENTS = 2**26
_PICKERS = ("builtin.slice", "builtin.split")
_LITERALS = frozenset("assign_value full full_int_array".split())


@dataclass(frozen=True)
class _Probe:
    op: Op
    var: Var
    onnx_name: str


class Search:
    """Among the ops, outside any loop or branch, on which the wrong outputs depend."""

    def __init__(
        self,
        program: Program,
        paddle: PaddleSide,
        onnx: OnnxSide,
        outputs: Sequence[OutputCheck],
    ) -> None:
        self._paddle, self._onnx = paddle, onnx
        body = program.body
        self._makers = {var: op for op in body.ops for var in op.results}
        self._output_names: dict[Var, str] = {}
        for var, name in zip(body.yields, onnx.output_names, strict=True):
            self._output_names |= {var: name, self._origin(var, name): name}
        self._wrong = {
            v: check for v, check in zip(body.yields, outputs, strict=True) if not check.ok
        }
        needed: set[Var | None] = set(self._wrong)
        for op in reversed(body.ops):
            if not needed.isdisjoint(op.results):
                needed.update(_reads(op))
        self._order = {op: position for position, op in enumerate(body.ops)}
        probes = (self._probe(var) for var in self._makers if var in needed)
        self._probes = sorted(filter(None, probes), key=lambda probe: self._order[probe.op])

    def _origin(self, output: Var, onnx_name: str) -> Var:
        """The result that became this output through ops without a node, such as a scale by 1."""
        node = self._onnx.makers.get(onnx_name, "")
        var: Var | None = output
        while var and (op := self._makers.get(var)):
            if node.startswith((f"{op.label}/", f"{op.label}:")):
                return var
            operands = op.operands
            if op.name in _PICKERS and operands[0] and (whole := self._makers.get(operands[0])):
                if whole.name != "builtin.combine":
                    return var if node.startswith(whole.label) else output
                operands = whole.operands[_item(op, var) :]
            var = next(iter(operands), None)
        return output

    def _probe(self, var: Var) -> _Probe | None:
        op = self._makers[var]
        # A value that a loop or branch overwrites has the id of the one that was overwritten.
        made_by = self._paddle.maker(var.id) or ""
        is_own = made_by == op.name if op.blocks else bool(made_by)
        if not isinstance(var.type, TensorType) or not is_own:
            return None
        name = result_name(op, op.results.index(var))
        if op.name in _PICKERS and op.operands[0] in self._makers:
            whole, item = op.operands[0], _item(op, var)
            assert whole
            op = self._makers[whole]
            name = result_name(op, op.results.index(whole), item)
        if name not in self._onnx.makers:
            name = self._output_names.get(var, "")
        return _Probe(op, var, name) if name else None

    def first(self, feed: Path, judge: Callable[[Array, Array], OutputCheck]) -> Divergence | None:
        try:
            for batch in self._batches(feed):
                expected = self._paddle.run(feed, [probe.var.id for probe in batch])
                got = self._onnx.values(feed, [probe.onnx_name for probe in batch])
                for probe, theirs, ours in zip(batch, expected, got, strict=True):
                    check = self._wrong.get(probe.var) or judge(theirs, ours)
                    if not check.ok:
                        return self._divergence(probe.op, check)
        except ExportError:
            return None  # The mismatch itself must still be reported.
        last = ((self._makers[v], check) for v, check in self._wrong.items() if v in self._makers)
        return next((self._divergence(*found) for found in last), None)

    def _batches(self, feed: Path) -> Iterator[list[_Probe]]:
        if not self._probes:
            return
        counts = self._onnx.element_counts(feed, [probe.onnx_name for probe in self._probes])
        batch: list[_Probe] = []
        total = 0
        for probe, count in zip(self._probes, counts, strict=True):
            if batch and total + count > _MOST_ELEMENTS:
                yield batch
                batch, total = [], 0
            batch.append(probe)
            total += count
        yield batch

    def _divergence(self, op: Op, check: OutputCheck) -> Divergence:
        """An op that was folded, or that hands on an operand, leaves no result in the file."""
        checked = {probe.var for probe in self._probes}
        unchecked: dict[Op, None] = {}
        waiting = [op]
        while waiting:
            for var in _reads(waiting.pop(0)):
                maker = self._makers.get(var) if var and var not in checked else None
                if maker and maker not in unchecked:
                    unchecked[maker] = None
                    waiting.append(maker)
        probed = {probe.op for probe in self._probes}
        places = tuple(
            other.label
            for other in unchecked
            if not (other in probed or other.name in _LITERALS or other.name.startswith("builtin."))
        )
        return Divergence(op.name, op.label, check.error, check.detail, places)


def _item(picker: Op, result: Var) -> int:
    return int(picker.attributes.get("index", picker.results.index(result)))


def _reads(op: Op) -> Iterator[Var | None]:
    yield from op.operands
    for block in op.blocks:
        yield from block.yields
        for inner in block.ops:
            yield from _reads(inner)
