"""An emitter that joins a change of layout to the one before it, and leaves out idle nodes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from p2o_ext._core import Unsupported
from p2o_ext.graph.emitter import Emitter
from p2o_ext.graph.sizes import product, quotient
from p2o_ext.graph.value import Value

_RESHAPING = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")


class MergingEmitter(Emitter):
    """The earlier node stays only if something else reads it."""

    def ops(
        self,
        op_type: str,
        inputs: Sequence[Value | None],
        attributes: Mapping[str, Any],
        count: int,
    ) -> list[Value]:
        # What goes round a runtime's fault means each of its nodes.
        if not self._adapter.routes and (merge := _MERGES.get(op_type)) and inputs and inputs[0]:
            with suppress(Unsupported), self.atomically():
                if merged := merge(self, inputs[0], inputs[1:], attributes):
                    return [merged]
        return super().ops(op_type, inputs, attributes, count)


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
    if not (
        source and sizes and all(sizes) and x.element.is_floating_point() and x.dims is not None
    ):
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
    is_one = y and y.known is not None and y.known.size == 1 and y.elements() == [1]
    return x if y and is_one and x.dims is not None and y.rank <= x.rank else None


def _pad(
    g: Emitter, x: Value, others: Sequence[Value | None], attributes: Mapping[str, Any]
) -> Value | None:
    widths = others[0].elements() if others and others[0] else attributes.get("pads")
    return x if widths is not None and not any(widths) else None


_MERGES = {
    "Div": _by_one,
    "Mul": _by_one,
    "Pad": _pad,
    "Reshape": _reshape,
    "Transpose": _transpose,
}
