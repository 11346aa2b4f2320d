"""Look at a model's activations on the samples, with only a few of them in memory at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

import onnx_ir as ir

from p2o_ext.builder.value import Array
from p2o_ext.onnx_passes.accuracy.running import running, values_by_name
from p2o_ext.onnx_passes.context import PassContext
from p2o_ext.preprocess.feeds import Feeds

Shapes = Mapping[str, tuple[int, ...]]
#: If the activations of one sample have more elements, the model runs once for each part of them.
_MOST_ELEMENTS_AT_ONCE = 2**26


def measure_shapes(model: ir.Model, context: PassContext, samples: Feeds) -> Shapes:
    """Of the main graph's float tensors, on the largest sample."""
    probe, names = model.clone(), {}
    for name, value in values_by_name(probe).items():
        if value.dtype == ir.DataType.FLOAT:
            result = ir.val(f"{name}/measured", ir.DataType.INT64)
            node = ir.node("Shape", [value], outputs=[result])
            probe.graph.insert_after(value.producer() or probe.graph[0], node)
            names[name] = str(result.name)
    largest = max(samples, key=lambda sample: sum(x.size for x in sample.feed.values()))
    with running(probe, context, list(names.values())) as run:
        return {name: tuple(map(int, x)) for name, x in zip(names, run(largest), strict=True)}


def activations(
    model: ir.Model, context: PassContext, samples: Feeds, names: Sequence[str], shapes: Shapes
) -> Iterator[tuple[str, Array]]:
    """Each named tensor, once for each sample."""
    parts: list[list[str]] = []
    room = 0
    for name in dict.fromkeys(names):
        if (size := math.prod(shapes[name])) > room or not parts:
            parts.append([])
            room = _MOST_ELEMENTS_AT_ONCE
        parts[-1].append(name)
        room -= size
    for part in parts:
        with running(model, context, part) as run:
            for sample in samples.with_progress("Calibrating"):
                yield from ((n, x) for n, x in zip(part, run(sample), strict=True) if x.size)
