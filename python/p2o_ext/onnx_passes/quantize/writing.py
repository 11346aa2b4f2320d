"""Put QuantizeLinear and DequantizeLinear around the chosen kernels, and store the weights."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from p2o_ext.onnx_passes.accuracy.running import values_by_name
from p2o_ext.onnx_passes.constants import new_constant
from p2o_ext.onnx_passes.editing import constant, insert, take_place
from p2o_ext.onnx_passes.int8 import fit_to_optimizer
from p2o_ext.onnx_passes.int8.weights import StoredWeight
from p2o_ext.onnx_passes.quantize.calibration import Calibration
from p2o_ext.onnx_passes.quantize.kernels import HARD_SWISH, SELECTING, Kernel
from p2o_ext.onnx_passes.quantize.layers import Layer
from p2o_ext.onnx_passes.quantize.ranges import Quantization
from p2o_ext.targets import Target


def write_int8(
    model: ir.Model,
    target: Target,
    calibration: Calibration,
    kernels: Collection[Kernel],
    stored: Collection[Layer],
) -> ir.Model:
    """`kernels` run on integers, and `stored` have int8 weights. `model` may be a clone."""
    writer = _Writer(model, calibration)
    on_integers = {kernel.layer for kernel in kernels}
    weights = [(layer, layer in on_integers) for layer in stored]
    writer.store_weights(weights)
    for kernel in kernels:
        writer.write(kernel)
    fit_to_optimizer(model, target)
    return model


class _Writer:
    def __init__(self, model: ir.Model, calibration: Calibration) -> None:
        self._calibration = calibration
        self._nodes = {node.name: node for node in model.graph.all_nodes()}
        self._values = values_by_name(model)
        #: An activation's name -> its quantized values, and how to read them.
        self._quantized: dict[str, tuple[ir.Value, Quantization]] = {}

    def store_weights(self, layers: list[tuple[Layer, bool]]) -> None:
        # A Layer reads its node, which may be the one to change, so all reading comes first.
        found = [
            (layer, self._calibration.rounded(layer, on_integers), layer.bias_place())
            for layer, on_integers in layers
        ]
        biases = [place and layer.bias() - rounded.drift for layer, rounded, place in found]
        constants: dict[int, ir.Value] = {}
        for (layer, rounded, place), bias in zip(found, biases, strict=True):
            node = self._nodes[layer.node.name]
            if id(rounded) not in constants:
                tensor = ir.tensor(np.ascontiguousarray(rounded.quantized))
                constants[id(rounded)] = new_constant(tensor, layer.weight.name, weight=True)
            weight = StoredWeight(constants[id(rounded)], rounded.scales, layer.axis)
            node.replace_input_with(layer.position, weight.dequantized(node))
            if place:
                adder = self._nodes[place[0].name]
                adder.resize_inputs(max(len(adder.inputs), place[1] + 1))
                adder.replace_input_with(place[1], constant(node, "bias", bias))

    def write(self, kernel: Kernel) -> None:
        nodes = [self._nodes[node.name] for node in kernel.nodes]
        first, last = nodes[0], nodes[-1]
        if kernel.kind == HARD_SWISH:
            return self._write_hard_swish(kernel, last)
        for position, name in enumerate(kernel.inputs):
            first.replace_input_with(position, self._read(name, first))
        for node, position in kernel.residuals:
            adder = self._nodes[node.name]
            adder.replace_input_with(position, self._read(kernel.inputs[0], adder))
        if not kernel.is_requantized:
            return None
        if kernel.kind in SELECTING:
            quantization = self._quantized[kernel.inputs[0]][1]
        else:
            quantization = self._calibration.quantization(kernel.output)
        attributes = list(first.attributes.values())
        result = insert(last, first.op_type, first.inputs, last.outputs[0], attributes=attributes)
        producer = result.producer()
        assert producer
        producer.name = first.name
        return self._finish(kernel, last, _quantize(last, result, quantization), quantization)

    def _write_hard_swish(self, kernel: Kernel, last: ir.Node) -> None:
        """x times a gate, which is x's own quantized values read with another scale."""
        x = self._read(kernel.inputs[0], last)
        quantized, given = self._quantized[kernel.inputs[0]]
        knee = round(3 / given.scale)
        ends = [constant(last, "bound", end, np.uint8) for end in (0, min(2 * knee, 255))]
        clipped = insert(last, "Clip", [quantized, *ends], x, ir.DataType.UINT8)
        gate = _dequantize(last, clipped, Quantization(1 / (2 * knee), 0))
        wanted = self._calibration.quantization(kernel.output)
        zero_point = wanted.zero_point + round(kernel.shift / wanted.scale)
        own = replace(wanted, scale=wanted.scale / kernel.factor, zero_point=zero_point)
        product = insert(last, "Mul", [x, gate], x)
        self._finish(kernel, last, _quantize(last, product, own), wanted)

    def _finish(
        self, kernel: Kernel, last: ir.Node, quantized: ir.Value, quantization: Quantization
    ) -> None:
        self._quantized[kernel.output] = quantized, quantization
        take_place(last, _dequantize(last, quantized, quantization))

    def _read(self, name: str, reader: ir.Node) -> ir.Value:
        """Each reader has a DequantizeLinear of its own, which the runtime fuses with it."""
        if name not in self._quantized:
            quantization, x = self._calibration.quantization(name), self._values[name]
            first = next(node for node in reader.graph or () if node is reader or x in node.inputs)
            self._quantized[name] = _quantize(first, x, quantization), quantization
        return _dequantize(reader, *self._quantized[name])


def _parameters(node: ir.Node, quantization: Quantization) -> list[ir.Value]:
    dtype = np.int8 if quantization.is_signed else np.uint8
    scale = constant(node, "scale", quantization.scale)
    return [scale, constant(node, "zero_point", quantization.zero_point, dtype)]


def _quantize(before: ir.Node, x: ir.Value, quantization: Quantization) -> ir.Value:
    dtype = ir.DataType.INT8 if quantization.is_signed else ir.DataType.UINT8
    return insert(before, "QuantizeLinear", [x, *_parameters(before, quantization)], x, dtype)


def _dequantize(before: ir.Node, x: ir.Value, quantization: Quantization) -> ir.Value:
    return insert(before, "DequantizeLinear", [x, *_parameters(before, quantization)], x)
