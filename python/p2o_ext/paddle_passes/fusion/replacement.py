"""Write the ops that take the place of a matched formula."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from p2o_ext.builder.sizes import Dims, fixed
from p2o_ext.builder.value import Array
from p2o_ext.paddle_passes.rewriter import ProgramRewriter, tensor_type
from p2o_ext.program import Constant, InferredType, Op, Var

_T = TypeVar("_T")
#: A size: a number, or a tensor of one.
Extent = int | Var
_MOST_OTHER_STEPS = 64


class Mismatch(Exception):
    """The ops are not the formula that they look like, so they stay as they are."""


def require(holds: _T | None) -> _T:
    if not holds:
        raise Mismatch
    return holds


def dims(var: Var | None) -> Dims:
    return require(tensor_type(var)).dims


def integers(var: Var | None) -> list[int]:
    """Of a constant tensor, or of a list of them."""
    found = require(var).inferred
    items: Sequence[InferredType] = found if isinstance(found, tuple) else [require(found)]
    return [int(number) for item in items for number in require(item.constant).read().ravel()]


def source_of(rewriter: ProgramRewriter, var: Var | None, *op_types: str) -> Op | None:
    """The op that computes it, if that is an ordinary one of these types."""
    op = var and var.producer
    return op if op and op.name in op_types and op.operands and rewriter.is_ordinary(op) else None


class Replacement:
    """Each op is checked against its mapper and the target as it is written."""

    def __init__(self, rewriter: ProgramRewriter, label: str) -> None:
        self.ops: list[Op] = []
        self._rewriter, self._label = rewriter, label
        self._weights = itertools.count()

    def op(self, name: str, /, *operands: Var | Sequence[Extent] | None, **attributes: Any) -> Var:
        listed = [x if isinstance(x, Var | None) else self._list(x) for x in operands]
        result, label = Var(0, None), f"{self._label}/{name}.{len(self.ops)}"
        result.producer = Op(name, listed, [result], attributes, label=label)
        require(self._rewriter.infer(result.producer))
        self.ops.append(result.producer)
        return result

    def constant(self, *numbers: int) -> Var:
        return self.op("full_int_array", value=list(numbers), dtype="int64")

    def weight(self, contents: Constant) -> Var:
        return self._rewriter.weight(contents, f"{self._label}/weight.{next(self._weights)}")

    def floats(self, numbers: Array) -> Var:
        return self.weight(Constant.of(numbers.astype(np.float32)))

    def _list(self, items: Sequence[Extent]) -> Var:
        if numbers := fixed([x if isinstance(x, int) else None for x in items]):
            return self.constant(*numbers)
        return self.op("builtin.combine", *map(self.tensor, items))

    def tensor(self, size: Extent) -> Var:
        return self.constant(size) if isinstance(size, int) else size

    def item(self, vector: Var, index: int) -> Var:
        return self.op("slice", vector, [index], [index + 1], axes=[0], decrease_axis=[])

    def size(self, x: Var, axis: int) -> Extent:
        size = dims(x)[axis]
        return (
            size if isinstance(size, int) else self.item(self.op("shape64", x), axis % len(dims(x)))
        )

    def times(self, a: Extent, b: Extent) -> Extent:
        if isinstance(a, int) and isinstance(b, int):
            return a * b
        return self.op("multiply", self.tensor(a), self.tensor(b))

    def concat(self, sizes: Iterable[Extent]) -> Var:
        return self.op("concat", self.op("builtin.combine", *map(self.tensor, sizes)), [0])

    def swap_axes(self, x: Var, first: int, second: int) -> Var:
        order = list(range(len(dims(x))))
        order[first], order[second] = order[second], order[first]
        return self.op("transpose", x, perm=order)


#: The ops of a formula, of which the first gives its result, and a function that writes others.
Candidate = tuple[Sequence[Op], Callable[[Replacement], Var]]


def fuse(
    rewriter: ProgramRewriter, find: Callable[[Op], Iterable[Candidate]], *op_types: str
) -> None:
    """`find` gives the formulas that end in an op, the best first. It sees these types, or all."""
    for block in rewriter.blocks():
        ends = [op for op in block.ops if op.name in op_types] if op_types else block.ops
        free = {op: position for position, op in enumerate(block.ops if ends else ())}
        for op in reversed(ends):
            for ops, write in find(op) if op in free and rewriter.is_ordinary(op) else ():
                with suppress(Mismatch):
                    steps = _steps(rewriter, ops, free)
                    rewriter.replace(op, _written(rewriter, steps, write))
                    for step in steps:
                        del free[step]
                    break
    rewriter.commit()


def _steps(rewriter: ProgramRewriter, ops: Sequence[Op], free: dict[Op, int]) -> list[Op]:
    """The ops, and those that lead from one of them to another, such as to read a size.

    Nothing else may need one of their results, which would then be computed twice.
    """
    last, steps = ops[0], dict.fromkeys(ops)
    waiting, most = [op for op in steps if op is not last], len(steps) + _MOST_OTHER_STEPS
    while waiting:
        op = waiting.pop()
        require(op in free and free[op] < free[last] and len(steps) <= most)
        require(op in rewriter.inferred_ops and not any(var.is_yielded for var in op.results))
        readers = dict.fromkeys(use for var in op.results for use in var.uses if use not in steps)
        steps |= readers
        waiting += readers
    return list(steps)


def _written(
    rewriter: ProgramRewriter, steps: list[Op], write: Callable[[Replacement], Var]
) -> list[Op]:
    last, [old, *_] = steps[0], steps[0].results
    if rewriter.target.static_shapes:  # The padder knows the steps, but not every fused op.
        require(old not in rewriter.data_dependent or fixed(dims(old)) is not None)
    replacement = Replacement(rewriter, last.label)
    new = write(replacement)
    ours, theirs = require(tensor_type(new)), require(tensor_type(old))
    require((ours.dtype, len(ours.dims)) == (theirs.dtype, len(theirs.dims)))
    pairs = filter(None, map(fixed, zip(ours.dims, theirs.dims, strict=True)))
    require(all(first == second for first, second in pairs))
    gone = {var for op in steps for var in op.results}
    require(all(gone.isdisjoint(op.operands) for op in replacement.ops))
    final = replacement.ops[-1]
    assert new.producer is final
    final.results, final.label = [old], last.label
    for op in replacement.ops:
        op.replaces = tuple(label for step in steps for label in step.replaces or [step.label])
    return replacement.ops
