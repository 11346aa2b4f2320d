"""Warn of the quirks of a target that a finished graph may meet, and that it cannot avoid."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import onnx_ir as ir

from p2o_ext.builder.constraints import data_of
from p2o_ext.builder.data_shapes import shape_depends_on_data
from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.builder.sizes import fixed
from p2o_ext.builder.value import Value
from p2o_ext.onnx_passes.context import PassContext
from p2o_ext.targets.profile import find_profile
from p2o_ext.targets.target import Target

_EXACT_IN_FLOAT32 = 2**24
_WINOGRAD_CHANNELS = 8


_DEFORM_CONV_NOTICE = (
    "The model uses ONNX DeformConv. onnxruntime has it from 1.25, OpenVINO has it, and TensorRT "
    "from 10.1 as a plugin; older onnxruntime, MNN, RKNN and OpenCV do not. For a decomposition "
    'into standard ops, pass without=["DeformConv"] (--without DeformConv), a target, or an opset '
    "below 19."
)


def warn_of_runtime(model: ir.Model, context: PassContext) -> None:
    context.warnings += _warnings(model.graph, context.target)
    nodes = model.graph.all_nodes()
    if context.options.target is None and any(node.op_type == "DeformConv" for node in nodes):
        context.warnings.append(_DEFORM_CONV_NOTICE)


def _warnings(graph: ir.Graph, target: Target) -> Iterator[str]:
    name, nodes = target.profile.name, list(graph.all_nodes())

    def touched(quirk: str, applies: Callable[[ir.Node], object]) -> str:
        found = {n.op_type for n in nodes if target.has_quirk(quirk, n.op_type) and applies(n)}
        return ", ".join(sorted(found))

    if target.opset > (newest := find_profile("onnxruntime").opsets[-1]):
        yield f"The newest onnxruntime that p2o_ext knows loads opsets up to {newest} only."
    open_inputs = [value.name for value in graph.inputs if _has_unknown_size(value)]
    if open_inputs and target.has_quirk("fixed_inputs"):
        yield (
            f"{name} needs fixed sizes, and those of {', '.join(map(str, open_inputs))} are not. "
            "The file has been fitted to it only in part: give them with input_shapes."
        )
    if target.has_quirk("half_precision"):
        yield f"{name} computes in float16, which has three digits and ends at 65,504."
    if target.has_quirk("narrow_numbers") and (
        any(
            value.dtype and value.dtype.is_integer() and value.dtype.bitwidth >= 32
            for value in graph.inputs
        )
        or any(map(_has_wide_numbers, nodes))
    ):
        yield (
            f"{name} computes in 32 bits: float64 is rounded to float32, and integers past 2^24 "
            "may be."
        )
    if touched("inexact_winograd", _suits_winograd):
        yield (
            f"By default {name}'s convolutions are off by up to 0.2%, which can change a "
            "detector's boxes. Setting its hint WINOGRAD_MEMORY_LEVEL to 0 mends that."
        )
    if ops := touched("nan_blind", _reads_floats):
        yield f"If the data hold NaN or infinities, {name} may differ from Paddle in ONNX {ops}."
    if ops := touched("empty_blind", lambda node: _has_unknown_size(node.inputs[0])):
        yield f"If a tensor is empty at run time, {name} may fail or err in ONNX {ops}."
    if ops := touched("empty_reduction", _may_reduce_nothing):
        yield f"If a reduced axis is empty, {name} may fail or err in ONNX {ops}."
    if touched("rounded_remainder", _reads_floats):
        yield f"{name} rounds the quotient in a remainder of floats, which matters near a multiple."
    if not target.static_shapes and (ops := touched("slow_data_dependent_shapes", _has_data_shape)):
        yield (
            f"The graph has shapes that depend on the data, from ONNX {ops}. {name} waits for the "
            "GPU at each, and cannot build all. static_shapes=True (--static-shapes) pads them."
        )
    if on_host := sorted({node.op_type for node in nodes if _falls_back(node, target)}):
        limits = [target.profile.on_device_below.get(op_type, 0) for op_type in on_host]
        passed = [limit for limit in limits if 0 < limit <= target.opset]
        remedy = f" Below opset {min(passed)} fewer do." if passed else ""
        yield f"{name} leaves the GPU for ONNX {', '.join(on_host)}, which costs time.{remedy}"


def _falls_back(node: ir.Node, target: Target) -> bool:
    """Arithmetic on sizes runs on the CPU in any case."""
    if node.domain or not target.profile.on_device_below:
        return False
    data = data_of(target, NodeSpec.of(node))
    return bool(data and data.varies and target.falls_back(node.op_type, data.dtype))


def _operands(node: ir.Node) -> list[Value | None]:
    return [value if isinstance(value, Value) else None for value in node.inputs]


def _has_unknown_size(value: ir.Value | None) -> bool:
    return isinstance(value, Value) and fixed(value.dims) is None


def _may_reduce_nothing(node: ir.Node) -> bool:
    if not node.op_type.startswith("Reduce"):
        return False
    x, given, *_ = *_operands(node), None
    dims = x.dims if x and x.dims is not None else (None,)
    axes = given.elements() if given else node.attributes.get_ints("axes")
    sizes = [dims[int(axis) % len(dims)] for axis in axes] if axes and dims else dims
    return not all(isinstance(size, int) and size > 0 for size in sizes)


def _suits_winograd(node: ir.Node) -> bool:
    """A dense filter of some width, which moves one pixel at a time."""
    if node.op_type != "Conv" or node.attributes.get_int("group", 1) != 1:
        return False
    kernel = _operands(node)[1]
    sizes = fixed(kernel.dims) if kernel else None
    is_wide = sizes and min(sizes[:2]) >= _WINOGRAD_CHANNELS and min(sizes[2:]) > 1
    return bool(is_wide) and set(node.attributes.get_ints("strides", [1])) == {1}


def _reads_floats(node: ir.Node) -> bool:
    return any(value and value.dtype.is_floating_point() for value in _operands(node))


def _has_data_shape(node: ir.Node) -> bool:
    return shape_depends_on_data(node.op_type, _operands(node), lambda value: value.varies)


def _has_wide_numbers(node: ir.Node) -> bool:
    """A Slice's bounds are no data."""
    if any(value.dtype == ir.DataType.DOUBLE for value in (*node.outputs, *node.inputs) if value):
        return True
    known = [
        value.const_array for value in _operands(node) if value and value.const_array is not None
    ]
    integers = (array for array in known if array.dtype.kind == "i" and node.op_type != "Slice")
    return any((np.abs(array, dtype=np.float64) > _EXACT_IN_FLOAT32).any() for array in integers)
