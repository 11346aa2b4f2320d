"""Look around a node, and put new nodes beside it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from p2o_ext.builder.value import Array, Value
from p2o_ext.onnx_passes.constants import new_constant

#: Ops that only pick and move the values of their first operand.
PICKING = ("Flatten", "MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")


def maker(value: ir.Value | None, *op_types: str) -> ir.Node | None:
    node = value.producer() if value else None
    return node if node and not node.domain and node.op_type in op_types else None


def only_reader(value: ir.Value) -> ir.Node | None:
    """The one node that reads `value`, if that is in the same graph."""
    readers, source = [use.node for use in value.uses()], value.producer()
    is_alone = len(readers) == 1 and not value.is_graph_output() and not readers[0].domain
    return readers[0] if is_alone and source and source.graph is readers[0].graph else None


def known(value: ir.Value | None) -> Array | None:
    return value.const_value.numpy() if value and value.const_value is not None else None


def varies(value: ir.Value | None) -> bool:
    """Whether it depends on the model's inputs. A clone of a model has plain values."""
    return value.varies if isinstance(value, Value) else bool(value and value.const_value is None)


def place_of(node: ir.Node) -> str:
    """The Paddle op that it came from, as messages name it."""
    return str(node.name).rpartition("/")[0].partition(":")[0]


def constant(node: ir.Node, role: str, numbers: Any, dtype: Any = np.float32) -> ir.Value:
    return new_constant(ir.tensor(np.array(numbers, dtype)), f"{node.name}/{role}", False)


def insert(
    before: ir.Node,
    op_type: str,
    inputs: Sequence[ir.Value | None],
    like: ir.Value,
    dtype: ir.DataType = ir.DataType.FLOAT,
    attributes: Sequence[ir.Attr] = (),
) -> ir.Value:
    """The result of a new node, of the shape of `like`. collect_initializers() mends its name."""
    name = f"{before.name}/{op_type}"
    result = Value(dtype, like.dims if isinstance(like, Value) else None, f"{name}:0")
    result.shape = like.shape
    result.varies = any(map(varies, inputs))
    node = ir.Node("", op_type, inputs, attributes, outputs=[result], name=name)
    node.meta.update(before.meta)
    assert before.graph
    before.graph.insert_before(before, node)
    return result


def take_place(old: ir.Node, new: ir.Value) -> None:
    """`new` gets the readers of the node's result, and its name, by which `verify` finds it."""
    result = old.outputs[0]
    new.name = result.name
    ir.convenience.replace_all_uses_with(result, new, replace_graph_outputs=True)
    assert old.graph
    old.graph.remove(old, safe=True)
