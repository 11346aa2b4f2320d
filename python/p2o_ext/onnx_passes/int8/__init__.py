"""Arrange a quantised graph so that runtimes find their integer kernels. See docs/int8.md."""

from __future__ import annotations

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from p2o_ext.builder.assemble import collect_initializers
from p2o_ext.onnx_passes.context import PassContext
from p2o_ext.onnx_passes.int8.layers import (
    absorb_affine_ops,
    dequantize_operands,
    quantize_bias,
    widen_at_load,
)
from p2o_ext.onnx_passes.int8.pairs import drop_idle_clip, join_pairs, make_unsigned, quantize_early
from p2o_ext.targets.int8 import wants_unsigned_levels

__all__ = ["arrange_int8"]


def arrange_int8(model: ir.Model, context: PassContext) -> None:
    if not any(node.op_type.endswith("uantizeLinear") for node in model.graph.all_nodes()):
        return
    target = context.target
    steps = [join_pairs, drop_idle_clip, dequantize_operands]
    if context.options.fuse:
        steps.append(absorb_affine_ops)
    if wants_unsigned_levels(target):
        steps += [quantize_early, make_unsigned, quantize_bias, widen_at_load]
    for step in steps:
        for node in list(model.graph.all_nodes()):
            if node.graph and not node.domain:
                step(node, target)
        RemoveUnusedNodesPass()(model)
    collect_initializers(model)
