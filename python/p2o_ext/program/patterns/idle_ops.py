"""Take out the ops that pass a tensor on as it is, so that no pattern has to look through them."""

from __future__ import annotations

from dataclasses import replace

from p2o_ext.program import Op, Var
from p2o_ext.program.patterns.affine import as_affine, float_type
from p2o_ext.program.patterns.draft import Draft


def bypass_idle_ops(draft: Draft) -> None:
    same: dict[Var, Var] = {}
    for op in list(draft.program.body.all_ops()):
        op.operands = [var and same.get(var, var) for var in op.operands]
        if op.name == "align_at_axis":
            same |= _aligned(draft, op)
        elif x := _passed_on(draft, op):
            same[op.results[0]] = x
    draft.commit()


def _passed_on(draft: Draft, op: Op) -> Var | None:
    x = next(iter(op.operands), None)
    if op.name not in ("assign", "cast", "dropout", "scale") or not draft.is_removable(op):
        return None
    given, result = float_type(x), float_type(op.results[0])
    if not (given and result) or (given.dtype, len(given.shape)) != (
        result.dtype,
        len(result.shape),
    ):
        return None
    if op.name == "scale":
        affine = as_affine(draft, op)
        return x if affine and affine.changes_nothing else None
    if op.name == "dropout":
        return (
            x if op.attributes["is_test"] and op.attributes["mode"] == "upscale_in_train" else None
        )
    return x


def _aligned(draft: Draft, op: Op) -> dict[Var, Var]:
    """A legacy element-wise op's `axis` only adds axes to a constant such as a bias."""
    if not draft.is_converted_by_table(op) or (len(op.operands), len(op.results)) != (2, 2):
        return {}
    x, y = op.operands
    declared, constant, axis = float_type(x), draft.constant(y), op.attributes.get("axis")
    if not (x and declared and constant and isinstance(axis, int)):
        return {}
    rank, missing = len(declared.shape), len(declared.shape) - axis - len(constant.shape)
    if not 0 < len(constant.shape) < rank or axis < 0 or missing < 0:
        return {}
    weight = draft.weight(replace(constant, shape=constant.shape + (1,) * missing), op.label)
    draft.replace(op, [weight, op])
    return {op.results[0]: x, op.results[1]: weight.results[0]}
