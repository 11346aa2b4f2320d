"""Tell whether a node has one of the forms that a profile allows of its op."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import onnx_ir as ir

from p2o_ext.graph.value import Value

#: "rank", "constant" or an attribute's name -> what is allowed. profile.py explains them.
Forms = Mapping[str, Sequence[int | str]]


def unsupported_form(
    forms: Forms, inputs: Sequence[Value | None], attributes: Sequence[ir.Attr]
) -> str | None:
    for position, value in enumerate(inputs):
        if value is None:
            continue
        rank = None if value.dims is None else len(value.dims)
        if position == 0 and "rank" in forms and rank not in forms["rank"]:
            return f"an input of rank {'unknown' if rank is None else rank}"
        if position in forms.get("constant", ()) and value.known is None:
            return f"input {position} computed at run time"
    for attribute in attributes:
        if attribute.name in forms and attribute.value not in forms[attribute.name]:
            return f"{attribute.name}={attribute.value!r}"
    return None
