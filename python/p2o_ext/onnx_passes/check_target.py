"""The last pass: whoever added or changed a node, the target must accept it."""

from __future__ import annotations

import onnx_ir as ir

from p2o_ext.builder.constraints import refusal
from p2o_ext.builder.emitter import PADDLE_OP, TARGET
from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.onnx_passes.context import PassContext
from p2o_ext.onnx_passes.editing import place_of
from p2o_ext.results import Blocker


def check_target(model: ir.Model, context: PassContext) -> None:
    options, found = context.options, dict[Blocker, None]()
    causes = [name for name in ("int8", "fp16", "clamp_inf") if getattr(options, name)]
    remedy = f"; try without {' or '.join(causes)}" if causes else ""
    for node in model.graph.all_nodes():
        if node.domain:
            continue
        spec = NodeSpec.of(node, node.graph is not model.graph)
        # A user's rule may emit a kernel that is only assumed to be missing.
        targets = context.target, node.meta.get(TARGET, context.target)
        if (reason := refusal(targets[0], spec)) and refusal(targets[1], spec):
            op = node.meta.get(PADDLE_OP) or node.op_type
            found[Blocker(op, place_of(node), f"{reason}{remedy}", None)] = None
    context.blockers += found
