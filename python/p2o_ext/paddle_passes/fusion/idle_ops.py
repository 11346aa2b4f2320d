"""Take out the ops that pass a tensor on as it is, so that no pattern has to look through them."""

from __future__ import annotations

from dataclasses import replace

from p2o_ext.paddle_passes.fusion.affine import as_affine, float_type
from p2o_ext.paddle_passes.fusion.rewriter import ProgramRewriter
from p2o_ext.program import Op, Var


def bypass_idle_ops(rewriter: ProgramRewriter) -> None:
    same: dict[Var, Var] = {}
    for op in list(rewriter.program.body.all_ops()):
        op.operands = [var and same.get(var, var) for var in op.operands]
        if op.name == "align_at_axis":
            same |= _aligned(rewriter, op)
        elif x := _passed_on(rewriter, op):
            same[op.results[0]] = x
    rewriter.commit()


def _passed_on(rewriter: ProgramRewriter, op: Op) -> Var | None:
    x = next(iter(op.operands), None)
    if op.name not in ("assign", "cast", "dropout", "scale") or not rewriter.is_removable(op):
        return None
    given, result = float_type(x), float_type(op.results[0])
    if not (given and result) or (given.dtype, len(given.shape)) != (
        result.dtype,
        len(result.shape),
    ):
        return None
    if op.name == "scale":
        affine = as_affine(rewriter, op)
        return x if affine and affine.changes_nothing else None
    if op.name == "dropout":
        return (
            x if op.attributes["is_test"] and op.attributes["mode"] == "upscale_in_train" else None
        )
    return x


def _aligned(rewriter: ProgramRewriter, op: Op) -> dict[Var, Var]:
    """A legacy element-wise op's `axis` only adds axes to a constant such as a bias."""
    if not rewriter.is_converted_by_table(op) or (len(op.operands), len(op.results)) != (2, 2):
        return {}
    x, y = op.operands
    declared, constant, axis = float_type(x), rewriter.constant(y), op.attributes.get("axis")
    if not (x and declared and constant and isinstance(axis, int)):
        return {}
    rank, missing = len(declared.shape), len(declared.shape) - axis - len(constant.shape)
    if not 0 < len(constant.shape) < rank or axis < 0 or missing < 0:
        return {}
    weight = rewriter.weight(replace(constant, shape=constant.shape + (1,) * missing), op.label)
    rewriter.replace(op, [weight, op])
    return {op.results[0]: x, op.results[1]: weight.results[0]}
