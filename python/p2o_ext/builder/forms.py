"""Recognise the forms of an op that a profile can rule out."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from onnx_ir import DataType

from p2o_ext.builder.node_spec import NodeSpec
from p2o_ext.builder.sizes import fixed
from p2o_ext.builder.value import Value, is_zeros
from p2o_ext.targets.forms import FORMS
from p2o_ext.targets.profile import Allowed


def _tensors(node: NodeSpec) -> Iterator[Value]:
    return filter(None, (*node.inputs, *node.outputs))


def _variables(node: NodeSpec) -> Iterator[Value]:
    return (value for value in _tensors(node) if not value.is_constant)


def _has_scalar_data(node: NodeSpec) -> bool:
    data = [value for value in node.inputs if value and value.varies]
    return bool(data) and any(value.dims == () for value in (*data, *node.outputs))


def _pads(node: NodeSpec) -> list[int]:
    return list(node.attributes.get("pads", ()))


def _has_uneven_pads(node: NodeSpec) -> bool:
    pads = _pads(node)
    return pads[: len(pads) // 2] != pads[len(pads) // 2 :]


def _is_plain_volume(node: NodeSpec) -> bool:
    is_dense = {node.attributes.get("group", 1), *node.attributes.get("dilations", ())} == {1}
    return node[0].rank != 5 or (is_dense and not _has_uneven_pads(node))


def _other_sizes_differ(node: NodeSpec) -> bool:
    pairs = enumerate(zip(node[0].dims or (), node[1].dims or (), strict=False))
    return any(ours != theirs for axis, (ours, theirs) in pairs if axis != node.axis(0))


def _has_more_indices(node: NodeSpec, if_unknown: bool) -> bool:
    room, count = ((value.dims or ())[node.axis(0)] for value in (node[0], node[1]))
    if isinstance(room, int) and isinstance(count, int):
        return count > room
    return if_unknown and room != count


def _steps(node: NodeSpec) -> list[int]:
    return node.integers("steps", 4) or [1]


def _scales_unevenly(node: NodeSpec) -> bool:
    scales = node.optional(2)
    return bool(scales and any(scale % 1 for scale in scales.elements() or ()))


def _blends_from_origin(node: NodeSpec) -> object:
    coordinates = node.attributes.get("coordinate_transformation_mode", "asymmetric")
    return coordinates == "asymmetric" and node.attributes.get("mode", "nearest") != "nearest"


def _mirrors_beyond_image(node: NodeSpec) -> bool:
    pads = node.integers("pads", 1) or [1] * 8
    is_image = node[0].rank == 4 and not any(pads[:2] + pads[4:6])
    return not is_image and node.attributes.get("mode", "constant") != "constant"


def _reduces_leading_axes(node: NodeSpec) -> bool:
    axes = sorted(axis % max(node[0].rank, 1) for axis in node.integers("axes", 1) or ())
    return axes != list(range(node[0].rank - len(axes), node[0].rank))


def _steps_along_first_axis(node: NodeSpec) -> bool:
    source = node[0]
    while (maker := source.producer()) and maker.inputs and isinstance(maker.inputs[0], Value):
        source = maker.inputs[0]
    steps = (node[0].dims or ())[:1]
    return fixed(steps) is None and steps == (source.dims or ())[:1]


def _pads_first_axis(node: NodeSpec) -> bool:
    return any((node.integers("pads", 1) or [1])[:: max(node[0].rank, 1)])


def _has_five_axes(node: NodeSpec) -> bool:
    """A batch of 1 does not count on the way by which attention parts queries, keys and values."""
    is_on_the_way = node.op_type in ("Reshape", "Transpose") or (
        node.op_type == "Slice" and node.integers("axes", 3) == [0]
    )
    return any(x.rank - (is_on_the_way and 1 in (x.dims or ())[:2]) > 4 for x in _variables(node))


def _may_have_whole_exponent(node: NodeSpec) -> bool:
    """A square aside. Only a whole exponent gives a number for a negative base."""
    exponent = node[1].const_array
    return exponent is None or bool(((exponent % 1 == 0) & (exponent != 2)).any())


#: By the names of targets/forms.py.
HAS_FORM: dict[str, Callable[[NodeSpec], object]] = {
    "unknown_sizes": lambda n: any(fixed(x.dims) is None for x in _tensors(n)),
    "unknown_rank": lambda n: any(x.dims is None for x in _tensors(n)),
    "subgraph": lambda n: n.is_in_subgraph,
    "empty": lambda n: any(0 in (x.dims or ()) for x in _variables(n)),
    "scalar": _has_scalar_data,
    "constant": lambda n: n[0].is_constant,
    "model_input": lambda n: n[0].producer() is None,
    "blend_from_origin": _blends_from_origin,
    "all_of_axis": lambda n: n[0].dims == n.outputs[0].dims,
    "vector": lambda n: n[0].rank == 1 and any(x and not x.is_constant for x in n.inputs),
    "past_last_axis": lambda n: n.attributes.get("axis", 1) >= n[0].rank,
    "volume_axes": lambda n: n[0].rank > 4 and len(n.integers("axes", 1) or ()) != 1,
    "mirrored": _mirrors_beyond_image,
    "leading_axes": _reduces_leading_axes,
    "dilated": lambda n: max(n.attributes.get("dilations", [1])) > 1,
    "unknown_volume": lambda n: n[0].rank == 5 and fixed((n[0].dims or ())[2:]) is None,
    "unknown_filter": lambda n: fixed(n[1].dims) is None,
    "unknown_state": lambda n: any(
        x and fixed(x.dims) is None and not is_zeros(x) for x in n.inputs[5:]
    ),
    "constant_flags": lambda n: any(
        x and x.is_constant and x.dtype == DataType.BOOL for x in n.inputs
    ),
    "five_axes": _has_five_axes,
    "final_state": lambda n: len(n.outputs) > 1,
    "padded_batch": _pads_first_axis,
    "strided": lambda n: set(_steps(n)) != {1},
    "whole_exponent": _may_have_whole_exponent,
    "one_operand": lambda n: len(n.inputs) == 1,
    "several_axes": lambda n: len(n.integers("axes", 1) or ()) > 1,
    "uneven_pads": _has_uneven_pads,
    "counted_pads": lambda n: any(_pads(n)) and n.attributes.get("count_include_pad"),
    "padded_volume": lambda n: n[0].rank == 5 and any(_pads(n)),
    "irregular_volume": lambda n: not _is_plain_volume(n),
    "other_sizes": _other_sizes_differ,
    "more_indices": lambda n: _has_more_indices(n, if_unknown=True),
    "surely_more_indices": lambda n: _has_more_indices(n, if_unknown=False),
    "backward": lambda n: min(_steps(n)) < 0,
    "fractional_scales": _scales_unevenly,
    "lengths": lambda n: n.optional(4),
    "lengths_of_unknown_steps": lambda n: n.optional(4) and not fixed(n[0].dims),
    "steps_as_batch": _steps_along_first_axis,
    "activations": lambda n: "activations" in n.attributes,
    "inner_axis": lambda n: n.axis(-1) != n[0].rank - 1,
}


def unsupported_form(node: NodeSpec, allowed: Allowed, never: Sequence[str]) -> str | None:
    for position, value in enumerate(node.inputs):
        if value is None:
            continue
        rank = None if value.dims is None else len(value.dims)
        if position == 0 and "rank" in allowed and rank not in allowed["rank"]:
            return f"an input of rank {'unknown' if rank is None else rank}"
        if position in allowed.get("constant", ()) and not value.is_constant:
            return f"input {position} computed at run time"
    for name, value in node.attributes.items():
        if name in allowed and value not in allowed[name]:
            return f"{name}={value!r}"
    if "most_k" in allowed:
        [count] = (
            node.integers("k", 1) or [0] if "k" not in node.attributes else [node.attributes["k"]]
        )
        if count > int(allowed["most_k"][0]):
            return f"k={count}"
    return next((FORMS[name] for name in never if HAS_FORM[name](node)), None)
