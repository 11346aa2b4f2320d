"""Take out the ops that pass a tensor on as it is, so that no fusion has to look through them."""

from __future__ import annotations

from dataclasses import replace

from p2o_ext.paddle_passes.affine import as_affine, float_type
from p2o_ext.paddle_passes.rewriter import ProgramRewriter, constant_of
from p2o_ext.program import Op, Var


def bypass_idle_ops(rewriter: ProgramRewriter) -> None:
    same: dict[Var, Var] = {}
    for op in rewriter.program.body.all_ops():
        op.operands = [var and same.get(var, var) for var in op.operands]
        if op in rewriter.inferred_ops and (passed_on := _passed_on(rewriter, op)):
            same |= passed_on
            rewriter.replace(op, [op])  # It stays only if a block returns its result.
    rewriter.commit()


def _passed_on(rewriter: ProgramRewriter, op: Op) -> dict[Var, Var]:
    """Each result -> what serves in its place."""
    x = next(iter(op.operands), None)
    before, after = float_type(x), float_type(op.results[0])
    if not (x and before and after) or (before.dtype, before.dims) != (after.dtype, after.dims):
        return {}
    if op.name == "align_at_axis":  # A legacy op's `axis` only adds axes to a bias or the like.
        bias, aligned = constant_of(op.operands[1]), float_type(op.results[1])
        if not (bias and aligned):
            return {}
        weight = replace(bias, shape=tuple(map(int, aligned.dims)))
        return {op.results[0]: x, op.results[1]: rewriter.weight(weight, f"{op.label}/weight")}
    if op.name == "scale":
        affine = as_affine(rewriter, op)
        is_idle = bool(affine and affine.changes_nothing)
    elif op.name == "dropout":
        is_idle = op.attributes["is_test"] and op.attributes["mode"] == "upscale_in_train"
    else:
        is_idle = op.name in ("assign", "cast")
    return {op.results[0]: x} if is_idle and rewriter.is_ordinary(op) else {}
