"""Turn the options `target` and `without` into a Target."""

from __future__ import annotations

import difflib
from collections.abc import Sequence

import onnx

from p2o_ext.errors import OptionError, quoted
from p2o_ext.targets.profile import find_profile
from p2o_ext.targets.target import Target

__all__ = ["Target", "resolve_target"]


def resolve_target(
    name: str | None, opset: int, without: Sequence[str], static_shapes: bool | None = None
) -> Target:
    _check_op_types(without)
    profile = find_profile(name)
    if opset not in profile.opsets:
        raise OptionError(
            f"{profile.name} cannot load opset {opset}: choose an opset from "
            f"{profile.opsets[0]} to {profile.opsets[-1]}."
        )
    if static_shapes is not None:
        return Target(opset, profile, frozenset(without), static_shapes)
    needed = "data_dependent_shapes" in profile.quirks
    return Target(opset, profile, frozenset(without), needed, "sizes_from_inputs" in profile.quirks)


def _check_op_types(op_types: Sequence[str]) -> None:
    """A misspelt name would rule out nothing, and the user would find out on the device."""
    for op_type in op_types:
        if not (isinstance(op_type, str) and op_type.isascii() and onnx.defs.has(op_type)):
            known = {schema.name.lower(): schema.name for schema in onnx.defs.get_all_schemas()}
            near = difflib.get_close_matches(str(op_type).lower(), known, n=1)
            hint = f"Did you mean '{known[near[0]]}'?" if near else "Give names like 'GridSample'."
            raise OptionError(f"`without` names {quoted(op_type)}, which is no ONNX op. {hint}")
