"""Convert `if`, `while` and the legacy `select_input`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from onnx_ir import DataType

from p2o_ext._core import Unsupported
from p2o_ext.builder import subgraphs
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.value import Value
from p2o_ext.legalize.legalizer import padder_of
from p2o_ext.lower import unrolling
from p2o_ext.lower.lowered_value import LoweredValue, tensor, with_declared_rank
from p2o_ext.lower.tensor_array import Packed, TensorArray, merge_types
from p2o_ext.program import ArrayType, Block, Op, TensorType, Var

ConvertBlock = Callable[[Block, Sequence[LoweredValue]], list[LoweredValue]]

OPS = ("if", "select_input", "while")


@dataclass
class _Learnt:
    """What converting an op's blocks has shown about the values that pass through it."""

    varying: subgraphs.Varying = field(default_factory=dict)
    #: A tensor array's position -> the type of all that may be written to it.
    elements: dict[int, TensorType | None] = field(default_factory=dict)
    #: Why it cannot be an ONNX If or Loop, once that is known.
    obstacle: Unsupported | None = None


class _Stale(Exception):
    """A block was converted for narrower array elements than it turns out to write."""


class ControlFlow:
    def __init__(self, emitter: Emitter, convert_block: ConvertBlock) -> None:
        self._emitter, self._convert_block = emitter, convert_block
        self._learnt: dict[Op, _Learnt] = {}

    def convert(self, op: Op, operands: list[LoweredValue]) -> list[LoweredValue]:
        if op.name == "select_input" and len(operands) != 3:
            raise Unsupported("it selects among more than two values")
        emitter, learnt = self._emitter, self._learnt.setdefault(op, _Learnt())
        condition, is_loop = self._condition(operands[0]), op.name == "while"
        taken = unrolling.decided(emitter, condition)
        if taken is not None and not (is_loop and taken):
            return operands[1:] if is_loop else self._side(op, operands, taken)
        may_unroll = emitter.has_quirk("varying_loop_shapes") or not emitter.has("Loop")
        may_unroll |= emitter.is_too_deep_for_loop
        may_unroll = may_unroll and emitter.opset >= subgraphs.LOWEST_OPSET
        is_optional = may_unroll if is_loop else padder_of(emitter) is not None
        while learnt.obstacle is None:
            try:
                with emitter.atomically():
                    return (self._while if is_loop else self._if)(op, condition, operands)
            except _Stale:
                continue
            except Unsupported as obstacle:
                if not is_optional:
                    raise
                learnt.obstacle = obstacle
        if not is_loop:
            padder = padder_of(emitter)
            assert padder
            side = partial(self._side, op, operands)
            return unrolling.both_branches(
                padder, condition, lambda taken: self._typed(op, side(taken))
            )
        try:
            initial = self._typed(op, operands[1:])
            return unrolling.unrolled(emitter, condition, initial, partial(self._trip, op))
        except unrolling.NoBound as unbounded:
            raise Unsupported(f"{learnt.obstacle}, and {unbounded}") from None

    def _side(self, op: Op, operands: list[LoweredValue], taken: bool) -> list[LoweredValue]:
        if op.name == "select_input":
            return [operands[1 + taken]]
        return self._convert_block(op.blocks[not taken], ())

    def _trip(self, op: Op, variables: Sequence[LoweredValue]) -> tuple[Value, list[LoweredValue]]:
        go_on, *following = self._convert_block(op.blocks[0], variables)
        return self._condition(go_on), self._typed(op, following)

    def _if(self, op: Op, condition: Value, operands: list[LoweredValue]) -> list[LoweredValue]:
        shapes = set()

        def branch(taken: bool) -> list[Value]:
            tensors = self._flatten(op, self._side(op, operands, taken))
            shapes.add(tuple(value.dims for value in tensors))
            if padder_of(self._emitter) and len(shapes) > 1:
                raise Unsupported("its branches return different shapes")
            return tensors

        results = self._emitter.branch(condition, lambda: branch(True), lambda: branch(False))
        return self._unflatten(op, results)

    def _while(self, op: Op, condition: Value, operands: list[LoweredValue]) -> list[LoweredValue]:
        is_rigid = self._emitter.has_quirk("varying_loop_shapes")

        def body(iteration: Value, carried: list[Value]) -> list[Value]:
            go_on, following = self._trip(op, self._unflatten(op, carried))
            tensors = self._flatten(op, following)
            if is_rigid:
                tensors = [
                    self._of_same_shape(*pair) for pair in zip(carried, tensors, strict=True)
                ]
            return [go_on, *tensors]

        if is_rigid and any(isinstance(var.type, ArrayType) for var in op.results):
            raise Unsupported("it fills a list, which this target's Loop cannot")
        initial, varying = self._flatten(op, operands[1:]), self._learnt[op].varying
        results = subgraphs.emit_loop(self._emitter, None, condition, initial, body, varying)
        return self._unflatten(op, results)

    def _of_same_shape(self, old: Value, new: Value) -> Value:
        """A variable's next value, which fails at run time if a size has changed after all."""
        if old.dims == new.dims:
            return new
        is_joined = (node := new.producer()) is not None and node.op_type == "Concat"
        pairs = zip(old.dims or (), new.dims or (), strict=False)
        if is_joined or new.padded or any(isinstance(a, int) and a != b for a, b in pairs):
            raise Unsupported("its variables change shape, which this target's Loop forbids")
        g, b = self._emitter, self._emitter.build
        if "varying_loop_shapes" not in g.target.profile.quirks:
            return new
        before, after = g.op("Shape", old), g.op("Shape", new)
        checked = g.op("Reshape", new, b.add(after, g.op("Abs", b.sub(after, before))))
        return b.reshape(checked, [b.size(old, axis) for axis in range(old.rank)])

    def _condition(self, lowered: LoweredValue) -> Value:
        build = self._emitter.build
        return build.reshape(build.cast(tensor(lowered), DataType.BOOL), [])

    def _flatten(self, op: Op, lowered_values: Sequence[LoweredValue]) -> list[Value]:
        """The tensors that stand for the op's results, or for its loop variables."""
        elements, before = self._learnt[op].elements, dict(self._learnt[op].elements)
        tensors = []
        for position, lowered in enumerate(self._typed(op, lowered_values)):
            if isinstance(lowered, TensorArray):
                element = elements[position] = merge_types(elements.get(position), lowered.element)
                tensors += lowered.packed_as(element).tensors
            else:
                tensors.append(tensor(lowered))
        if any(elements[position] != element for position, element in before.items()):
            raise _Stale
        return tensors

    def _typed(self, op: Op, lowered_values: Sequence[LoweredValue]) -> list[LoweredValue]:
        return [
            self._as_array(lowered, var.type)
            if isinstance(var.type, ArrayType)
            else self._conformed(tensor(lowered), var)
            for lowered, var in zip(lowered_values, op.results, strict=True)
        ]

    def _as_array(self, lowered: LoweredValue, declared: ArrayType) -> TensorArray:
        """A list that only one branch creates has a number as its placeholder in the other."""
        if isinstance(lowered, TensorArray):
            return lowered
        if tensor(lowered).const_array is None:
            raise Unsupported("a value is a tensor on one path and a tensor array on another")
        return TensorArray(self._emitter, declared.element)

    def _conformed(self, value: Value, var: Var) -> Value:
        """A variable that has no value yet on one path gets a constant of any dtype and rank."""
        if not isinstance(var.type, TensorType):
            return value
        if value.const_array is not None:
            value = self._emitter.op("Cast", value, to=int(var.type.dtype))
        return with_declared_rank(self._emitter, value, var.type)

    def _unflatten(self, op: Op, tensors: Sequence[Value]) -> list[LoweredValue]:
        remaining: Iterator[Value] = iter(tensors)
        lowered_values: list[LoweredValue] = []
        for position, var in enumerate(op.results):
            if isinstance(var.type, ArrayType):
                element = self._learnt[op].elements.get(position)
                packed = Packed(next(remaining), next(remaining), next(remaining), element)
                lowered_values.append(TensorArray(self._emitter, var.type.element, packed))
            else:
                lowered_values.append(next(remaining))
        return lowered_values
