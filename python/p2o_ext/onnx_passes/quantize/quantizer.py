"""The steps of quantisation, in order, and the reason for each layer that stays float."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence

import onnx_ir as ir

from p2o_ext.builder.assemble import collect_initializers
from p2o_ext.errors import ExportError
from p2o_ext.onnx_passes.accuracy.guard import Guard
from p2o_ext.onnx_passes.context import PassContext
from p2o_ext.onnx_passes.coordinates import Coordinates
from p2o_ext.onnx_passes.editing import place_of
from p2o_ext.onnx_passes.quantize import speed
from p2o_ext.onnx_passes.quantize.calibration import Calibration
from p2o_ext.onnx_passes.quantize.choosing import Choice, Chooser
from p2o_ext.onnx_passes.quantize.equalize import equalize, find_streams
from p2o_ext.onnx_passes.quantize.kernels import Kernel, all_kernels, layer_kernels
from p2o_ext.onnx_passes.quantize.layers import Layer, find_layers
from p2o_ext.onnx_passes.quantize.observing import Shapes, activations, measure_shapes
from p2o_ext.onnx_passes.quantize.writing import write_int8
from p2o_ext.targets.int8 import Int8Form


def quantize(model: ir.Model, context: PassContext, form: Int8Form) -> None:
    coordinates, layers = Coordinates(model.graph), list(find_layers(model.graph))
    exact = coordinates.nodes | coordinates.predictors | coordinates.preprocessing
    stored = tuple(layer for layer in layers if layer.node not in exact)
    if not stored:
        raise ExportError(
            "Nothing in the model can be int8: it has no convolution or matrix product with "
            "float32 weights, other than for coordinates. Export it without int8 (--int8)."
        )
    guard = Guard(model, context, "int8")
    shapes = measure_shapes(model, context, guard.calibration)
    linear = [layer for layer in stored if layer.is_linear and layer.node.graph is model.graph]

    streams = list(find_streams(linear)) if form.quantizes_activations else []
    inputs = [layer.input for stream in streams for layer in stream.readers]
    equalize(streams, activations(model, context, guard.calibration, inputs, shapes))
    collect_initializers(model)

    def fastest(some: Sequence[Kernel], penalties: Mapping[Kernel, float]) -> Collection[Kernel]:
        if form.places_every_pair:
            return speed.fastest(model, some, shapes, penalties)
        return [x for x in some if penalties.get(x, 0) <= max(speed.saving(x, shapes), 1)]

    fast = fastest(_kernels(model.graph, form, linear, coordinates, shapes), {})
    calibration = Calibration(form, linear, list(fast))
    calibration.observe(activations(model, context, guard.calibration, calibration.names, shapes))
    whole = Choice(tuple(fastest(list(filter(calibration.has_ranges, fast)), {})), stored)

    def written(into: ir.Model, choice: Choice) -> ir.Model:
        return write_int8(into, context.target, calibration, choice.kernels, choice.stored)

    chooser = Chooser(
        model,
        guard,
        lambda x: written(model.clone(), x),
        fastest,
        lambda x: speed.saving(x, shapes),
    )
    chosen, errors = chooser.choose(whole)
    reasons = _reasons(layers, form, coordinates, whole, chosen)
    guard.accept(written(model, chosen), errors, reasons)
    if not chosen.kernels:
        cause = "on integers, every layer would be slower or would exceed the tolerance"
        if not form.quantizes_activations:
            cause = f"{context.target.profile.name} cannot run an ONNX model's int8 activations"
        context.warnings.append(
            f"Only the weights are int8, so the file is smaller and no faster: {cause}."
        )


def _kernels(
    graph: ir.Graph, form: Int8Form, layers: list[Layer], coordinates: Coordinates, shapes: Shapes
) -> list[Kernel]:
    def is_eligible(layer: Layer) -> bool:
        """A convolution of a pooled map takes no time, and its errors reach every position."""
        x = layer.node.inputs[0]
        is_pooled = layer.is_conv and math.prod(shapes[layer.input][2:]) == 1
        return not is_pooled and not (x and x.producer() in coordinates.nodes)

    eligible = list(filter(is_eligible, layers))
    if not form.quantizes_activations:
        return []
    if form.places_every_pair:
        return list(all_kernels(graph, eligible, coordinates, shapes))
    return list(layer_kernels(eligible, coordinates))


def _reasons(
    layers: list[Layer], form: Int8Form, coordinates: Coordinates, whole: Choice, chosen: Choice
) -> dict[str, str]:
    fast, on_integers = ({x.layer for x in choice.kernels} for choice in (whole, chosen))
    reasons = {}
    for layer in (layer for layer in layers if layer not in on_integers):
        if layer not in whole.stored:
            reason = "it computes coordinates"
        elif layer not in chosen.stored:
            reason = "even int8 weights cause too much error"
        elif layer in fast:
            reason = "integers cause too much error; its weights are int8"
        elif not (layer.is_linear and form.quantizes_activations):
            reason = "it has no integer kernel; its weights are int8"
        elif layer.node.graph is not coordinates.graph:
            reason = "it is in a loop or a branch; its weights are int8"
        elif layer.is_conv and layer.node in coordinates.heads:
            reason = "it gives a result of the model; its weights are int8"
        else:
            reason = "integers would be no faster; its weights are int8"
        reasons[place_of(layer.node)] = reason
    return reasons
