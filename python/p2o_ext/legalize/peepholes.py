"""Join a change of layout to the one before it, and leave out nodes that change nothing.

The earlier node stays only if something else reads it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from p2o_ext.builder.emitter import Emitter
from p2o_ext.builder.sizes import product, quotient
from p2o_ext.builder.value import Value

_RESHAPING = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")


def _source(x: Value, *op_types: str) -> Value | None:
    node = x.producer()
    source = node.inputs[0] if node and not node.domain and node.op_type in op_types else None
    return source if isinstance(source, Value) and source.dims is not None else None


def _transpose(
    g: Emitter, x: Value, others: Sequence[Value | None], attributes: Mapping[str, Any]
) -> Value | None:
    node, source = x.producer(), _source(x, "Transpose")
    if not (node and source and "perm" in node.attributes and "perm" in attributes):
        return None
    first = node.attributes["perm"].as_ints()
    if sorted(attributes["perm"]) != sorted(first):
        return None
    both = [first[axis] for axis in attributes["perm"]]
    return source if both == sorted(both) else g.op("Transpose", source, perm=both)


def _reshape(
    g: Emitter, x: Value, others: Sequence[Value | None], attributes: Mapping[str, Any]
) -> Value | None:
    source, sizes = _source(x, *_RESHAPING), others[0] and others[0].elements()
    # A size of 0, which one that is not known may be, means that of the operand's own axis.
    if not (source and sizes and all(sizes) and x.dtype.is_floating_point() and x.dims is not None):
        return None
    count, own = product(x.dims), [size for size in sizes if size > 0]
    wanted = tuple(size if size > 0 else quotient(count, product(own)) for size in sizes)
    loses_a_size = -1 in sizes and count != product(source.dims or ())
    return (
        None if wanted == x.dims or loses_a_size else g.op("Reshape", source, *others, **attributes)
    )


def _by_one(
    g: Emitter, x: Value, others: Sequence[Value | None], attributes: Mapping[str, Any]
) -> Value | None:
    y = others[0]
    is_one = y and y.const_array is not None and y.const_array.size == 1 and y.elements() == [1]
    return x if y and is_one and x.dims is not None and y.rank <= x.rank else None


def _pad(
    g: Emitter, x: Value, others: Sequence[Value | None], attributes: Mapping[str, Any]
) -> Value | None:
    widths = others[0].elements() if others and others[0] else attributes.get("pads")
    return x if widths is not None and not any(widths) else None


PEEPHOLES = {
    "Div": _by_one,
    "Mul": _by_one,
    "Pad": _pad,
    "Reshape": _reshape,
    "Transpose": _transpose,
}
