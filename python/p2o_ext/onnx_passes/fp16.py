"""Run a model's layers in half precision, between float32 inputs and outputs."""

from __future__ import annotations

import functools

import numpy as np
import onnx_ir as ir

from p2o_ext.builder.assemble import collect_initializers
from p2o_ext.builder.value import Value
from p2o_ext.onnx_passes.constants import contents, new_constant, rewritten
from p2o_ext.onnx_passes.context import PassContext
from p2o_ext.onnx_passes.fp16_plan import Fp16Plan, data_operands

_HALF, _FLOAT = ir.DataType.FLOAT16, ir.DataType.FLOAT
_DEFAULT_EPSILON = 1e-5


def convert_to_fp16(model: ir.Model, context: PassContext) -> None:
    if not context.options.fp16:
        return
    graph = model.graph
    nodes = list(graph.all_nodes())
    for node in nodes:
        if node.op_type == "BatchNormalization":
            _absorb_statistics(node)
    plan = Fp16Plan(graph)
    narrowed = {value for node in plan.nodes for value in node.outputs if value.dtype == _FLOAT}
    # Chosen while every float is still float32.
    wants_half = {node: data_operands(node) if node in plan.nodes else {} for node in nodes}
    for value in narrowed:
        value.type = ir.TensorType(_HALF)
    as_type = functools.cache(functools.partial(_converted, graph))

    for node in nodes:
        for position, operand in enumerate(node.inputs):
            if position in wants_half[node]:
                if operand not in narrowed:
                    node.replace_input_with(position, as_type(operand, _HALF))
            elif (node, position) in plan.stored:
                node.replace_input_with(position, as_type(as_type(operand, _HALF), _FLOAT))
            elif operand in narrowed and node.op_type not in ("Shape", "Size"):
                node.replace_input_with(position, as_type(operand, _FLOAT))
    for part in (graph, *graph.subgraphs()):
        for position, output in enumerate(part.outputs):
            if output in narrowed:
                widened = part.outputs[position] = as_type(output, _FLOAT)
                widened.name, output.name = output.name, f"{output.name}/float16"
    collect_initializers(model)


def _converted(main: ir.Graph, value: Value, dtype: ir.DataType) -> ir.Value:
    """A constant is stored anew. A Cast comes right after the value, so that all readers see it."""
    if value.const_value is not None and dtype == _HALF:
        return rewritten(value, dtype, lambda array: array)
    name = f"{value.name}/{np.dtype(dtype.numpy()).name}"
    result = Value(dtype, value.dims, name)
    result.shape, result.varies = value.shape, value.varies
    cast = ir.Node("", "Cast", [value], [ir.AttrInt64("to", dtype)], outputs=[result], name=name)
    if producer := value.producer():
        cast.meta.update(producer.meta)
        producer.append(cast)
    else:
        home = value.graph if value.is_graph_input() else main
        assert isinstance(home, ir.Graph)
        home.insert_before(home[0], cast)
    return result


def _absorb_statistics(node: ir.Node) -> None:
    """Fold a batch norm's variance into its scale, in float64.

    Variances overflow or vanish in half, and their effect does not. What rounding the mean to half
    loses goes into the bias.
    """
    parameters = [value for value in node.inputs[1:] if value and value.const_value is not None]
    if len(parameters) != 4 or len(node.outputs) != 1 or node.outputs[0].dtype != _FLOAT:
        return
    scale, bias, mean, variance = (contents(value).astype(np.float64) for value in parameters)
    with np.errstate(all="ignore"):
        gain = scale / np.sqrt(variance + node.attributes.get_float("epsilon", _DEFAULT_EPSILON))
        rounded = mean.astype(np.float16)
        bias += (rounded - mean) * gain
    absorbed = [gain * np.sqrt(1 + _DEFAULT_EPSILON), bias, rounded, np.ones_like(variance)]
    if not all(np.isfinite(array).all() for array in absorbed):
        return
    node.attributes.pop("epsilon", None)
    for position, (old, array) in enumerate(zip(parameters, absorbed, strict=True), start=1):
        tensor = ir.tensor(array.astype(np.float32))
        node.replace_input_with(position, new_constant(tensor, old.name, weight=True))
