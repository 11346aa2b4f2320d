"""Choose the kernels that run on integers, so that the whole model is fastest.

An integer kernel saves time, and each change between floats and integers costs some. The best
choice is a minimum cut. Times are estimated and not measured, so that an export repeats exactly.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence

import onnx_ir as ir

from p2o_ext.onnx_passes.accuracy.running import values_by_name
from p2o_ext.onnx_passes.quantize.kernels import HARD_SWISH, Kernel
from p2o_ext.onnx_passes.quantize.observing import Shapes

# Nanoseconds in onnxruntime, on one x86 core with AVX2 and no VNNI, where integers gain least.
#: For each element of the result, in floats and in integers.
_ELEMENT = {
    "Add": (0.3, 0.25),
    "AveragePool": (0.4, 2.3),
    "Concat": (0.6, 0.65),
    "GlobalAveragePool": (0.2, 0.15),
    HARD_SWISH: (0.1, 0.6),
    "LeakyRelu": (0.1, 0.6),
    "MaxPool": (0.3, 0.15),
    "Mul": (0.5, 0.5),
    "Resize": (0.45, 1.7),
    "Sigmoid": (0.5, 0.8),
}
#: For each element that is scaled and shifted after a float hard swish.
_SHIFTING = 0.35
#: For each product: of a dense layer, of one with few output channels, and of a depthwise one.
_DENSE, _NARROW, _DEPTHWISE = (0.023, 0.012), (0.023, 0.028), (0.047, 0.06)
_FEWEST_OUTPUT_CHANNELS = 32
#: For each result of an integer layer.
_REQUANTIZING = 0.4
#: For each position of a convolution whose input channels do not come in fours.
_UNPACKING = 50
#: For each element that changes its type, and with it its layout.
_CONVERTING = 1.0
#: A layer goes to integers unless that loses more than this.
_NEGLIGIBLE = 5000


def saving(kernel: Kernel, shapes: Shapes) -> float:
    """The time that integers save in this kernel itself."""
    results = math.prod(shapes[kernel.output])
    if not (layer := kernel.layer):
        elements = max(results, *(math.prod(shapes[name]) for name in kernel.inputs))
        in_floats, in_integers = _ELEMENT[kernel.kind]
        is_shifted = (kernel.factor, kernel.shift) != (1, 0)
        return elements * (in_floats + _SHIFTING * is_shifted - in_integers)
    channels = layer.shape[layer.axis]
    overhead = results * _REQUANTIZING
    if layer.is_depthwise:
        in_floats, in_integers = _DEPTHWISE
    else:
        is_narrow = channels // layer.groups < _FEWEST_OUTPUT_CHANNELS
        in_floats, in_integers = _NARROW if is_narrow else _DENSE
        if layer.is_conv and layer.shape[1] % 4:
            overhead += results // channels * _UNPACKING
    products = results // channels * math.prod(layer.shape)
    return products * (in_floats - in_integers) - overhead + _NEGLIGIBLE


def fastest(
    model: ir.Model, kernels: Sequence[Kernel], shapes: Shapes, penalties: Mapping[Kernel, float]
) -> Collection[Kernel]:
    """`penalties` are further costs, in nanoseconds, of running a kernel on integers."""
    import networkx

    # What stays joined to "integer" runs on integers. An edge without a capacity is never cut.
    flow = networkx.DiGraph()
    flow.add_nodes_from(["integer", "float"])
    number = {node: i for i, kernel in enumerate(kernels) for node in kernel.nodes}
    for i, kernel in enumerate(kernels):
        gain = round(saving(kernel, shapes) - penalties.get(kernel, 0))
        flow.add_edge(*(("integer", i) if gain > 0 else (i, "float")), capacity=abs(gain))
    writers = {kernel.output: i for i, kernel in enumerate(kernels) if kernel.is_requantized}
    values = values_by_name(model)
    for name in dict.fromkeys([*writers, *(x for kernel in kernels for x in kernel.inputs)]):
        cost = round(_CONVERTING * math.prod(shapes[name]))
        flow.add_edge(("quantize", name), writers.get(name, "float"), capacity=cost)
        if name in writers:
            flow.add_edge(writers[name], ("dequantize", name), capacity=cost)
        for reader in values[name].consumers():
            if reader in number:
                flow.add_edge(number[reader], ("quantize", name))
            flow.add_edge(("dequantize", name), number.get(reader, "float"))
    _, (integer, _) = networkx.minimum_cut(flow, "integer", "float")
    return [kernel for i, kernel in enumerate(kernels) if i in integer]
