"""Convert `if`, `while` and the legacy `select_input`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from onnx_ir import DataType

from p2o_ext._core import Unsupported
from p2o_ext.graph import subgraphs
from p2o_ext.graph.emitter import Emitter
from p2o_ext.graph.value import Value
from p2o_ext.lower.bound import Bound, tensor, with_declared_rank
from p2o_ext.lower.tensor_array import Packed, TensorArray, merge_types
from p2o_ext.program import ArrayType, Block, Op, TensorType, Var

WalkBlock = Callable[[Block, Sequence[Bound]], list[Bound]]

OPS = ("if", "select_input", "while")


@dataclass
class _Learnt:
    """What converting an op's blocks has shown about the values that pass through it."""

    varying: subgraphs.Varying = field(default_factory=dict)
    #: A tensor array's position -> the type of all that may be written to it.
    elements: dict[int, TensorType | None] = field(default_factory=dict)


class _Stale(Exception):
    """A block was converted for narrower array elements than it turns out to write."""


class ControlFlow:
    def __init__(self, emitter: Emitter, walk_block: WalkBlock) -> None:
        self._emitter, self._walk_block = emitter, walk_block
        self._learnt: dict[Op, _Learnt] = {}

    def convert(self, op: Op, operands: list[Bound]) -> list[Bound]:
        self._learnt.setdefault(op, _Learnt())
        while True:
            try:
                with self._emitter.atomically():
                    return (
                        self._while(op, operands) if op.name == "while" else self._if(op, operands)
                    )
            except _Stale:
                continue

    def _if(self, op: Op, operands: list[Bound]) -> list[Bound]:
        def side(taken: bool) -> list[Bound]:
            if op.name == "select_input":
                return [operands[1 + taken]]
            return self._walk_block(op.blocks[not taken], ())

        if op.name == "select_input" and len(operands) != 3:
            raise Unsupported("it selects among more than two values")
        condition = self._condition(operands[0])
        if condition.known is not None:
            return side(bool(condition.known))
        results = self._emitter.branch(
            condition, lambda: self._flatten(op, side(True)), lambda: self._flatten(op, side(False))
        )
        return self._unflatten(op, results)

    def _while(self, op: Op, operands: list[Bound]) -> list[Bound]:
        def body(iteration: Value, carried: list[Value]) -> list[Value]:
            go_on, *following = self._walk_block(op.blocks[0], self._unflatten(op, carried))
            return [self._condition(go_on), *self._flatten(op, following)]

        condition = self._condition(operands[0])
        if condition.known is not None and not condition.known:
            return operands[1:]
        initial, varying = self._flatten(op, operands[1:]), self._learnt[op].varying
        results = subgraphs.emit_loop(self._emitter, None, condition, initial, body, varying)
        return self._unflatten(op, results)

    def _condition(self, bound: Bound) -> Value:
        flag = self._emitter.op("Cast", tensor(bound), to=int(DataType.BOOL))
        return self._emitter.op("Reshape", flag, self._emitter.constant(np.zeros(0, np.int64)))

    def _flatten(self, op: Op, bounds: Sequence[Bound]) -> list[Value]:
        """The tensors that stand for the op's results, or for its loop variables."""
        elements, before = self._learnt[op].elements, dict(self._learnt[op].elements)
        tensors = []
        for position, (bound, var) in enumerate(zip(bounds, op.results, strict=True)):
            if isinstance(var.type, ArrayType):
                array = self._as_array(bound, var.type)
                element = elements[position] = merge_types(elements.get(position), array.element)
                data, *layout = array.packed().tensors
                dtype = (element or var.type.element).dtype
                tensors += [self._emitter.op("Cast", data, to=int(dtype)), *layout]
            else:
                tensors.append(self._conformed(tensor(bound), var))
        if any(elements[position] != element for position, element in before.items()):
            raise _Stale
        return tensors

    def _as_array(self, bound: Bound, declared: ArrayType) -> TensorArray:
        """A list that only one branch creates has a number as its placeholder in the other."""
        if isinstance(bound, TensorArray):
            return bound
        if tensor(bound).known is None:
            raise Unsupported("a value is a tensor on one path and a tensor array on another")
        return TensorArray(self._emitter, declared.element)

    def _conformed(self, value: Value, var: Var) -> Value:
        """A variable that has no value yet on one path gets a constant of any dtype and rank."""
        if not isinstance(var.type, TensorType):
            return value
        if value.known is not None:
            value = self._emitter.op("Cast", value, to=int(var.type.dtype))
        return with_declared_rank(self._emitter, value, var.type)

    def _unflatten(self, op: Op, tensors: Sequence[Value]) -> list[Bound]:
        remaining: Iterator[Value] = iter(tensors)
        bounds: list[Bound] = []
        for position, var in enumerate(op.results):
            if isinstance(var.type, ArrayType):
                element = self._learnt[op].elements.get(position)
                packed = Packed(next(remaining), next(remaining), next(remaining), element)
                bounds.append(TensorArray(self._emitter, var.type.element, packed))
            else:
                bounds.append(next(remaining))
        return bounds
