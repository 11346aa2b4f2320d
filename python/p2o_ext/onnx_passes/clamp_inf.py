"""Replace infinite constants by finite ones, for engines that make NaN of them."""

from __future__ import annotations

import functools
import math

import numpy as np
import onnx_ir as ir

from p2o_ext.builder.assemble import collect_initializers
from p2o_ext.builder.value import Array
from p2o_ext.onnx_passes.constants import contents, rewritten
from p2o_ext.onnx_passes.context import PassContext

_COMPARISONS = frozenset("Equal Greater GreaterOrEqual Less LessOrEqual".split())


def clamp_infinities(model: ir.Model, context: PassContext) -> None:
    """Two uses of infinity are no data, and `magnitude` in their place would change results.

    A limit that limits nothing gets its dtype's largest number. A test for infinity stays, unless
    what it tests was computed from a clamped constant.
    """
    if (magnitude := context.options.clamp_inf) is None:
        return
    infinite = {
        value
        for value in model.graph.initializers.values()
        if value.dtype and value.dtype.is_floating_point() and np.isinf(contents(value)).any()
    }

    @functools.cache
    def finite(constant: ir.Value, limit: float) -> ir.Value:
        assert constant.dtype
        return rewritten(constant, constant.dtype, lambda array: _clamped(array, limit))

    affected: set[ir.Value | None] = set()

    def clamp(graph: ir.Graph) -> None:
        for node in graph:
            is_affected = not affected.isdisjoint(node.inputs)
            for position, value in enumerate(node.inputs):
                if value in infinite and (is_affected or node.op_type not in _COMPARISONS):
                    is_idle = _limits_nothing(node, contents(value))
                    limit = math.inf if is_idle else magnitude
                    node.replace_input_with(position, finite(value, limit))
                    is_affected |= not is_idle
            for attribute in list(node.attributes.values()):
                if attribute.type == ir.AttributeType.GRAPH:
                    inner = attribute.as_graph()
                    affected.update(inner.inputs if is_affected else ())
                    clamp(inner)
                    is_affected |= not affected.isdisjoint(inner.outputs)
                else:
                    is_affected |= _clamp_attribute(node, attribute, magnitude)
            affected.update(node.outputs if is_affected and node.op_type != "Shape" else ())

    clamp(model.graph)
    collect_initializers(model)


def _clamped(array: Array, magnitude: float) -> Array:
    limit = array.dtype.type(min(magnitude, float(ir.DataType.from_numpy(array.dtype).max)))
    return np.where(np.isinf(array), np.where(array > 0, limit, -limit), array)


def _limits_nothing(node: ir.Node, operand: Array) -> bool:
    if node.op_type in ("Min", "Max"):
        return bool((operand == (math.inf if node.op_type == "Min" else -math.inf)).all())
    return node.op_type in ("Clip", "NonMaxSuppression") and operand.size == 1


def _clamp_attribute(node: ir.Node, attribute: ir.Attr, magnitude: float) -> bool:
    """Such as ConstantOfShape's value, or Pad's below opset 11. Returns whether data changed."""
    is_tensor = attribute.type == ir.AttributeType.TENSOR
    if is_tensor and attribute.as_tensor().dtype.is_floating_point():
        array = attribute.as_tensor().numpy()
    elif attribute.type in (ir.AttributeType.FLOAT, ir.AttributeType.FLOATS):
        array = np.array(attribute.value, np.float32)
    else:
        return False
    if not np.isinf(array).any():
        return False
    is_idle = _limits_nothing(node, array)
    array = _clamped(array, math.inf if is_idle else magnitude)
    value = ir.tensor(array) if is_tensor else array.tolist()
    node.attributes[attribute.name] = ir.Attr(attribute.name, attribute.type, value)
    return not is_idle
