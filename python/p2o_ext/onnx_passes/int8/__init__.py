"""Arrange a quantised graph so that runtimes find their integer kernels. See docs/int8.md."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from p2o_ext.builder.assemble import collect_initializers
from p2o_ext.onnx_passes.context import PassContext
from p2o_ext.onnx_passes.int8.fusions import fit_layer, keep_pairs_apart, widen_at_load
from p2o_ext.onnx_passes.int8.layers import absorb_affine_ops, dequantize_operands
from p2o_ext.onnx_passes.int8.pairs import drop_idle_clip, join_pairs, make_unsigned, quantize_early
from p2o_ext.onnx_passes.int8.saturation import avoid_saturation
from p2o_ext.onnx_passes.int8.weights import store_as_int16, transpose_stored
from p2o_ext.targets import Target
from p2o_ext.targets.int8 import fuses_pairs_for_cpu, has_x86_kernels, rewrites_quantized_graphs

__all__ = ["arrange_int8", "fit_to_optimizer", "is_quantized"]


def is_quantized(model: ir.Model) -> bool:
    return any(node.op_type.endswith("uantizeLinear") for node in model.graph.all_nodes())


def arrange_int8(model: ir.Model, context: PassContext) -> None:
    """For a model that Paddle has quantised."""
    if context.options.int8 or not is_quantized(model):
        return
    rewrites = [store_as_int16, transpose_stored, join_pairs, drop_idle_clip, dequantize_operands]
    if context.options.fuse:
        rewrites.append(absorb_affine_ops)
    if fuses_pairs_for_cpu(context.target):
        rewrites.append(quantize_early)
    if has_x86_kernels(context.target):
        rewrites.append(make_unsigned)
    _apply(rewrites, model, context.target)
    fit_to_optimizer(model, context.target)


def fit_to_optimizer(model: ir.Model, target: Target) -> None:
    """The last step for every quantised graph, whoever quantised it."""
    guards_optimizer = rewrites_quantized_graphs(target)
    if guards_optimizer:
        _apply([fit_layer, keep_pairs_apart], model, target)
    if has_x86_kernels(target):
        _apply([avoid_saturation], model, target)
    if guards_optimizer or not target.has("DequantizeLinear"):
        _apply([widen_at_load], model, target)
    RemoveUnusedNodesPass()(model)
    collect_initializers(model)


def _apply(
    rewrites: Iterable[Callable[[ir.Node, Target], None]], model: ir.Model, target: Target
) -> None:
    for rewrite in rewrites:
        for node in list(model.graph.all_nodes()):
            if node.graph and not node.domain:
                rewrite(node, target)
        RemoveUnusedNodesPass()(model)
