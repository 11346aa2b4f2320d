"""What a Paddle pass is given: a copy of the program, and the means to change it."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from p2o_ext import _core
from p2o_ext.builder.sizes import Symbols
from p2o_ext.builder.value import Array
from p2o_ext.options import Options
from p2o_ext.paddle_passes.op_types import OpTyper, OpTypes
from p2o_ext.paddle_passes.simplify.dead_ops import remove_dead_ops
from p2o_ext.program import Block, Constant, InferredType, Op, Program, TensorType, Var
from p2o_ext.read.model import SavedModel
from p2o_ext.targets import Target


class ProgramRewriter:
    def __init__(
        self, model: SavedModel, target: Target, options: Options, users_ops: Collection[str]
    ) -> None:
        """An op type that has a user's rule is neither rewritten nor written."""
        self.program = _copied(model.program)
        self.model = replace(model, program=self.program)
        self.target, self.options, self.symbols = target, options, Symbols()
        #: The ops whose mappers have accepted them. No pass touches another.
        self.inferred_ops: set[Op] = set()
        #: The values whose sizes may follow from the contents of the inputs.
        self.data_dependent: set[Var] = set()
        self._users_ops, self._table = frozenset(users_ops), _core.table()
        self._replacements: dict[Op, Sequence[Op]] = {}

    @functools.cached_property
    def _target_typer(self) -> OpTyper:
        # More tiles would take time, and show nothing more.
        tuning = replace(self.target.tuning, most_box_tiles=2)
        target = replace(self.target, profile=replace(self.target.profile, tuning=tuning))
        return OpTyper(target, self.symbols, math.inf)

    @functools.cached_property
    def is_quantized(self) -> bool:
        return any("quantize" in op.name for op in self.program.body.all_ops())

    def infer(self, op: Op, typer: OpTyper | None = None) -> bool:
        """Give its results their types. By default, this also shows that the target takes it."""
        if op.is_custom or op.refusal or not self.may_write(op.name):
            return False
        if op.name in self._table:
            found = (typer or self._target_typer).infer(op)
        else:
            found = _list_types(op)
        if not found:
            return False
        for var, types in zip(op.results, found.results, strict=False):
            var.inferred = types
        if found.has_data_dependent_shape or not self.data_dependent.isdisjoint(op.operands):
            self.data_dependent.update(op.results)
        self.inferred_ops.add(op)
        return True

    def may_write(self, op_type: str) -> bool:
        return op_type not in self._users_ops

    def is_ordinary(self, op: Op) -> bool:
        """It is Paddle's op of that name, it is valid, and only its first result is read."""
        return op in self.inferred_ops and not any(var.is_used for var in op.results[1:])

    def blocks(self) -> Iterator[Block]:
        yield self.program.body
        for op in self.program.body.all_ops():
            yield from op.blocks

    def weight(self, contents: Constant, name: str) -> Var:
        while name in self.program.computed_weights or name in self.model.weights:
            name += "_"
        var = Var(0, TensorType(contents.dtype, contents.shape))
        var.inferred = InferredType(contents.dtype, contents.shape, None, contents, varies=False)
        self.program.parameters[var], self.program.computed_weights[name] = name, contents
        return var

    def replace(self, op: Op, others: Sequence[Op]) -> None:
        """It takes effect at the next commit(), which also removes the ops that nothing reads."""
        self._replacements[op] = others
        self.inferred_ops.update(others)

    def commit(self) -> None:
        if not self._replacements:
            return
        for block in list(self.blocks()):
            block.ops = [new for op in block.ops for new in self._replacements.get(op, [op])]
        self._replacements.clear()
        remove_dead_ops(self.program.body)
        self.program.body.link()


def tensor_type(var: Var | None) -> InferredType | None:
    return var.inferred if var and isinstance(var.inferred, InferredType) else None


def constant_of(var: Var | None) -> Constant | None:
    found = tensor_type(var)
    return found.constant if found else None


def array_of(var: Var | None) -> Array | None:
    """The contents of a small constant."""
    found = constant_of(var)
    return found.read() if found and found.is_small else None


def _list_types(op: Op) -> OpTypes | None:
    if op.name == "builtin.combine":
        items = tuple(filter(None, map(tensor_type, op.operands)))
        return OpTypes([items]) if len(items) == len(op.operands) else None
    whole = op.operands[0].inferred if op.operands and op.operands[0] else None
    if not isinstance(whole, tuple):
        return None
    if op.name == "builtin.slice" and op.attributes.get("index") in range(len(whole)):
        return OpTypes([whole[op.attributes["index"]]])
    return OpTypes(whole) if op.name == "builtin.split" else None


def is_only_read_by(var: Var, op: Op) -> bool:
    return var.uses == [op] and not var.is_yielded


def _copied(program: Program) -> Program:
    copies: dict[Var, Var] = {}

    def var(old: Var) -> Var:
        if old not in copies:
            copies[old] = Var(old.id, old.type, name=old.name)
        return copies[old]

    def op(old: Op) -> Op:
        operands, results = [x and var(x) for x in old.operands], list(map(var, old.results))
        return replace(old, operands=operands, results=results, blocks=list(map(block, old.blocks)))

    def block(old: Block) -> Block:
        arguments = list(map(var, old.arguments))
        return Block(arguments, list(map(op, old.ops)), list(map(var, old.yields)))

    body = block(program.body)
    body.link()
    return replace(
        program,
        body=body,
        parameters={var(x): n for x, n in program.parameters.items()},
        computed_weights={},
    )
