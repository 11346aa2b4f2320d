"""Rewrites that leave a Program with only live ops, none of which changes a value in place."""

from p2o_ext.paddle_passes.simplify.dead_ops import remove_dead_ops
from p2o_ext.paddle_passes.simplify.in_place import remove_in_place_ops
from p2o_ext.program import Op, Program, TensorType

__all__ = ["simplify"]


def simplify(program: Program) -> None:
    """Rewrite `program` in place."""
    remove_in_place_ops(program)
    remove_dead_ops(program.body)
    program.body.link()
    for op in program.body.all_ops():
        if op.name == "squeeze" and len(op.operands) == 2:
            _note_declared_ones(op)


def _note_declared_ones(op: Op) -> None:
    """A squeeze that names no axis was saved for dropping these, which a mapper may not know."""
    x, axes = op.operands
    names_none = axes and axes.producer and axes.producer.attributes.get("value") == []
    if names_none and x and isinstance(x.type, TensorType) and 1 in x.type.shape:
        op.attributes["declared_ones"] = [i for i, size in enumerate(x.type.shape) if size == 1]
