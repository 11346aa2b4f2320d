"""Rewrite in-place ops as pure ones.

An op whose name ends in `_` overwrites an operand, and every later reader of that operand sees the
new contents, even outside the loop or branch that holds the op. Afterwards each reader names the
result that it really gets, and `if` and `while` return what their blocks overwrite.
"""

from __future__ import annotations

from collections import ChainMap

from p2o_ext.program import Block, Op, Program, Var
from p2o_ext.read.state import refuse_kept_state

#: The operand that is overwritten, where it is not the first. None: nothing is, at inference.
_OVERWRITTEN: dict[str, int | None] = {
    "array_pop": 0,
    "assign_out_": 1,
    "where_": 1,
    "batch_norm_": None,
    "sync_batch_norm_": None,
    "quantize_linear_": None,
    "dequantize_linear_": None,
}
#: Ops that take the overwritten operand only to write to it -> their pure form.
_WRITE_ONLY = {"assign_out_": "assign", "assign_value_": "assign_value", "full_": "full"}

Latest = ChainMap[Var, Var]


def remove_in_place_ops(program: Program) -> None:
    latest: Latest = ChainMap()
    _Rewriter(program.body).rewrite(program.body, latest)
    refuse_kept_state(program, {var: latest[var] for var in latest if var in program.parameters})


def _overwritten(op: Op) -> Var | None:
    position = _OVERWRITTEN.get(op.name, 0 if op.name.endswith("_") else None)
    if position is None or op.is_custom or not op.results or position >= len(op.operands):
        return None
    return op.operands[position]


class _Rewriter:
    def __init__(self, body: Block) -> None:
        #: The result of an in-place op -> the value whose storage it shares.
        self._storage: dict[Var, Var] = {}
        for op in body.all_ops():
            if target := _overwritten(op):
                self._storage[op.results[0]] = self._storage.get(target, target)

    def outer_writes(self, block: Block) -> list[Var]:
        """The values from outside `block` that it overwrites."""
        own = set(block.arguments)
        written: dict[Var, None] = {}
        for op in block.all_ops():
            own.update(op.results, *(inner.arguments for inner in op.blocks))
            if op.results and op.results[0] in self._storage:
                written[self._storage[op.results[0]]] = None
        return [var for var in written if var not in own]

    def rewrite(self, block: Block, latest: Latest) -> None:
        for op in block.ops:
            op.operands = [var and self._current(var, latest) for var in op.operands]
            if op.name in ("if", "while"):
                self._rewrite_control_flow(op, latest)
            elif not op.is_custom:
                self._make_pure(op, latest)
        block.yields = [self._current(var, latest) for var in block.yields]

    def _current(self, var: Var, latest: Latest) -> Var:
        storage = self._storage.get(var, var)
        return latest.get(storage, storage)

    def _make_pure(self, op: Op, latest: Latest) -> None:
        if op.results and op.results[0] in self._storage:
            latest[self._storage[op.results[0]]] = op.results[0]
            if op.name in _WRITE_ONLY:
                del op.operands[_OVERWRITTEN.get(op.name) or 0]
        op.name = _WRITE_ONLY.get(op.name, op.name.removesuffix("_"))

    def _rewrite_control_flow(self, op: Op, latest: Latest) -> None:
        written = list(dict.fromkeys(v for block in op.blocks for v in self.outer_writes(block)))
        for block in op.blocks:
            inner = latest.new_child()
            if op.name == "while":
                op.operands += [self._current(var, latest) for var in written]
                inner.update({var: Var(var.id, var.type) for var in written})
                block.arguments += [inner[var] for var in written]
            block.yields += written
            self.rewrite(block, inner)
        latest.update({var: Var(var.id, var.type) for var in written})
        op.results += [latest[var] for var in written]
