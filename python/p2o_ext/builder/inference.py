"""Check one node against its ONNX schema, and infer the types of its results."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx_ir as ir

from p2o_ext import limits
from p2o_ext._core import Unsupported
from p2o_ext.builder import shape_arithmetic
from p2o_ext.builder.shape_arithmetic import Partial
from p2o_ext.builder.sizes import Dims, Renaming, Symbols, fixed
from p2o_ext.builder.value import Array, Value
from p2o_ext.targets.schemas import schema

Inferred = tuple[ir.DataType, Partial | None]

#: How a refusal ends if the cause is the sizes of the operands.
MISFIT = "do not fit together"
_ABOUT_SIZES = re.compile("incompatible|mismatch|merge shape|could not be inferred", re.IGNORECASE)
_MOST_SHAPE_OPERAND_ELEMENTS = 1024


@functools.cache
def _attribute_types(op_type: str, opset: int) -> dict[str, ir.AttributeType]:
    found = schema(op_type, opset)
    declared = found.attributes if found else {}
    return {
        name: ir.AttributeType[str(spec.type).rpartition(".")[2]] for name, spec in declared.items()
    }


def typed_attributes(op_type: str, opset: int, attributes: Mapping[str, Any]) -> list[ir.Attr]:
    """Typed as the schema has them, so that `alpha=1` is a float and `axes=[]` has a type."""
    types = _attribute_types(op_type, opset)
    typed = []
    for name, value in attributes.items():
        kind = types.get(name)
        if isinstance(value, np.ndarray):
            value = ir.Tensor(value)
        elif kind == ir.AttributeType.FLOAT:
            value = float(value)
        elif kind == ir.AttributeType.FLOATS:
            value = list(map(float, value))
        typed.append(ir.convenience.convert_attribute(name, value, kind))
    return typed


def _shape_operand(value: Value) -> Array | None:
    """The contents of a value that may give sizes, axes or scales."""
    known = value.const_array
    if known is None or known.ndim > 1:
        return None
    longest = _MOST_SHAPE_OPERAND_ELEMENTS if known.dtype.kind == "i" else limits.RANK
    return known if known.size <= longest else None


class _Input(NamedTuple):
    """All that inference looks at in an input."""

    dtype: ir.DataType
    dims: Dims | None
    sizes: Partial | None
    contents: bytes | None

    def stand_in(self) -> Value:
        value = Value(self.dtype, self.dims)
        value.sizes = self.sizes
        if self.contents is not None:
            shape = fixed(self.dims) or ()
            value.const_array = np.frombuffer(self.contents, self.dtype.numpy()).reshape(shape)
        return value


class Signature:
    """A node without its inputs. Two are equal if their op types, attributes and counts are."""

    def __init__(self, op_type: str, opset: int, attributes: Mapping[str, Any], count: int) -> None:
        self.op_type, self.opset, self.attributes, self.count = op_type, opset, attributes, count
        self._key = op_type, opset, count, _hashable(sorted(attributes.items()))

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Signature) and self._key == other._key

    def proto(self, inputs: Sequence[Value | None]) -> onnx.NodeProto:
        """The node alone, with inputs i0, i1 ... and outputs o0, o1 ..."""
        typed = typed_attributes(self.op_type, self.opset, self.attributes)
        return onnx.NodeProto(
            op_type=self.op_type,
            input=[f"i{i}" if value is not None else "" for i, value in enumerate(inputs)],
            output=[f"o{i}" for i in range(self.count)],
            attribute=map(ir.serde.serialize_attribute, typed),
        )


def _hashable(item: Any) -> Hashable:
    if isinstance(item, list | tuple):
        return tuple(map(_hashable, item))
    if isinstance(item, np.ndarray):
        return item.dtype, item.shape, item.tobytes()
    return item.hex() if isinstance(item, float) else item  # Tells 0.0 from -0.0.


def new_results(node: Signature, inputs: Sequence[Value | None], symbols: Symbols) -> list[Value]:
    """Values of the types that the node gives. Raises Unsupported if it is not valid."""
    renaming = Renaming()

    def facts(value: Value) -> _Input:
        contents = _shape_operand(value)
        dims, sizes = renaming.numbered(value.dims), renaming.numbered(value.sizes)
        return _Input(value.dtype, dims, sizes, None if contents is None else contents.tobytes())

    infer = (
        _remembered.__wrapped__ if node.op_type == "Constant" else _remembered
    )  # It may be large.
    inferred = infer(node, tuple([facts(value) if value else None for value in inputs]))
    return [
        Value(dtype, None if dims is None else symbols.fill(renaming.restored(dims, symbols)))
        for dtype, dims in inferred
    ]


@functools.lru_cache(maxsize=4096)  # A model's layers repeat.
def _remembered(node: Signature, inputs: tuple[_Input | None, ...]) -> list[Inferred]:
    values = [each.stand_in() if each else None for each in inputs]
    return _infer(node.proto(values), node.opset, values, node.attributes)


def _infer(
    node: onnx.NodeProto, opset: int, inputs: Sequence[Value | None], attributes: Mapping[str, Any]
) -> list[Inferred]:
    found = schema(node.op_type, opset)
    assert found
    if not found.has_type_and_shape_inference_function and node.op_type.endswith("OrEqual"):
        strict = onnx.NodeProto(op_type="Greater", input=node.input, output=node.output)
        return _infer(strict, opset, inputs, attributes)
    present = {name: value for name, value in zip(node.input, inputs, strict=True) if value}
    types = {
        name: onnx.helper.make_tensor_type_proto(value.dtype, value.dims)
        for name, value in present.items()
    }
    data = {
        name: onnx.TensorProto(
            data_type=value.dtype, dims=contents.shape, raw_data=contents.tobytes()
        )
        for name, value in present.items()
        if (contents := _shape_operand(value)) is not None
    }
    imports = [onnx.helper.make_opsetid("", opset)]
    try:
        inferred = onnx.shape_inference.infer_node_outputs(
            found, node, types, data, opset_imports=imports
        )
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        reason = " ".join(str(error).split())
        if "ShapeInferenceError" in reason and _ABOUT_SIZES.search(reason):
            raise Unsupported(f"its sizes {MISFIT}") from None
        raise Unsupported(
            f"ONNX {node.op_type} at opset {opset} is not valid here: {reason}"
        ) from None
    extra = shape_arithmetic.result_dims(node.op_type, inputs, attributes)
    results = [_result(node, inferred.get(name), inputs, extra) for name in node.output]
    if node.op_type == "Reshape" and inputs[0]:  # ONNX leaves this check to the runtime.
        before, after = fixed(inputs[0].dims), fixed(results[0][1])
        if before is not None and after is not None and math.prod(before) != math.prod(after):
            raise Unsupported(f"its sizes {MISFIT}")
    return results


def _result(
    node: onnx.NodeProto,
    inferred: onnx.TypeProto | None,
    inputs: Sequence[Value | None],
    extra: Partial | None,
) -> Inferred:
    if inferred is None or not inferred.tensor_type.elem_type:
        # Old schemas of ops such as Compress and GlobalLpPool have no inference.
        if inferred is not None and not inferred.HasField("tensor_type") and inferred.ByteSize():
            raise Unsupported(f"ONNX {node.op_type} does not return a tensor")
        if not inputs or inputs[0] is None:
            raise Unsupported(f"the dtype of ONNX {node.op_type}'s result cannot be inferred")
        return inputs[0].dtype, extra
    tensor = inferred.tensor_type
    dims = extra
    if tensor.HasField("shape"):
        dims = tuple(map(_size, tensor.shape.dim))
        if extra is not None and len(extra) == len(dims):
            dims = tuple(map(_more_exact, dims, extra))
    if dims and any(isinstance(size, int) and size < 0 for size in dims):
        raise Unsupported(f"ONNX {node.op_type} would return a tensor of negative size")
    return ir.DataType(tensor.elem_type), dims


def _size(dim: onnx.TensorShapeProto.Dimension) -> int | str | None:
    if dim.HasField("dim_value"):
        return int(dim.dim_value)
    return str(dim.dim_param) if "?" in dim.dim_param else None


def _more_exact(by_onnx: int | str | None, extra: int | str | None) -> int | str | None:
    return by_onnx if isinstance(by_onnx, int) or extra is None else extra
