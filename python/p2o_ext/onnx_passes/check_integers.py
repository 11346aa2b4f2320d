"""Refuse integers that may pass 2^24, for a runtime that keeps them as float32."""

from __future__ import annotations

import onnx_ir as ir

from p2o_ext.builder.emitter import PADDLE_OP
from p2o_ext.builder.value import RELABELLING, Value
from p2o_ext.legalize.padding.intervals import EXACT_IN_FLOAT32, Intervals
from p2o_ext.onnx_passes.context import PassContext
from p2o_ext.results import Blocker

_GROWING = frozenset("Add CumSum Gemm MatMul Mul Pow ReduceProd ReduceSum Sub Sum".split())
_INDEXING = frozenset("Gather GatherElements GatherND ScatterElements ScatterND".split())
#: A number that was rounded stays near the true one in these.
_CARRYING = frozenset(
    """Add Concat Expand Flatten Gather GatherElements Max Min Mul Slice Split Sub Tile Transpose
    Where""".split()
) | set(RELABELLING)


def check_integers(model: ir.Model, context: PassContext) -> None:
    if not context.target.has_quirk("integers_as_floats"):
        return
    intervals, name = Intervals({}), context.target.profile.name
    reason = (
        f"its integers may pass 2^24, which {name} rounds; bound its operands with paddle.clip, "
        "compute in floats, or choose a newer version of the runtime"
    )
    #: The values whose last digits matter.
    exact: set[ir.Value | None] = {x for x in model.graph.outputs if not _is_float(x)}
    found: dict[Blocker, None] = {}
    for node in reversed(list(model.graph.all_nodes())):
        exact.update(x for i, x in enumerate(node.inputs) if _needs_digits(node, i, exact))
        if node.op_type not in _GROWING or _is_float(result := node.outputs[0]):
            continue
        made = [*filter(_is_constant, node.inputs), *[result] * (result in exact)]
        if any(intervals.magnitude(value) > EXACT_IN_FLOAT32 for value in made):
            place = str(node.name).rpartition("/")[0].partition(":")[0]
            found[Blocker(node.meta.get(PADDLE_OP) or node.op_type, place, reason, None)] = None
    context.blockers += reversed(found)


def _is_float(value: ir.Value) -> bool:
    return bool(value.dtype and value.dtype.is_floating_point())


def _is_constant(value: ir.Value | None) -> bool:
    return isinstance(value, Value) and value.const_array is not None


def _needs_digits(node: ir.Node, position: int, exact: set[ir.Value | None]) -> bool:
    """A valid index is small, and a float is rounded in Paddle too."""
    if node.op_type in _INDEXING and position == 1:
        return False
    if node.op_type.startswith(("Greater", "Less")):
        return not any(map(_is_constant, node.inputs))
    if node.op_type in _CARRYING or _is_float(node.outputs[0]):
        # Such a runtime divides integers as floats, so the need passes through those too.
        return not exact.isdisjoint(node.outputs)
    return True
