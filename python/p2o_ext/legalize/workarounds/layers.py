"""Workarounds in padding, pools, sampling and recurrent layers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.builder.sizes import fixed
from p2o_ext.builder.value import Value, is_zeros

#: With fewer, MNN takes no tiles that are large enough to lose digits.
_WINOGRAD_CHANNELS = 4


def pad_with_mode(g: Emitter, node: NodeSpec) -> list[Value]:
    return g.emit(replace(node, attributes={"mode": "constant", **node.attributes}))


def apart_from_pad(g: Emitter, node: NodeSpec) -> list[Value] | None:
    maker = node[0].producer()
    while maker and maker.op_type in ("Reshape", "Squeeze", "Unsqueeze") and maker.inputs[0]:
        maker = maker.inputs[0].producer()
    if not maker or maker.op_type != "Pad" or not node[0].dtype.is_floating_point():
        return None
    return g.emit(node.with_input(0, g.build.maximum(node[0], float(np.finfo(np.float16).min))))


def with_oblong_filter(g: Emitter, node: NodeSpec) -> list[Value] | None:
    """Winograd's algorithm takes only square filters, so this one gains a column of zeros."""
    kernel, settings = node[1], dict(node.attributes)
    if kernel.varies or kernel.rank != 4 or not (sizes := fixed(kernel.dims)):
        return None
    filters, channels, height, width = sizes
    steps = {*settings.get("strides", [1]), *settings.get("dilations", [1])}
    if steps != {1} or not height == width > 1 or min(filters, channels) < _WINOGRAD_CHANNELS:
        return None
    less, more = (width - 1) // 2, width // 2
    automatic = {"SAME_UPPER": [less, less, more, more], "SAME_LOWER": [more, more, less, less]}
    *pads, right = automatic.get(settings.pop("auto_pad", "")) or settings.get("pads", [0] * 4)
    settings |= {"pads": [*pads, right + 1], "kernel_shape": [height, width + 1]}
    wider = g.build.pad(kernel, [0] * 4, [0, 0, 0, 1], 0)
    return g.emit(replace(node.with_input(1, wider), attributes=settings))


def own_constants(g: Emitter, node: NodeSpec) -> Sequence[Value]:
    own = [
        g.weight(x.const_value, g.name("weight"))
        if x and x.const_value and (x.uses() or x.const_array is not None)
        else x
        for x in node.inputs
    ]
    return g.emit(replace(node, inputs=own))


def grid_made_plain(g: Emitter, node: NodeSpec) -> Sequence[Value] | None:
    """Reflects and rounds the grid in pixels, which leaves the runtime no case to get wrong."""
    b, x = g.build, node[0]
    settings = {"padding_mode": "zeros", "align_corners": 0, **node.attributes}
    reflects, rounds = settings["padding_mode"] == "reflection", settings.get("mode") == "nearest"
    if not (reflects or rounds) or (sides := fixed((x.dims or ())[:1:-1])) is None:
        return None
    sizes = np.array(sides, x.dtype.numpy())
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


def state_from_sequence(g: Emitter, node: NodeSpec) -> list[Value]:
    b = g.build
    [steps] = g.emit(replace(node, outputs=node.outputs[:1]))
    direction = node.attributes.get("direction", "forward")
    last, first = b.gather(steps, b.sub(b.size(node[0], 0), 1), 0), b.slice(steps, 0, 0, 1)
    state = first if direction == "reverse" else last
    if direction == "bidirectional":
        state = b.concat([b.slice(last, 1, 0, 1), b.slice(first, 1, 1, 2)], 1)
    return [steps, b.squeeze(state, [0])][: len(node.outputs)]


def without_zero_state(g: Emitter, node: NodeSpec) -> list[Value] | None:
    if not all(state is None or is_zeros(state) for state in node.inputs[5:]):
        return None
    return g.emit(replace(node, inputs=node.inputs[: 5 if node.optional(4) else 4]))
