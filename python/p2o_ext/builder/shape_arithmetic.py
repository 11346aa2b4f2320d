"""Follow shapes through the nodes that compute with them, where only some sizes are known.

ONNX's inference sees either all of a shape operand or nothing of it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from onnx_ir import DataType

from p2o_ext.builder.sizes import Size, fixed, product, quotient
from p2o_ext.builder.value import Value

Partial = tuple[Size | None, ...]
Inputs = Sequence[Value | None]

_LONGEST = 32
_INDEX_TYPES = (DataType.INT32, DataType.INT64)


def elements(value: Value | None) -> Partial | None:
    """What is known of each element of a short 0-D or 1-D integer tensor."""
    if value is None or not holds_sizes(value):
        return None
    if value.const_array is not None:
        return tuple(value.const_array.ravel().tolist())
    return value.sizes or (None,) * int(value.dims[0] if value.dims else 1)


def holds_sizes(value: Value) -> bool:
    shape = fixed(value.dims) if value.dtype in _INDEX_TYPES else None
    return shape is not None and len(shape) <= 1 and sum(shape) <= _LONGEST


def _operand(inputs: Inputs, position: int) -> Partial | None:
    return elements(inputs[position]) if position < len(inputs) else None


def result_elements(op_type: str, inputs: Inputs, attributes: Mapping[str, Any]) -> Partial | None:
    """The elements of a node's result, for which holds_sizes() is true."""
    source = inputs[0] if inputs else None
    if op_type in ("Shape", "Size") and source is not None and source.dims is not None:
        if op_type == "Size":
            return (product(source.dims),)
        return source.dims[attributes.get("start") : attributes.get("end")]
    first, second = _operand(inputs, 0), _operand(inputs, 1)
    if first is None:
        return None
    if op_type in ("Cast", "Reshape", "Squeeze", "Unsqueeze"):
        return first
    if op_type == "Abs":
        return tuple(abs(size) if isinstance(size, int) else size for size in first)
    if op_type == "Concat":
        parts = [part for part in map(elements, inputs) if part is not None]
        return sum(parts, ()) if len(parts) == len(inputs) else None
    if op_type == "Gather" and (indices := fixed(second)) is not None:
        return tuple(first[i] if -len(first) <= i < len(first) else None for i in indices)
    if op_type == "Slice":
        starts, ends, _, steps = _slice_operands(inputs, attributes)
        bounds = fixed((*(starts or (None,)), *(ends or (None,)), *(steps or (None,))))
        return first[slice(*bounds)] if bounds and len(bounds) == 3 and bounds[2] > 0 else None
    if op_type in ("Mul", "Div") and second is not None:
        length = max(len(first), len(second))
        pairs = zip(_stretched(first, length), _stretched(second, length), strict=False)
        return tuple(product(pair) if op_type == "Mul" else quotient(*pair) for pair in pairs)
    return None


def _stretched(part: Partial, length: int) -> Partial:
    return part * length if len(part) == 1 else part


def _slice_operands(inputs: Inputs, attributes: Mapping[str, Any]) -> list[Partial | None]:
    """Starts, ends, axes and steps, in either spelling."""
    if "starts" in attributes:
        starts, ends = tuple(attributes["starts"]), tuple(attributes["ends"])
        axes = tuple(attributes.get("axes", range(len(starts))))
        return [starts, ends, axes, (1,) * len(starts)]
    count = len(_operand(inputs, 1) or ())
    defaults: list[Partial | None] = [None, None, tuple(range(count)), (1,) * count]
    present = [i < len(inputs) and inputs[i] is not None for i in range(1, 5)]
    return [_operand(inputs, i + 1) if present[i] else defaults[i] for i in range(4)]


def result_dims(op_type: str, inputs: Inputs, attributes: Mapping[str, Any]) -> Partial | None:
    """What can be added to ONNX's inference of a node's result shapes."""
    source = inputs[0].dims if inputs and inputs[0] is not None else None
    given = _operand(inputs, 1)
    if op_type == "ConstantOfShape":
        return _operand(inputs, 0)
    if op_type == "Range" and (_operand(inputs, 0), _operand(inputs, 2)) == ((0,), (1,)):
        return given if given and isinstance(given[0], str) else None
    if op_type == "Reshape" and given is not None:
        return _reshaped(source, given, bool(attributes.get("allowzero")))
    if source is None:
        return None
    if op_type == "Expand" and given is not None:
        rank = max(len(source), len(given))
        wide = [(1,) * (rank - len(dims)) + dims for dims in (source, given)]
        return tuple(map(_broadcast, *wide))
    if op_type == "Tile" and given is not None and len(given) == len(source):
        return tuple(map(product, zip(source, given, strict=True)))
    if op_type == "Flatten":
        axis = attributes.get("axis", 1)
        return product(source[:axis]), product(source[axis:])
    if op_type == "Conv":
        return (None, None, *_kept_by_window(source[2:], inputs[1], attributes))
    if op_type == "Slice":
        return _except_on(source, fixed(_slice_operands(inputs, attributes)[2]))
    if op_type in ("TopK", "Split"):
        return _except_on(source, (attributes.get("axis", -1 if op_type == "TopK" else 0),))
    if op_type == "Pad" and len(inputs) < 4:
        pads = tuple(attributes["pads"]) if "pads" in attributes else given or ()
        rank = len(source)
        return _except_on(source, tuple(i for i in range(rank) if pads[i::rank] != (0, 0)))
    if op_type in ("Resize", "Upsample"):
        return _operand(inputs, 3) or _scaled(source, inputs, attributes)
    return None


def _kept_by_window(
    sizes: Partial, weights: Value | None, attributes: Mapping[str, Any]
) -> Partial:
    """A size stays as it is where the stride is 1 and the padding makes up for the kernel."""
    count, kernel = len(sizes), fixed(weights.dims[2:]) if weights and weights.dims else None
    if kernel is None or attributes.get("auto_pad", "NOTSET") != "NOTSET":
        return (None,) * count
    strides, dilations = (attributes.get(name, [1] * count) for name in ("strides", "dilations"))
    pads = attributes.get("pads", [0] * 2 * count)
    return tuple(
        size if strides[i] == 1 and sum(pads[i::count]) == dilations[i] * (kernel[i] - 1) else None
        for i, size in enumerate(sizes)
    )


def _except_on(dims: Partial, axes: tuple[int, ...] | None) -> Partial:
    changed = range(len(dims)) if axes is None else [axis % max(len(dims), 1) for axis in axes]
    return tuple(None if axis in changed else size for axis, size in enumerate(dims))


def _broadcast(first: Size | None, second: Size | None) -> Size | None:
    if first == 1 or second == 1 or first == second:
        return second if first == 1 else first
    return next((size for size in (first, second) if isinstance(size, int)), None)


def _reshaped(source: Partial | None, target: Partial, keep_zeros: bool) -> Partial:
    dims = list(target)
    for axis, size in enumerate(target):
        if size == 0 and not keep_zeros:
            dims[axis] = source[axis] if source and axis < len(source) else None
    open_axes = [axis for axis, size in enumerate(dims) if size in (-1, None)]
    rest = product(size for size in dims if size not in (-1, None))
    for axis in open_axes:
        alone = source is not None and len(open_axes) == 1
        dims[axis] = quotient(product(source or ()), rest) if alone else None
    return tuple(dims)


def _scaled(source: Partial, inputs: Inputs, attributes: Mapping[str, Any]) -> Partial | None:
    last = inputs[-1]
    scales = attributes.get("scales") or (last and len(inputs) in (2, 3) and last.elements())
    if not scales or len(scales) != len(source):
        return (None,) * len(source)
    return tuple(
        product([size, int(scale)]) if float(scale).is_integer() else None
        for size, scale in zip(source, scales, strict=True)
    )
