"""Routes round the faults of runtimes, node by node. targets/faults.py describes each fault."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from math import prod
from typing import TYPE_CHECKING

import numpy as np
from onnx_ir import DataType

from p2o_ext._core import Unsupported
from p2o_ext.graph.request import Request
from p2o_ext.graph.respellings import from_front
from p2o_ext.graph.sizes import fixed
from p2o_ext.graph.value import Value, is_zeros

if TYPE_CHECKING:
    from p2o_ext.graph.emitter import Emitter

#: Returns None for a node that the fault does not touch.
Workaround = Callable[["Emitter", Request], Sequence[Value] | None]

_INT32_MAX = 2**31 - 1


def _negated_division(g: Emitter, node: Request) -> list[Value] | None:
    dividend = node[0].known
    if dividend is None or dividend.dtype.kind != "i" or dividend.size != 1 or dividend != 1:
        return None
    zero = g.constant(np.zeros((), dividend.dtype))
    return [g.build.div(g.constant(np.asarray(-dividend)), g.build.sub(zero, node[1]))]


def _indices_from_front(g: Emitter, node: Request) -> Sequence[Value] | None:
    b, x, indices = g.build, node[0], node[1]
    if indices.known is not None and (indices.known >= 0).all():
        return None
    if node.op_type.endswith("ND"):
        first = node.attributes.get("batch_dims", 0)
        sizes = b.slice(g.op("Shape", x), 0, first, b.add(b.size(indices, -1), first))
    else:
        sizes = b.squeeze(b.size(x, node.axis(0)), [0])
    return g.emit(node.with_input(1, from_front(g, indices, sizes)))


def _starts_within(g: Emitter, node: Request) -> Sequence[Value] | None:
    b, starts = g.build, node.integers("starts", 1)
    if node.optional(1) is None or (starts and min(starts) >= -1):
        return None
    axes = node.optional(3) or b.iota(b.size(node[1], 0), DataType.INT64)
    sizes = b.cast(b.gather(g.op("Shape", node[0]), axes, 0), node[1].element)
    return g.emit(node.with_input(1, b.maximum(node[1], b.mul(sizes, -1))))


def _at_one_rank(g: Emitter, node: Request) -> Sequence[Value] | None:
    b, rank = g.build, node.outputs[0].rank
    if rank == 0 or (rank == 1 and not any(x and x.varies for x in node.inputs)):
        return None
    wide = max(rank, 2)
    raised = [x and b.unsqueeze(x, range(wide - x.rank)) for x in node.inputs]
    return [b.squeeze(g.emit(replace(node, inputs=raised))[0], range(wide - rank))]


def _float64_at_one_shape(g: Emitter, node: Request) -> Sequence[Value] | None:
    operands = [x for x in node.inputs if x and x.rank]
    if len({x.dims for x in operands}) < 2 or all(x.element != DataType.DOUBLE for x in operands):
        return None

    def expanded(x: Value) -> Value:
        return reduce(lambda y, other: g.op("Expand", y, g.op("Shape", other)), operands, x)

    return g.emit(replace(node, inputs=[expanded(x) if x and x.rank else x for x in node.inputs]))


def _float64_unfused(g: Emitter, node: Request) -> list[Value] | None:
    b = g.build
    if node[0].element != DataType.DOUBLE:
        return None
    if node.op_type == "Sigmoid":
        return [g.op("Reciprocal", b.add(g.op("Exp", g.op("Neg", node[0])), 1))]
    return [g.op("MatMul", g.op("Neg", node[0]), g.op("Neg", node[1]))]


def _reduction_of_two_axes(g: Emitter, node: Request) -> list[Value] | None:
    b, x, axes = g.build, node[0], node.optional(1) and node[1].elements()
    if not axes or len(axes) != 1:
        return None
    sizes, shape = fixed(x.dims), fixed(node.outputs[0].dims)
    if sizes is None or shape is None:
        raise Unsupported("for this target, a sum or mean needs fixed sizes")
    axis = axes[0] % x.rank
    folded = b.reshape(x, [prod(sizes[:axis]), sizes[axis], 1, prod(sizes[axis + 1 :])])
    return [b.reshape(b.reduce(node.op_type, folded, [1, 2], True), shape)]


def _log_down_to_zero(g: Emitter, node: Request) -> list[Value]:
    """The quotient is infinite at 0, and too small to matter above 1e-30."""
    b, least = g.build, g.constant(np.array(np.finfo(np.float32).tiny, node[0].element.numpy()))
    return [b.sub(g.op("Log", b.maximum(node[0], least)), b.div(least, node[0]))]


def _pad_with_mode(g: Emitter, node: Request) -> list[Value]:
    return g.emit(replace(node, attributes={"mode": "constant", **node.attributes}))


def _pool_apart_from_pad(g: Emitter, node: Request) -> list[Value] | None:
    maker = node[0].producer()
    while maker and maker.op_type in ("Reshape", "Squeeze", "Unsqueeze") and maker.inputs[0]:
        maker = maker.inputs[0].producer()
    if not maker or maker.op_type != "Pad":
        return None
    return g.emit(node.with_input(0, g.build.maximum(node[0], float(np.finfo(np.float16).min))))


def _gather_by_list(g: Emitter, node: Request) -> list[Value] | None:
    if not node[1].is_constant or node[1].rank < 2 or not (shape := fixed(node.outputs[0].dims)):
        return None
    listed = g.build.gather(node[0], g.build.reshape(node[1], [-1]), node.axis(0))
    return [g.build.reshape(listed, shape)]


def _own_constants(g: Emitter, node: Request) -> Sequence[Value]:
    own = [
        g.weight(x.const_value, g.name("weight"))
        if x and x.const_value and (x.uses() or x.known is not None)
        else x
        for x in node.inputs
    ]
    return g.emit(replace(node, inputs=own))


def _gather_from_column(g: Emitter, node: Request) -> list[Value] | None:
    if node[0].rank != 1 or not (node[0].varies or node[1].varies) or node[1].rank == 0:
        return None
    b = g.build
    rows = b.gather(b.reshape(node[0], [-1, 1]), node[1], 0)
    return [b.reshape(rows, [b.size(node[1], axis) for axis in range(node[1].rank)])]


def _gather_from_volume(g: Emitter, node: Request) -> list[Value] | None:
    b, x = g.build, node[0]
    if not x.varies or x.rank != 2 or (x.dims or ())[0] != 1:
        return None
    return [b.squeeze(b.gather(b.unsqueeze(x, [0]), node[1], node.axis(0) + 1), [0])]


def _concat_of_rows(g: Emitter, node: Request) -> list[Value] | None:
    b, parts = g.build, list(filter(None, node.inputs))
    if node[0].rank != 1 or not any(part.varies for part in parts):
        return None
    return [b.reshape(b.concat([b.reshape(part, [1, -1]) for part in parts], 1), [-1])]


def _grid_made_plain(g: Emitter, node: Request) -> Sequence[Value] | None:
    """Reflects and rounds the grid in pixels, which leaves the runtime no case to get wrong."""
    b, x = g.build, node[0]
    settings = {"padding_mode": "zeros", "align_corners": 0, **node.attributes}
    reflects, rounds = settings["padding_mode"] == "reflection", settings.get("mode") == "nearest"
    if not (reflects or rounds) or (sides := fixed((x.dims or ())[:1:-1])) is None:
        return None
    sizes = np.array(sides, x.element.numpy())
    span, shift = (sizes - 1, 0) if settings["align_corners"] else (sizes, 0.5)
    at = b.mul(b.add(node[1], 1), g.constant(span / 2))
    if reflects:
        period, distance = g.constant(np.maximum(span * 2, 1)), g.op("Abs", at)
        phase = b.sub(distance, b.mul(g.op("Floor", b.div(distance, period)), period))
        at = b.minimum(phase, b.sub(period, phase))
    at = b.round(b.sub(at, shift)) if rounds else b.sub(at, shift)
    grid = b.sub(b.div(b.add(at, 0.5), g.constant(sizes / 2)), 1)
    padding = "border" if reflects else settings["padding_mode"]
    plain = {**settings, "padding_mode": padding, "align_corners": 0}
    return g.emit(replace(node, inputs=[x, grid], attributes=plain))


def _gather_from_own_table(g: Emitter, node: Request) -> Sequence[Value] | None:
    """Each further reader gets a table with spare rows, which no other has."""
    b, x, axis = g.build, node[0], node.axis(0)
    if node[1].is_constant or all(use.node.op_type != node.op_type for use in x.uses()):
        return None
    spare = [len(x.uses()) * (other == axis) for other in range(x.rank)]
    size = b.cast(b.squeeze(b.size(x, axis), [0]), node[1].element)
    forward = g.op("Mod", node[1], size) if g.opset >= 10 else from_front(g, node[1], size)
    longer = b.pad(x, [0] * x.rank, spare, 0)
    if longer.uses():  # A constant's padding leaves no use behind, so it can recur.
        return _gather_from_own_table(g, replace(node, inputs=[longer, forward]))
    return g.emit(replace(node, inputs=[longer, forward]))


def _wrapped(g: Emitter, node: Request) -> list[Value] | None:
    b, source, result = g.build, node[0].element, node.outputs[0].element
    if not (source.is_integer() and result.is_integer() and result.bitwidth <= 16):
        return None
    lowest = int(result.min)
    from_lowest = b.sub(b.cast(node[0], DataType.INT64), lowest)
    rest = g.op("Mod", from_lowest, g.constant(np.array(2**result.bitwidth)))
    return [b.cast(b.add(rest, lowest), result)]


def _state_from_sequence(g: Emitter, node: Request) -> list[Value]:
    b = g.build
    [steps] = g.emit(replace(node, outputs=node.outputs[:1]))
    direction = node.attributes.get("direction", "forward")
    last, first = b.gather(steps, b.sub(b.size(node[0], 0), 1), 0), b.slice(steps, 0, 0, 1)
    state = first if direction == "reverse" else last
    if direction == "bidirectional":
        state = b.concat([b.slice(last, 1, 0, 1), b.slice(first, 1, 1, 2)], 1)
    return [steps, b.squeeze(state, [0])][: len(node.outputs)]


def _without_zero_state(g: Emitter, node: Request) -> list[Value] | None:
    if not all(state is None or is_zeros(state) for state in node.inputs[5:]):
        return None
    return g.emit(replace(node, inputs=node.inputs[: 5 if node.optional(4) else 4]))


def _choice_of_one_shape(g: Emitter, node: Request) -> list[Value] | None:
    if not node.is_in_subgraph or node[1].dims == node[2].dims:
        return None
    b, is_small = g.build, [set(node[i].dims or ()) <= {1} for i in (1, 2)]
    then, otherwise = (
        node[i] if is_small[i - 1] else g.op("Expand", node[i], g.op("Shape", node[3 - i]))
        for i in (1, 2)
    )
    return [b.where(node[0], then, otherwise)]


def _truncated(g: Emitter, node: Request) -> Sequence[Value] | None:
    b, result = g.build, node.outputs[0].element
    if not result.is_integer() or (
        node.op_type == "Cast" and not node[0].element.is_floating_point()
    ):
        return None
    x = b.cast(node[0], DataType.FLOAT)
    if node.op_type == "Div":
        x = b.div(x, b.cast(node[1], DataType.FLOAT))
    elif (maker := x.producer()) and maker.op_type == "Floor":
        fits = b.less(g.op("Abs", x), 2.0**63)  # No integer is infinite or NaN.
        return [b.cast(b.where(fits, x, 0), result)]
    whole = b.sub(g.op("Floor", g.op("Relu", x)), g.op("Floor", g.op("Relu", b.mul(x, -1))))
    return [b.cast(whole, result)]


def _comparison_with_zero(g: Emitter, node: Request) -> list[Value] | None:
    if node.outputs[0].element != DataType.BOOL:
        return None
    x = node[0]
    number = x if x.element.is_floating_point() else g.build.cast(x, DataType.FLOAT)
    # Adding 0 turns -0, which a runtime may tell from 0, into 0.
    return [g.op("Not", g.build.equal(g.build.add(number, 0), 0))]


def _false_for_nan(g: Emitter, node: Request) -> list[Value] | None:
    doubted = [x for x in (node[0], node[1]) if x.element.is_floating_point() and x.known is None]
    [holds] = g.emit(node)
    for x in doubted:
        holds = g.op("And", holds, g.build.equal(x, x))
    return [holds]


def _stable_top_k(g: Emitter, node: Request) -> list[Value]:
    """The runtime's values are right. Two more sorts, of keys that never tie, find the indices."""
    b, x, axis = g.build, node[0], node.axis(-1)
    values, _ = g.emit(node)
    count = b.size(values, axis)

    def along(numbers: Value) -> Value:
        return b.unsqueeze(numbers, range(1, x.rank - axis))

    def ranked(keys: Value) -> Value:
        return g.emit(node.with_input(0, keys))[1]

    def at(source: Value, positions: Value) -> Value:
        return g.op("GatherElements", source, positions, axis=axis)

    def scalar(size: Value) -> Value:
        return b.cast(b.squeeze(size, [0]), DataType.INT32)

    sign = 1 if node.attributes.get("largest", 1) else -1
    length = b.size(x, axis)
    # Those beyond the last value all count; of those equal to it, the first ones.
    chosen, candidates = None, x
    if values.dims is None or x.dims is None or values.dims[axis] != x.dims[axis]:
        ends = b.concat([b.full(_with(g, x, axis, 1), x.element, 0), values], axis)
        last = b.slice(ends, axis, -1, _INT32_MAX)
        beyond = b.greater(x, last) if sign > 0 else b.less(x, last)
        tier = b.add(
            b.mul(b.cast(beyond, DataType.INT32), 2), b.cast(b.equal(x, last), DataType.INT32)
        )
        keys = b.sub(b.mul(tier, scalar(length)), along(b.iota(length, DataType.INT32)))
        chosen = ranked(b.mul(keys, sign))
        candidates = at(x, chosen)
    order = ranked(candidates)
    before = b.gather(values, b.maximum(b.sub(b.iota(count, DataType.INT64), 1), 0), axis)
    steps = b.cast(g.op("Not", b.equal(values, before)), DataType.INT32)
    run = g.op("CumSum", steps, g.constant(np.array(axis)))
    # Past 46,340 results the keys would overflow, so they then tell only distant ties apart.
    size = b.maximum(scalar(count), 1)
    room = b.minimum(size, b.div(g.constant(np.array(_INT32_MAX - 127, np.int32)), size))
    place = b.cast(order, DataType.INT32)
    if room.known is None or room.known != size.known:
        place = b.div(place, b.div(b.add(size, b.sub(room, 1)), room))
    indices = at(order, ranked(b.mul(b.add(b.mul(run, room), place), -sign)))
    return [values, indices if chosen is None else at(chosen, indices)]


def _with(g: Emitter, x: Value, axis: int, size: int) -> list[Value | int]:
    return [size if other == axis else g.build.size(x, other) for other in range(x.rank)]


_INDEXING = "Gather GatherElements GatherND ScatterElements ScatterND"
_ORDERING = "Greater GreaterOrEqual Less LessOrEqual"
_BROADCASTING = f"Add Div Equal Max Min Mod Mul Pow Sub Where {_ORDERING}"
#: An op type -> each fault that can touch it, with the way round.
WORKAROUNDS: dict[str, list[tuple[str, Workaround]]] = {}
for _fault, _op_types, _workaround in (
    ("integer_reciprocal", "Div", _negated_division),
    ("negative_indices", _INDEXING, _indices_from_front),
    ("far_slice_start", "Slice", _starts_within),
    ("integers_as_floats", "Cast Div", _truncated),
    ("column_vectors", _BROADCASTING, _at_one_rank),
    ("float64_broadcast", _BROADCASTING, _float64_at_one_shape),
    ("float64_fusions", "MatMul Sigmoid", _float64_unfused),
    ("lone_axis", "ReduceMean ReduceSum", _reduction_of_two_axes),
    ("log_of_zero", "Log", _log_down_to_zero),
    ("omitted_pad_mode", "Pad", _pad_with_mode),
    ("column_vectors", "Gather", _gather_from_column),
    ("single_row", "Gather", _gather_from_volume),
    ("column_vectors", "Concat", _concat_of_rows),
    ("shared_constants", "Concat MatMul Pad", _own_constants),
    ("grid_edges", "GridSample", _grid_made_plain),
    ("merged_pads", "AveragePool MaxPool", _pool_apart_from_pad),
    ("index_matrix", "Gather", _gather_by_list),
    ("merged_gathers", "Gather", _gather_from_own_table),
    ("saturating_cast", "Cast", _wrapped),
    ("no_final_state", "GRU", _state_from_sequence),
    ("given_zero_state", "GRU LSTM RNN", _without_zero_state),
    ("unbroadcast_choice", "Where", _choice_of_one_shape),
    ("cast_to_bool", "Cast", _comparison_with_zero),
    ("nan_order", _ORDERING, _false_for_nan),
    ("unstable_top_k", "TopK", _stable_top_k),
):
    for _op_type in _op_types.split():
        WORKAROUNDS.setdefault(_op_type, []).append((_fault, _workaround))
