"""A copy of a program that patterns read and rewrite."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from p2o_ext.paddle_passes.fusion import constants
from p2o_ext.paddle_passes.fusion.constants import Array, Constant, Stored
from p2o_ext.paddle_passes.fusion.made import Folded
from p2o_ext.paddle_passes.simplify.dead_ops import remove_dead_ops
from p2o_ext.program import Block, Op, Program, TensorType, Var

#: An op that a fold removes never meets its mapper, which would refuse a further attribute.
_ATTRIBUTES = {
    "affine_channel": {"data_layout"},
    "assign_value": {"shape", "dtype", "values"},
    "batch_norm": {
        *("data_format", "epsilon", "momentum"),
        *("is_test", "use_global_stats", "trainable_statistics"),
    },
    "cast": {"dtype"},
    "dropout": {"is_test", "mode"},
    "full": {"shape", "dtype", "value"},
    "full_int_array": {"dtype", "value"},
    "scale": {"bias", "bias_after_scale"},
}
_ATTRIBUTES["sync_batch_norm"] = _ATTRIBUTES["batch_norm"]
_OPTIONAL = {"dropout": {"p", "seed", "fix_seed"}}


class ProgramRewriter:
    def __init__(
        self, program: Program, weights: Mapping[str, Stored], untouched: Collection[str]
    ) -> None:
        self.program = _copied(program)
        self._untouched = untouched
        self._replacements: dict[Op, Sequence[Op]] = {}
        self._constants: dict[Var, Constant] = {
            var: Constant(weights[name].dtype, weights[name].shape, weights[name].read)
            for var, name in self.program.parameters.items()
        }
        for op in self.program.body.all_ops():
            self._evaluate(op)

    def blocks(self) -> Iterator[Block]:
        yield self.program.body
        for op in self.program.body.all_ops():
            yield from op.blocks

    def is_converted_by_table(self, op: Op) -> bool:
        """And is Paddle's op of that name."""
        return type(op) is Op and not (op.is_custom or op.refusal or op.name in self._untouched)

    def is_ordinary(self, op: Op) -> bool:
        """Of its results, only the first is read."""
        has_others = not op.results or any(var.is_used for var in op.results[1:])
        return self.is_converted_by_table(op) and not has_others

    def is_removable(self, op: Op) -> bool:
        known = _ATTRIBUTES.get(op.name, set())
        return (
            self.is_ordinary(op) and op.attributes.keys() - _OPTIONAL.get(op.name, set()) == known
        )

    def constant(self, var: Var | None) -> Constant | None:
        return self._constants.get(var) if var else None

    def array(self, var: Var | None) -> Array | None:
        """The contents of a small constant."""
        found = self.constant(var)
        return found.read() if found and found.is_small else None

    def weight(self, contents: Constant, label: str) -> Folded:
        result = Var(0, TensorType(contents.dtype, contents.shape))
        self._constants[result] = contents
        return Folded("builtin.folded", [], [result], label=label, contents=contents)

    def replace(self, op: Op, others: Sequence[Op]) -> None:
        """It takes effect at the next commit()."""
        self._replacements[op] = others

    def commit(self) -> None:
        for block in list(self.blocks()):
            block.ops = [new for op in block.ops for new in self._replacements.get(op, [op])]
        self._replacements.clear()
        remove_dead_ops(self.program.body)
        self.program.body.link()

    def _evaluate(self, op: Op) -> None:
        if op.name not in constants.OPS or not self.is_removable(op):
            return
        operands = [found for var in op.operands if (found := self.constant(var))]
        if len(operands) == len(op.operands) and (result := constants.evaluate(op, operands)):
            self._constants[op.results[0]] = result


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
        program, body=body, parameters={var(x): n for x, n in program.parameters.items()}
    )
