"""Find the nodes whose numbers come too near the end of float16's range, by running the model."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator

import numpy as np
import onnx_ir as ir

from p2o_ext.builder.value import Array
from p2o_ext.onnx_passes.accuracy.running import CannotRun, running, values_by_name
from p2o_ext.onnx_passes.context import PassContext
from p2o_ext.samples import NamedFeed

LARGEST_HALF = float(np.finfo(np.float16).max)
#: The sizes to try for free axes: of a picture's sides, and of others but the batch.
_FREE_SIZES = ((64, 16), (224, 128), (320, 16), (640, 16))
_MOST_ELEMENTS = 2**26
_BRIGHTEST = 255


def nodes_at_risk(
    model: ir.Model,
    context: PassContext,
    nodes: Collection[ir.Node],
    samples: Iterable[tuple[NamedFeed, float]],
) -> set[ir.Node]:
    """Those of `nodes` that read or give a number beyond a sample's limit."""
    values, probe = values_by_name(model), model.clone()
    touched = {x for node in nodes for x in (*node.inputs, *node.outputs)}
    names = [name for name, x in values.items() if x in touched and x.dtype == ir.DataType.FLOAT]
    copies = values_by_name(probe)
    peaks = [_add_peak(probe.graph, copies[name]) for name in names]
    large: set[ir.Value | None] = set()
    if peaks:
        with running(probe, context, peaks) as run:
            for sample, limit in samples:
                found = zip(names, run(sample), strict=True)
                # A mask's infinity is the same in half.
                large.update(values[name] for name, peak in found if limit < peak < math.inf)
    return {node for node in nodes if not large.isdisjoint([*node.inputs, *node.outputs])}


def generated_samples(model: ir.Model, context: PassContext) -> tuple[NamedFeed, NamedFeed]:
    """Of a size at which the model runs: one normalised, and one of raw pixels."""
    failure = CannotRun("The model's inputs are too large to generate.")
    with running(model, context) as run:
        for side, length in _FREE_SIZES:
            shapes = [_shape(value, side, length) for value in model.graph.inputs]
            if sum(map(math.prod, shapes)) > _MOST_ELEMENTS:
                break
            plain, raw = (
                NamedFeed("a generated input", dict(_arrays(model.graph, shapes, is_raw)))
                for is_raw in (False, True)
            )
            try:
                run(plain)
            except CannotRun as error:
                failure = error
            else:
                return plain, raw
    raise failure


def _add_peak(graph: ir.Graph, value: ir.Value) -> str:
    last, x = value.producer(), value
    for op_type, attributes in (("Abs", {}), ("ReduceMax", {"keepdims": 0})):
        result = ir.val(f"{value.name}/measured/{op_type}", ir.DataType.FLOAT)
        node = ir.node(op_type, [x], attributes, outputs=[result])
        if last:
            graph.insert_after(last, node)
        else:
            graph.insert_before(graph[0], node)
        last, x = node, result
    return str(x.name)


def _shape(value: ir.Value, side: int, length: int) -> tuple[int, ...]:
    sizes = list(value.shape or ())
    guesses = [1, 3, *[side] * len(sizes)] if len(sizes) >= 4 else [1, length, length]
    if len(sizes) == 4 and sizes[-1] in (1, 3):
        guesses[1] = side
    return tuple(
        x if isinstance(x, int) else guess for x, guess in zip(sizes, guesses, strict=False)
    )


def _arrays(
    graph: ir.Graph, shapes: list[tuple[int, ...]], is_raw: bool
) -> Iterator[tuple[str, Array]]:
    rng, largest = np.random.default_rng(0), max(shapes, key=math.prod, default=())
    array: Array
    for value, shape in zip(graph.inputs, shapes, strict=True):
        assert value.dtype
        if value.dtype == ir.DataType.UINT8:
            array = rng.integers(0, _BRIGHTEST + 1, shape)
        elif not value.dtype.is_floating_point():
            array = np.ones(shape)  # It suits ids, masks and counts.
        elif len(largest) == 4 and len(shape) == 2 and shape[1] in (2, 3):
            array = np.full(shape, 1 if "scale" in str(value.name) else largest[-1])  # Its size.
        elif is_raw and len(shape) >= 4 and {shape[-3], shape[-1]} & {1, 3}:
            array = rng.uniform(0, _BRIGHTEST, shape)
        else:
            # Noise averages out in a wide filter, and what all elements have in common does not.
            array = rng.normal(0.5, 1, shape)
        yield str(value.name), array.astype(value.dtype.numpy())
