"""Tell whether the target accepts a node."""

from __future__ import annotations

from p2o_ext.builder.data_shapes import shape_depends_on_data
from p2o_ext.builder.forms import unsupported_form
from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.builder.value import Value
from p2o_ext.targets import Target
from p2o_ext.targets.schemas import data_operand


def data_of(target: Target, node: NodeSpec) -> Value | None:
    """The input whose dtype chooses the kernel."""
    return node.optional(data_operand(node.op_type, target.opset).position)


def refusal(target: Target, node: NodeSpec) -> str | None:
    """Why the graph may not contain such a standard node, if it may not."""
    profile, op_type = target.profile, node.op_type
    name = profile.name
    if op_type in target.without:
        return f"it needs ONNX {op_type}, which `without` rules out"
    if op_type in profile.lacks:
        return f"it needs ONNX {op_type}, which {name} lacks"
    if target.has_lost(op_type):
        since = profile.lacks_from[op_type]
        return f"it needs ONNX {op_type}, for which {name} has no kernel from opset {since}"
    data = data_of(target, node)
    if target.device_only and data and data.varies and target.falls_back(op_type, data.dtype):
        return f"ONNX {op_type} would run on the CPU"
    if data is not None and not target.has_kernel(op_type, data.dtype):
        wider = "float32" if data.dtype.is_floating_point() else "int32 or float32"
        return (
            f"it needs ONNX {op_type} for {data.dtype.numpy().name}, which {name} lacks at opset "
            f"{target.opset}; cast its operand to {wider}"
        )
    is_forbidden = target.has_quirk("data_dependent_shapes") and not target.static_shapes
    if is_forbidden and shape_depends_on_data(op_type, node.inputs, lambda value: value.varies):
        return f"its shape depends on the data, which {name} forbids; pass static_shapes=True"
    never = [*profile.never.get(op_type, ()), *profile.never.get("any", ())]
    form = unsupported_form(node, profile.only.get(op_type, {}), never)
    return form and f"it needs ONNX {op_type} with {form}, which {name} lacks"
