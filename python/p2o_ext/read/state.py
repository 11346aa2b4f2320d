"""Refuse a model whose results depend on its earlier runs."""

from __future__ import annotations

from collections.abc import Mapping

from p2o_ext.errors import quoted
from p2o_ext.program import Op, Program, Var, make_label

#: Given the same other operands, a second run of these changes nothing.
_IDEMPOTENT = ("clip", "fill", "set_value")
_LITERALS = ("assign_value", "builtin.combine", "full", "full_int_array")


def refuse_kept_state(program: Program, last_values: Mapping[Var, Var]) -> None:
    """`last_values` has what each overwritten weight holds when a run ends.

    Such a weight becomes the result of a blocker, which counts only if an output depends on it.
    """
    if last_values:
        program.body.link()
    for weight, last in last_values.items():
        if _is_same_in_every_run(weight, last):
            continue
        name = program.parameters.pop(weight)
        reason = (
            f"the model overwrites its weight {quoted(name)}, so each run depends on the one "
            "before, and ONNX keeps no state; take that value as an input, and return the new one"
        )
        label = make_label("state", 0, name)
        program.body.ops.insert(0, Op("state", [], [weight], label=label, refusal=reason))


def _is_same_in_every_run(weight: Var, last: Var) -> bool:
    while last.producer and last.producer.name == "assign" and last.producer.operands[0]:
        last = last.producer.operands[0]
    if last is weight:
        return True
    op = last.producer
    if not op or op.name not in _IDEMPOTENT or op.operands[0] is not weight:
        return False
    return weight.uses == [op] and all(map(_is_literal, filter(None, op.operands[1:])))


def _is_literal(var: Var) -> bool:
    op = var.producer
    return bool(op and op.name in _LITERALS and all(x and _is_literal(x) for x in op.operands))
