"""Put the emitted nodes together as a model."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import NameFixPass, RemoveUnusedNodesPass

from p2o_ext import limits
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.value import Value

#: The first IR version in which initializers need not be inputs. Old runtimes refuse new ones.
_LOWEST_IR_VERSION = 4
_CUSTOM_DOMAIN_VERSION = 1

# Importing Paddle makes the root logger print INFO, and with it each pass's statistics.
if (_pass_log := logging.getLogger("onnx_ir.passes.common")).level == logging.NOTSET:
    _pass_log.setLevel(logging.WARNING)


def assemble(
    emitter: Emitter,
    inputs: Mapping[str, Value],
    outputs: Mapping[str, Value],
    axis_names: Mapping[str, str],
) -> ir.Model:
    """`axis_names` gives the symbols that the file may show; other unknown sizes stay unnamed."""
    for name, end in (*inputs.items(), *outputs.items()):
        end.name = name
    graph = ir.Graph(
        list(inputs.values()),
        list(outputs.values()),
        nodes=emitter.nodes,
        name="main",
        opset_imports={"": emitter.opset},
    )
    needed = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", emitter.opset)])
    model = ir.Model(graph, ir_version=max(needed, _LOWEST_IR_VERSION))
    RemoveUnusedNodesPass()(model)
    if emitter.has_quirk("unused_inputs"):
        _read_unused_inputs(graph)
    _restore_unused_states(graph, emitter)
    for node in graph.all_nodes():
        graph.opset_imports.setdefault(node.domain, _CUSTOM_DOMAIN_VERSION)
    for value in _values(graph):
        if isinstance(value, Value) and value.dims is not None:
            value.shape = ir.Shape(
                [axis_names.get(n) if isinstance(n, str) else n for n in value.dims]
            )
    if emitter.target.tuning.tuned_passes:
        _name_softmax_sizes(graph)
    _forget_deepest_shapes(graph)
    collect_initializers(model)
    return model


def _read_unused_inputs(graph: ir.Graph) -> None:
    for unused in (value for value in graph.inputs if not value.uses()):
        result = ir.Value(name=f"{unused.name}/unused:0", type=unused.type)
        graph.append(ir.node("Identity", [unused], outputs=[result], name=f"{unused.name}/unused"))


def _restore_unused_states(graph: ir.Graph, emitter: Emitter) -> None:
    for node in graph.all_nodes():
        if emitter.target.has_quirk("omitted_results", node.op_type):
            node.resize_outputs(onnx.defs.get_schema(node.op_type, emitter.opset).max_output)
            for position, result in enumerate(node.outputs):
                result.name = result.name or f"{node.name}:{position}"


def _name_softmax_sizes(graph: ir.Graph) -> None:
    """onnxruntime writes a Softmax over its input only if the file shows that their sizes agree.

    Names for all other sizes would gain nothing more.
    """
    softmaxes = (node for node in graph.all_nodes() if node.op_type == "Softmax")
    for number, node in enumerate(softmaxes):
        x, result = node.inputs[0], node.outputs[0]
        if x and x.shape and x.producer() and not (x.is_graph_output() or result.is_graph_output()):
            x.shape = result.shape = ir.Shape(
                f"softmax{number}_dim{axis}" if x.shape.is_unknown_dim(axis) else size
                for axis, size in enumerate(x.shape)
            )


def _forget_deepest_shapes(graph: ir.Graph, depth: int = 0) -> None:
    """Protobuf reads messages 100 deep. A subgraph takes three levels, and a shape five more."""
    for node in graph:
        for attribute in node.attributes.values():
            if attribute.type == ir.AttributeType.GRAPH:
                _forget_deepest_shapes(attribute.as_graph(), depth + 1)
    if depth == limits.NESTING:
        for value in (*graph.inputs, *(output for node in graph for output in node.outputs)):
            value.shape = None


def collect_initializers(model: ir.Model) -> None:
    """Make the constants that nodes read, and no others, the main graph's initializers."""
    graph = model.graph
    graph.initializers.clear()
    constants = dict.fromkeys(value for value in _values(graph) if value.const_value is not None)
    taken = {value.name for value in (*graph.inputs, *graph.outputs)}
    for value in constants:
        while value.name in taken or not value.name:
            value.name = f"{value.name}_"
        taken.add(value.name)
        graph.register_initializer(value)
    NameFixPass()(model)


def _values(graph: ir.Graph) -> Iterator[ir.Value]:
    for part in (graph, *graph.subgraphs()):
        yield from part.inputs
        for node in part:
            yield from filter(None, node.inputs)
            yield from node.outputs
