"""A recurrent layer over sequences of several lengths, for a runtime that takes no lengths."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from onnx_ir import DataType

from p2o_ext._core import Unsupported
from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.builder.value import Value

#: Added to an LSTM's gates (input, output, forget, cell), they keep its cell as it is.
_HOLD = (-1e4, 0, 1e4, 0)


def without_lengths(g: Emitter, node: NodeSpec) -> list[Value]:
    """Each direction runs forward over all steps, with a sequence's own steps first."""
    if node.optional(4) is None:
        raise Unsupported("it has no lengths")
    direction = node.attributes.get("direction", "forward")
    ways = [False, True] if direction == "bidirectional" else [direction == "reverse"]
    parts = [_one_way(g, node, number, is_backward) for number, is_backward in enumerate(ways)]
    sequences, *states = zip(*parts, strict=True)
    return [g.build.concat(sequences, 1), *(g.build.concat(state, 0) for state in states)]


def _one_way(g: Emitter, node: NodeSpec, number: int, is_backward: bool) -> list[Value]:
    b, x, lengths = g.build, node[0], g.build.cast(node[4], DataType.INT64)
    steps = b.unsqueeze(b.iota(b.size(x, 0), DataType.INT64), [1])
    is_real, last = b.unsqueeze(b.less(steps, lengths), [2]), b.sub(lengths, 1)

    def at(sequences: Value, places: Value) -> Value:
        rows = b.reshape(sequences, [-1, b.size(sequences, 2)])
        firsts = b.mul(b.maximum(places, 0), b.size(x, 1))
        return b.gather(rows, b.add(firsts, b.iota(b.size(x, 1), DataType.INT64)), 0)

    def in_order(sequences: Value) -> Value:
        return b.where(is_real, at(sequences, b.sub(last, steps)) if is_backward else sequences, 0)

    w, r, bias, _, *first = (
        None if value is None or position == 4 else b.slice(value, 0, number, number + 1)
        for position, value in enumerate(node.inputs[1:], start=1)
    )
    given, keeps_cell = in_order(x), len(node.outputs) > 2
    if keeps_cell and w:
        hold = np.repeat(_HOLD, node.attributes["hidden_size"]).astype(x.dtype.numpy())
        w = b.concat([w, g.constant(hold.reshape(1, -1, 1))], 2)
        given = b.concat([given, b.cast(g.op("Not", is_real), x.dtype)], 2)
    attributes = {**node.attributes, "direction": "forward"}
    if "activations" in attributes:
        attributes["activations"] = attributes["activations"][:1]
    alone = replace(node, inputs=[given, w, r, bias, None, *first], attributes=attributes)
    if not keeps_cell:
        alone = replace(alone, outputs=node.outputs[:1])
    results = g.emit(alone)
    hidden = b.squeeze(results[0], [1])
    final = at(hidden, b.unsqueeze(last, [0]))
    has_steps = b.unsqueeze(b.greater(lengths, 0), [0, 2])
    final = b.where(has_steps, final, first[0] if first and first[0] else 0)
    return [b.unsqueeze(in_order(hidden), [1]), final, *results[2:]][: len(node.outputs)]
