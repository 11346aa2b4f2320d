"""Put a Shortcut in place of the ops that spell a formula."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from p2o_ext.paddle_passes.fusion.made import Lowering, Shortcut
from p2o_ext.paddle_passes.fusion.rewriter import ProgramRewriter
from p2o_ext.program import Block, Op, Var

_MOST_OTHER_STEPS = 64


@dataclass(frozen=True)
class Finding:
    #: Of the op that it becomes.
    name: str
    #: The ops of the formula. The first gives its result.
    ops: Sequence[Op]
    #: The values that `lower` may read.
    operands: Collection[Var]
    lower: Lowering


#: The formulas that end in an op, the best first.
Finder = Callable[[Op], Iterable[Finding]]


def take_shortcuts(rewriter: ProgramRewriter, finders: Sequence[Finder]) -> None:
    for block in rewriter.blocks():
        free = {op: position for position, op in enumerate(block.ops)}
        for op in reversed(block.ops):
            if op not in free or not rewriter.is_ordinary(op):
                continue
            for finding in (finding for finder in finders for finding in finder(op)):
                if steps := _steps(rewriter, finding, free):
                    _replace(rewriter, finding, steps)
                    for step in steps:
                        del free[step]
                    break
    rewriter.commit()


def _steps(rewriter: ProgramRewriter, finding: Finding, free: dict[Op, int]) -> list[Op] | None:
    """Its ops, and those that lead from one of them to another, such as to read a size.

    None if anything else needs one of their results: it would then be computed twice.
    """
    last = finding.ops[0]
    steps = dict.fromkeys(finding.ops)
    waiting, most = [op for op in steps if op is not last], len(steps) + _MOST_OTHER_STEPS
    while waiting:
        op = waiting.pop()
        if op not in free or free[op] > free[last] or op.blocks or len(steps) > most:
            return None
        if not rewriter.is_converted_by_table(op):
            return None
        if any(var.is_yielded or var in finding.operands for var in op.results):
            return None
        readers = dict.fromkeys(use for var in op.results for use in var.uses if use not in steps)
        steps |= readers
        waiting += readers
    return sorted(steps, key=free.__getitem__)


def _replace(rewriter: ProgramRewriter, finding: Finding, steps: list[Op]) -> None:
    *others, last = steps
    shortcut = Shortcut(
        finding.name,
        list(dict.fromkeys(_outer_reads(steps))),
        last.results[:1],
        label=last.label,
        steps=Block([], steps, last.results[:1]),
        lower=finding.lower,
    )
    rewriter.replace(last, [shortcut])
    for op in others:
        rewriter.replace(op, [])


def _outer_reads(steps: list[Op]) -> Iterator[Var]:
    own = {var for op in steps for var in op.results}
    return (var for op in steps for var in op.reads() if var not in own)
