"""Rewrites that leave a Program with only live ops, none of which changes a value in place."""

from p2o_ext.paddle_passes.simplify.dead_ops import remove_dead_ops
from p2o_ext.paddle_passes.simplify.in_place import remove_in_place_ops
from p2o_ext.program import Program

__all__ = ["simplify"]


def simplify(program: Program) -> list[str]:
    """Rewrite `program` in place. Returns warnings."""
    warnings = remove_in_place_ops(program)
    remove_dead_ops(program.body)
    program.body.link()
    return warnings
