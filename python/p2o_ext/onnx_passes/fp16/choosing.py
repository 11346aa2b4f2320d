"""Keep in float32 what would overflow in half, and what would exceed the tolerance."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection

import numpy as np
import onnx_ir as ir

from p2o_ext.builder.assemble import collect_initializers
from p2o_ext.onnx_passes.accuracy.guard import Errors, Guard, first_passing
from p2o_ext.onnx_passes.accuracy.metric import default_metric
from p2o_ext.onnx_passes.accuracy.running import CannotRun, running
from p2o_ext.onnx_passes.constants import rewritten
from p2o_ext.onnx_passes.context import PassContext
from p2o_ext.onnx_passes.editing import insert, place_of
from p2o_ext.onnx_passes.fp16.overflow import LARGEST_HALF, generated_samples, nodes_at_risk
from p2o_ext.onnx_passes.fp16.plan import Fp16Plan, data_operands
from p2o_ext.results import Precision

#: How many times larger other inputs' numbers may be than those seen: on real samples, and on
#: a normalised generated input. Raw pixels are the largest input that is expected.
_HEADROOM, _GENERATED_HEADROOM = 4, 16


def choose_fp16(model: ir.Model, context: PassContext) -> Fp16Plan:
    whole = Fp16Plan(model.graph)
    if context.samples is None:
        at_risk = _at_risk_without_samples(model, context, whole)
        plan = Fp16Plan(model.graph, at_risk) if at_risk else whole
        context.precision = Precision(None, None, 0, _reasons(plan, at_risk, ()))
        return plan

    guard = Guard(model, context, "float16")
    limited = (
        (x, LARGEST_HALF / _HEADROOM) for x in guard.calibration.with_progress("Calibrating")
    )
    at_risk = nodes_at_risk(model, context, whole.nodes, limited)
    safe = Fp16Plan(model.graph, at_risk)
    ranked = [layer for layer in safe.layers if layer in safe.nodes]

    @functools.cache
    def measure(harmful: frozenset[ir.Node]) -> Errors:
        return guard.measure(_simulated(model, Fp16Plan(model.graph, at_risk, harmful)))

    def alone(layer: ir.Node) -> ir.Model:
        return _simulated(model, Fp16Plan(model.graph, at_risk, set(ranked) - {layer}))

    count = 0
    if not guard.passes(measure(frozenset())):
        harms = guard.harms(model, ranked, alone)
        ranked.sort(key=lambda layer: -harms[layer] / _weight_count(layer))
        count = first_passing(len(ranked), lambda n: measure(frozenset(ranked[:n])), guard.passes)
        if count == len(ranked):
            raise guard.refusal(measure(frozenset()), measure(frozenset(ranked[:-1])))
    harmful = frozenset(ranked[:count])
    plan = Fp16Plan(model.graph, at_risk, harmful)
    guard.accept(model, measure(harmful), _reasons(plan, at_risk, harmful))
    return plan


def _at_risk_without_samples(
    model: ir.Model, context: PassContext, whole: Fp16Plan
) -> set[ir.Node]:
    if not whole.nodes:
        return set()
    try:
        plain, raw = generated_samples(model, context)
        limited = [(plain, LARGEST_HALF / _GENERATED_HEADROOM), (raw, LARGEST_HALF)]
        at_risk = nodes_at_risk(model, context, whole.nodes, limited)
        if inner := {node for node in whole.nodes if node.graph is not model.graph}:
            # What a loop or a branch computes can be seen only in the results.
            results = []
            for each in (model, _simulated(model, Fp16Plan(model.graph, at_risk))):
                with running(each, context) as run:
                    results.append([run(plain), run(raw)])
            if not all(map(math.isfinite, map(default_metric, *results))):
                at_risk |= inner
    except CannotRun:
        context.warnings.append(
            "The layers compute in float32, and only their weights are float16: onnxruntime cannot "
            "run the model on generated inputs, to find what would overflow. Give samples "
            "(--samples), or the inputs' sizes (--input-shapes)."
        )
        return whole.nodes
    return at_risk


def _simulated(model: ir.Model, plan: Fp16Plan) -> ir.Model:
    """A float32 copy that rounds each half value. onnxruntime's CPU kernels skip that rounding."""
    copy = model.clone()
    twin = dict(zip(model.graph.all_nodes(), list(copy.graph.all_nodes()), strict=True))

    @functools.cache
    def rounded_constant(constant: ir.Value) -> ir.Value:
        return rewritten(constant, ir.DataType.FLOAT, lambda array: array.astype(np.float16))

    for node, reader in twin.items():
        for position, value in enumerate(node.inputs):
            is_narrowed = node in plan.nodes and position in data_operands(node)
            is_half = bool(
                value and value.dtype == ir.DataType.FLOAT and value.producer() in plan.nodes
            )
            x = reader.inputs[position]
            if x and (is_narrowed or is_half or (node, position) in plan.stored):
                new = rounded_constant(x) if x.const_value is not None else _rounded(x, reader)
                reader.replace_input_with(position, new)
    for node in filter(plan.nodes.__contains__, twin):
        for result in (x for x in twin[node].outputs if x.is_graph_output()):
            _round_output(result)
    collect_initializers(copy)
    return copy


def _rounded(x: ir.Value, before: ir.Node) -> ir.Value:
    for dtype in (ir.DataType.FLOAT16, ir.DataType.FLOAT):
        x = insert(before, "Cast", [x], x, dtype, [ir.AttrInt64("to", dtype)])
    return x


def _round_output(result: ir.Value) -> None:
    graph = result.graph
    assert isinstance(graph, ir.Graph)
    output = ir.val(result.name, result.dtype, result.shape)
    end = ir.node("Identity", [result], outputs=[output], name=f"{result.name}/rounded")
    result.name = f"{result.name}/exact"
    graph.append(end)
    end.replace_input_with(0, _rounded(result, end))
    graph.outputs[graph.outputs.index(result)] = output


def _weight_count(layer: ir.Node) -> int:
    return max([1, *(x.const_value.size for x in layer.inputs if x and x.const_value is not None)])


def _reasons(
    plan: Fp16Plan, at_risk: Collection[ir.Node], harmful: Collection[ir.Node]
) -> dict[str, str]:
    reasons = {}
    for layer in (layer for layer in plan.layers if layer not in plan.nodes):
        if layer in harmful:
            reason = "float16 causes too much error"
        elif layer in at_risk:
            reason = "its numbers could overflow float16"
        elif plan.is_for_coordinates(layer):
            reason = "it computes coordinates"
        else:
            reason = "float16 cannot hold its weights"
        reasons[place_of(layer)] = reason
    return reasons
