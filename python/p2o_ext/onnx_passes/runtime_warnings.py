"""Tell what the chosen opset and target cost a finished graph: precision, time or portability."""

from __future__ import annotations

from collections.abc import Iterator

import onnx_ir as ir

from p2o_ext.builder.constraints import data_of
from p2o_ext.builder.data_shapes import shape_depends_on_data
from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.builder.value import Value
from p2o_ext.legalize.padding.intervals import Intervals
from p2o_ext.onnx_passes.context import PassContext
from p2o_ext.targets.profile import find_profile
from p2o_ext.targets.target import Target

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

    if target.opset > (newest := find_profile("onnxruntime").opsets[-1]):
        yield f"The newest onnxruntime that p2o_ext knows loads opsets up to {newest} only."
    if target.has_quirk("half_precision"):
        yield f"{name} computes in float16, which has three digits and ends at 65,504."
    if target.has_quirk("narrow_numbers") and _has_wide_numbers(graph):
        most = "2^24" if target.has_quirk("integers_as_floats") else "2^31"
        yield (
            f"{name} computes in 32 bits: float64 is rounded to float32, and integers must stay "
            f"below {most}."
        )
    waits = target.has_quirk("slow_data_dependent_shapes") and not target.static_shapes
    if waits and (ops := ", ".join(sorted({n.op_type for n in nodes if _has_data_shape(n)}))):
        yield (
            f"The graph has shapes that depend on the data, from ONNX {ops}. {name} waits for the "
            "GPU at each. static_shapes=True (--static-shapes) pads them."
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


def _has_data_shape(node: ir.Node) -> bool:
    operands = [value if isinstance(value, Value) else None for value in node.inputs]
    return shape_depends_on_data(node.op_type, operands, lambda value: value.varies)


def _has_wide_numbers(graph: ir.Graph) -> bool:
    """Whether the model takes, computes or returns numbers that may need more bits."""
    is_wide = (x.dtype in (ir.DataType.INT64, ir.DataType.INT32) for x in graph.inputs)
    dtypes = {x.dtype for node in graph.all_nodes() for x in (*node.inputs, *node.outputs) if x}
    outputs = (x for x in graph.outputs if x.dtype == ir.DataType.INT64)
    return (
        any(is_wide)
        or ir.DataType.DOUBLE in dtypes
        or any(Intervals({}).magnitude(x) >= 2**31 for x in outputs)
    )
