"""Infer the types of one op's results by running its mapper on stand-ins for its operands.

So the mappers stay the only statement of what an op does. Ops that differ only in their weights
and symbols are run once, which in a real model is a small part of all.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import onnx_ir as ir

from p2o_ext import _core
from p2o_ext._core import Unsupported
from p2o_ext.builder.data_shapes import shape_depends_on_data
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.builder.sizes import Renaming, Symbols
from p2o_ext.builder.value import Value
from p2o_ext.errors import ExportError, InternalError
from p2o_ext.legalize.legalizer import Legalizer
from p2o_ext.program import Constant, InferredType, Op
from p2o_ext.targets import Target

Types = InferredType | tuple[InferredType, ...] | None
RESHAPES = frozenset(("reshape", "flatten", "squeeze", "unsqueeze"))
#: A longer constant gives no sizes, axes or scales, so only its type counts.
_LONGEST_SETTING = 16


class OpTypes(NamedTuple):
    results: Sequence[Types]
    has_data_dependent_shape: bool = False


class _TooCostly(Exception):
    pass


class _Budget(Legalizer):
    """Gives up on an op that takes many nodes."""

    nodes_left: float

    def replaced(self, node: NodeSpec) -> Sequence[Value] | None:
        self.nodes_left -= 1
        if self.nodes_left < 0:
            raise _TooCostly
        return super().replaced(node)


class OpTyper:
    def __init__(self, target: Target, symbols: Symbols, most_nodes: float) -> None:
        self._symbols, self._most_nodes = symbols, most_nodes
        self._emitter = Emitter(replace(target, static_shapes=False), _Budget())
        self._known: dict[Hashable, OpTypes | None] = {}

    def infer(self, op: Op) -> OpTypes | None:
        """For an op of the mapper table. None if it does not convert, or not within the budget."""
        operands = [var.inferred if var else None for var in op.operands]
        if any(var and var.inferred is None for var in op.operands):
            return None
        tensors = [x for operand in operands for x in _items(operand)]
        only_moves = op.name in RESHAPES or op.name == "assign"
        # A quantised weight must reach the file as integers, so it counts as no constant.
        computes_constant = all(x.constant and x.constant.is_small for x in tensors) and not (
            only_moves or "quantize" in op.name
        )
        renaming = Renaming()

        def stand_in(x: InferredType) -> InferredType:
            is_needed = x.constant and (computes_constant or x.constant.size <= _LONGEST_SETTING)
            dims, sizes = renaming.numbered(x.dims), renaming.numbered(x.sizes)
            return InferredType(x.dtype, dims, sizes, x.constant if is_needed else None, x.varies)

        stand_ins = [_mapped(operand, stand_in) for operand in operands]
        used = [var.is_used or var is op.results[0] for var in op.results]
        key = (op.name, repr(op.attributes), *used, *map(_key, stand_ins))
        if key not in self._known:
            self._known[key] = self._run(op, stand_ins, used)
        if not (found := self._known[key]):
            return None

        def actual(x: InferredType) -> InferredType:
            dims = renaming.restored(x.dims, self._symbols)
            sizes = renaming.restored(x.sizes, self._symbols)
            constant = None if "quantize" in op.name else x.constant
            if only_moves and (moved := tensors[0].constant) and not constant:
                constant = replace(moved, shape=tuple(map(int, x.dims)))
            return InferredType(x.dtype, dims, sizes, constant, x.varies)

        return found._replace(results=[_mapped(result, actual) for result in found.results])

    def _run(self, op: Op, operands: Sequence[Types], used: list[bool]) -> OpTypes | None:
        g, mark = self._emitter, self._emitter.mark()
        assert isinstance(g.hooks, _Budget)
        g.hooks.nodes_left = self._most_nodes
        values = [
            list(map(self._value, x)) if isinstance(x, tuple) else self._value(x) if x else None
            for x in operands
        ]
        try:
            results, _ = _core.lower(g, op.name, values, op.attributes, used)
            depends_on_data = any(
                shape_depends_on_data(node.op_type, NodeSpec.of(node).inputs, lambda x: x.varies)
                for node in g.nodes
            )
            types = [
                tuple(map(type_of, x)) if isinstance(x, list) else type_of(x) if x else None
                for x in results
            ]
            return OpTypes(types, depends_on_data)
        except (Unsupported, _TooCostly):
            return None
        except (ExportError, OSError, MemoryError):
            raise
        except Exception as error:
            raise InternalError.of(error, f" at {op.label}") from error
        finally:
            g.rewind(mark)

    def _value(self, x: InferredType) -> Value:
        if x.constant:
            return self._emitter.weight(ir.Tensor(x.constant.read()), "constant")
        value = Value(x.dtype, x.dims)
        value.sizes, value.varies = x.sizes, x.varies
        return value


def type_of(value: Value) -> InferredType:
    constant = None if value.const_array is None else Constant.of(value.const_array)
    dims = (value.dims or ())[: value.rank]  # An unknown rank raises Unsupported.
    return InferredType(value.dtype, dims, value.sizes, constant, value.varies)


def _items(types: Types) -> tuple[InferredType, ...]:
    return types if isinstance(types, tuple) else (types,) if types else ()


def _mapped(types: Types, change: Callable[[InferredType], InferredType]) -> Types:
    return tuple(map(change, types)) if isinstance(types, tuple) else types and change(types)


def _key(types: Types) -> Hashable:
    if not isinstance(types, InferredType):
        return types and tuple(map(_key, types))
    contents = types.constant and types.constant.read().tobytes()
    return types.dtype, types.dims, types.sizes, types.varies, contents
