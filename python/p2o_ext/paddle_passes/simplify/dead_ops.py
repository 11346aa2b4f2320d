"""Remove the ops, branch results and loop variables on which no output depends.

Paddle carries every local variable of a Python loop through it, often with placeholders of the
wrong type as initial values.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress

from p2o_ext.program import Block, Var


def remove_dead_ops(body: Block) -> None:
    needs = _dependencies(body)
    live: set[Var] = set()
    pending: list[Var | None] = list(body.yields)
    while pending:
        if (var := pending.pop()) and var not in live:
            live.add(var)
            pending += needs.get(var, ())
    _prune(body, live)


def _dependencies(body: Block) -> dict[Var, Sequence[Var | None]]:
    needs: dict[Var, Sequence[Var | None]] = {}
    for op in body.all_ops():
        for i, result in enumerate(op.results):
            if op.name == "if":
                needs[result] = [op.operands[0], *(block.yields[i] for block in op.blocks)]
            elif op.name == "while":
                loop = op.blocks[0]
                needs[result] = [loop.arguments[i]]
                needs[loop.arguments[i]] = [
                    *(op.operands[0], loop.yields[0]),
                    *(op.operands[i + 1], loop.yields[i + 1]),
                ]
            else:
                needs[result] = op.operands
    return needs


def _prune(block: Block, live: set[Var]) -> None:
    block.ops = [op for op in block.ops if live.intersection(op.results)]
    for op in block.ops:
        if op.name == "if":
            kept = [result in live for result in op.results]
            op.results = list(compress(op.results, kept))
            for branch in op.blocks:
                branch.yields = list(compress(branch.yields, kept))
        elif op.name == "while":
            loop = op.blocks[0]
            kept = [argument in live for argument in loop.arguments]
            op.results = list(compress(op.results, kept))
            op.operands = list(compress(op.operands, [True, *kept]))
            loop.arguments = list(compress(loop.arguments, kept))
            loop.yields = list(compress(loop.yields, [True, *kept]))
        for inner in op.blocks:
            _prune(inner, live)
