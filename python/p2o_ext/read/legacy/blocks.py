"""Turn blocks that overwrite variables into blocks that take and yield values."""

from __future__ import annotations

from collections.abc import Sequence

from onnx_ir import DataType

from p2o_ext.program import ArrayType, Block, Op, TensorType, Type, Var
from p2o_ext.read import dtypes
from p2o_ext.read.legacy.builder import ProgramBuilder
from p2o_ext.read.legacy.op_translator import NotUnderstood, OpTranslator, not_known
from p2o_ext.read.legacy.rewrites import REWRITES
from p2o_ext.read.legacy.spellings import common, spellings
from p2o_ext.read.legacy.stored import StoredOp, Variable
from p2o_ext.read.legacy.unlisted import SlotOrder, add_unlisted

#: What Paddle puts between the pieces of one `cond`.
_GLUE = frozenset({"assign_value", "cast", "fill_constant", "logical_not"})
#: An op that branches or loops -> the slot of its condition.
_CONDITION = {"conditional_block": "Cond", "select_input": "Mask", "while": "Condition"}

#: A condition, and whether a value equals it (or else its negation).
Truth = tuple[Var, bool]


class BlockReader:
    def __init__(self, builder: ProgramBuilder, slot_order: SlotOrder) -> None:
        self._builder, self._slot_order = builder, slot_order
        self._truths: dict[Var, Truth] = {}

    def add_ops(self, ops: Sequence[StoredOp]) -> None:
        position = 0
        while position < len(ops):
            op, taken = ops[position], 1
            try:
                if op.type == "conditional_block":
                    taken = self._add_if(ops, position)
                elif op.type == "while":
                    self._add_while(op)
                else:
                    self._add_plain(op)
            except NotUnderstood as reason:
                self._add_refused(op, str(reason))
            position += taken

    def _add_plain(self, op: StoredOp) -> None:
        if (spelling := spellings().get(op.type)) is None:
            return add_unlisted(self._builder, op, self._slot_order)
        translator = OpTranslator(self._builder, op, spelling)
        if spelling.rewrite:
            REWRITES[spelling.rewrite](translator)
        translator.finish()
        if op.type in ("cast", "logical_not") and (source := translator.operands[0]):
            is_flag = isinstance(source.type, TensorType) and source.type.dtype == DataType.BOOL
            if is_flag:
                condition, holds = self._truths.get(source, (source, True))
                result = self._builder.held[translator.target]
                self._truths[result] = condition, holds == (op.type == "cast")
        return None

    def _add_refused(self, op: StoredOp, reason: str) -> None:
        """It keeps its operands, so that the blockers before it are reported too."""
        builder = self._builder
        given = [v for slot in op.inputs.values() for v in slot if builder.holds(v)]
        results = [builder.value(variable.type, variable.name) for variable in op.writes]
        builder.refuse(op.type, reason, list(map(builder.read, given)), results)
        builder.held.update(zip(op.writes, results, strict=True))

    def _condition(self, op: StoredOp) -> Variable:
        for name, value in (op.attributes | op.computed).items():
            if name != "is_scalar_condition" and not common().ignored.fullmatch(name):
                raise not_known(name, value)
        if op.type == "conditional_block" and not op.attributes.get("is_scalar_condition"):
            raise NotUnderstood("it branches on whether LoD sequences are empty")
        given = op.inputs.get(_CONDITION[op.type], [])
        if len(given) != 1:
            raise NotUnderstood(f"it has {len(given)} conditions")
        return given[0]

    def _truth(self, variable: Variable) -> Truth:
        var = self._builder.read(variable)
        return self._truths.get(var, (var, True))

    def _add_if(self, ops: Sequence[StoredOp], start: int) -> int:
        """A `cond` is a block on the condition, one on its negation, and a select for each result.

        They become one `if`. Returns how many ops that took.
        """
        builder = self._builder
        condition, holds = self._truth(self._condition(ops[start]))
        pieces, end = self._pieces(ops, start, condition, holds)
        blocks = [Block([], [], []), Block([], [], [])]
        sides: list[dict[Variable, Var]] = [{}, {}]
        for taken, block, written in zip((True, False), blocks, sides, strict=True):
            with builder.inside(block, written):
                for op, holds in pieces:
                    if op.body is None:
                        chosen = builder.read(op.inputs["X"][holds == taken])
                        builder.write(op.outputs["Out"][0], chosen)
                    elif holds == taken:
                        self.add_ops(op.body)
        types = {v: _common_type(v, sides) for op, _ in pieces for v in op.writes}
        for block, written in zip(blocks, sides, strict=True):
            with builder.inside(block, written):
                block.yields = [self._held_or_filler(*pair) for pair in types.items()]
        self._add_with_blocks("if", [condition], blocks, types)
        return end - start

    def _pieces(
        self, ops: Sequence[StoredOp], start: int, condition: Var, holds: bool
    ) -> tuple[list[tuple[StoredOp, bool]], int]:
        """The ops that depend on the condition, and where they end. Glue is added before them."""
        pieces = [(ops[start], holds)]
        written, read = set(ops[start].writes), set(ops[start].reads)
        for position in range(start + 1, len(ops)):
            op = ops[position]
            if op.type in _GLUE:
                if any(v in written for v in op.reads) or any(
                    v in written or v in read for v in op.writes
                ):
                    return pieces, position
                self.add_ops([op])
                continue
            if (truth := self._truth_of_piece(op, written)) is None or truth[0] is not condition:
                return pieces, position
            pieces.append((op, truth[1]))
            written.update(op.writes)
            read.update(op.reads)
        return pieces, len(ops)

    def _truth_of_piece(self, op: StoredOp, written: set[Variable]) -> Truth | None:
        counts = len(op.inputs.get("X", ())), len(op.outputs.get("Out", ()))
        if op.type != "conditional_block" and (op.type, counts) != ("select_input", (2, 1)):
            return None
        try:
            variable = self._condition(op)
        except NotUnderstood:
            return None  # It is refused in its turn.
        return None if variable in written else self._truth(variable)

    def _add_while(self, op: StoredOp) -> None:
        builder, body = self._builder, Block([], [], [])
        condition = self._condition(op)
        arguments = {variable: builder.value(variable.type) for variable in op.writes}
        written = dict(arguments)
        with builder.inside(body, written):
            self.add_ops(op.body or ())
            body.yields = [builder.read(condition), *(written[v] for v in arguments)]
        body.arguments = list(arguments.values())
        types = {v: written[v].type or v.type for v in arguments}
        initial = [self._held_or_filler(*pair) for pair in types.items()]
        self._add_with_blocks("while", [builder.read(condition), *initial], [body], types)

    def _add_with_blocks(
        self, name: str, operands: list[Var], blocks: list[Block], types: dict[Variable, Type]
    ) -> None:
        builder = self._builder
        results = [builder.value(declared, variable.name) for variable, declared in types.items()]
        builder.add(Op(name, list(operands), results, blocks=blocks))
        for variable, var in zip(types, results, strict=True):
            builder.write(variable, var)

    def _held_or_filler(self, variable: Variable, declared: Type) -> Var:
        """On a path where a variable has no value, Paddle could not read it either."""
        builder = self._builder
        if builder.holds(variable) or declared is None:
            return builder.read(variable)
        if isinstance(declared, ArrayType):
            return builder.emit("create_array", result=declared)
        assert isinstance(declared, TensorType)
        shape, dtype = [1] * len(declared.shape), dtypes.NAME[declared.dtype]
        return builder.emit("full", result=declared, shape=shape, value=0.0, dtype=dtype)


def _common_type(variable: Variable, sides: list[dict[Variable, Var]]) -> Type:
    """Where the branches differ, one holds a placeholder, and the declaration tells which."""
    types = [side[variable].type for side in sides if variable in side]
    arrays = [declared for declared in types if isinstance(declared, ArrayType)]
    if arrays:
        return arrays[0]
    return types[0] if len(set(types)) == 1 else variable.type
