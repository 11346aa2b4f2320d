"""Workarounds in gathers, slices and concatenation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from onnx_ir import DataType

from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.builder.sizes import fixed
from p2o_ext.builder.value import Value
from p2o_ext.legalize.operands import from_front


def indices_from_front(g: Emitter, node: NodeSpec) -> Sequence[Value] | None:
    b, x, indices = g.build, node[0], node[1]
    if indices.const_array is not None and (indices.const_array >= 0).all():
        return None
    if node.op_type.endswith("ND"):
        first = node.attributes.get("batch_dims", 0)
        sizes = b.slice(g.op("Shape", x), 0, first, b.add(b.size(indices, -1), first))
    else:
        sizes = b.squeeze(b.size(x, node.axis(0)), [0])
    return g.emit(node.with_input(1, from_front(g, indices, sizes)))


def starts_within(g: Emitter, node: NodeSpec) -> Sequence[Value] | None:
    b, starts = g.build, node.integers("starts", 1)
    if node.optional(1) is None or (starts and min(starts) >= -1):
        return None
    axes = node.optional(3) or b.iota(b.size(node[1], 0), DataType.INT64)
    sizes = b.cast(b.gather(g.op("Shape", node[0]), axes, 0), node[1].dtype)
    return g.emit(node.with_input(1, b.maximum(node[1], b.mul(sizes, -1))))


def gather_by_list(g: Emitter, node: NodeSpec) -> list[Value] | None:
    if not node[1].is_constant or node[1].rank < 2 or not (shape := fixed(node.outputs[0].dims)):
        return None
    listed = g.build.gather(node[0], g.build.reshape(node[1], [-1]), node.axis(0))
    return [g.build.reshape(listed, shape)]


def gather_from_column(g: Emitter, node: NodeSpec) -> list[Value] | None:
    if node[0].rank != 1 or not (node[0].varies or node[1].varies) or node[1].rank == 0:
        return None
    b = g.build
    rows = b.gather(b.reshape(node[0], [-1, 1]), node[1], 0)
    return [b.reshape(rows, [b.size(node[1], axis) for axis in range(node[1].rank)])]


def gather_from_volume(g: Emitter, node: NodeSpec) -> list[Value] | None:
    b, x = g.build, node[0]
    if not x.varies or x.rank != 2 or (x.dims or ())[0] != 1:
        return None
    return [b.squeeze(b.gather(b.unsqueeze(x, [0]), node[1], node.axis(0) + 1), [0])]


def concat_of_rows(g: Emitter, node: NodeSpec) -> list[Value] | None:
    b, parts = g.build, list(filter(None, node.inputs))
    if node[0].rank != 1 or not any(part.varies for part in parts):
        return None
    return [b.reshape(b.concat([b.reshape(part, [1, -1]) for part in parts], 1), [-1])]


def gather_from_own_table(g: Emitter, node: NodeSpec) -> Sequence[Value] | None:
    """Each further reader gets a table with spare rows, which no other has."""
    b, x, axis = g.build, node[0], node.axis(0)
    if node[1].is_constant or all(use.node.op_type != node.op_type for use in x.uses()):
        return None
    spare = [len(x.uses()) * (other == axis) for other in range(x.rank)]
    size = b.cast(b.squeeze(b.size(x, axis), [0]), node[1].dtype)
    forward = g.op("Mod", node[1], size) if g.opset >= 10 else from_front(g, node[1], size)
    longer = b.pad(x, [0] * x.rank, spare, 0)
    if longer.uses():  # A constant's padding leaves no use behind, so it can recur.
        return gather_from_own_table(g, replace(node, inputs=[longer, forward]))
    return g.emit(replace(node, inputs=[longer, forward]))
