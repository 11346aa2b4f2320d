"""What decompositions and workarounds ask of a node's operands."""

from __future__ import annotations

from collections.abc import Sequence

from p2o_ext._core import Unsupported
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.builder.value import Value


def known(numbers: Sequence[int] | None) -> Sequence[int]:
    if numbers is None:
        raise Unsupported("it is not known at export time")
    return numbers


def sizes_of(g: Emitter, x: Value) -> list[Value]:
    return [g.build.size(x, axis) for axis in range(x.rank)]


def reduced_axes(node: NodeSpec) -> list[int]:
    rank = node[0].rank
    return [axis % rank for axis in node.integers("axes", 1) or range(rank)] if rank else []


def from_front(g: Emitter, indices: Value, size: Value) -> Value:
    b = g.build
    is_negative = b.cast(b.less(indices, 0), indices.dtype)
    return b.add(indices, b.mul(is_negative, b.cast(size, indices.dtype)))
