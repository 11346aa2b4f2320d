"""Run a model's layers in half precision, between float32 inputs and outputs."""

from __future__ import annotations

import functools

import numpy as np
import onnx_ir as ir

from p2o_ext.builder.assemble import collect_initializers
from p2o_ext.builder.value import Value
from p2o_ext.onnx_passes.constants import rewritten
from p2o_ext.onnx_passes.context import PassContext
from p2o_ext.onnx_passes.fp16.choosing import choose_fp16
from p2o_ext.onnx_passes.fp16.plan import Fp16Plan, data_operands

_HALF, _FLOAT = ir.DataType.FLOAT16, ir.DataType.FLOAT


def convert_to_fp16(model: ir.Model, context: PassContext) -> None:
    if context.options.fp16:
        _convert(model, choose_fp16(model, context))


def _convert(model: ir.Model, plan: Fp16Plan) -> None:
    graph = model.graph
    nodes = list(graph.all_nodes())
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
