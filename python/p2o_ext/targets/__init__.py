"""Turn the options `target` and `without` into what the graph may contain."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from dataclasses import dataclass

import onnx
import onnx_ir as ir

from p2o_ext.errors import OptionError, quoted
from p2o_ext.graph.emitter import Target
from p2o_ext.graph.value import Value
from p2o_ext.targets.profile import Forms, Profile, find_profile

__all__ = ["resolve_target"]


@dataclass(frozen=True, kw_only=True)
class _Runtime(Target):
    """A target that also refuses the forms of an op that its runtime does not run."""

    profile: Profile

    def refusal(
        self, op_type: str, inputs: Sequence[Value | None], attributes: Sequence[ir.Attr]
    ) -> str | None:
        if reason := super().refusal(op_type, inputs, attributes):
            return reason
        form = _unsupported_form(self.profile.only.get(op_type, {}), inputs, attributes)
        return form and f"it needs ONNX {op_type} with {form}, which {self.profile.name} lacks"


def resolve_target(name: str | None, opset: int, without: Sequence[str]) -> Target:
    _check_op_types(without)
    ruled_out = dict.fromkeys(without, "`without` rules out")
    if name is None:
        return Target(opset, ruled_out)
    profile = find_profile(name)
    if opset not in profile.opsets:
        raise OptionError(
            f"{profile.name} cannot load opset {opset}: choose an opset from "
            f"{profile.opsets[0]} to {profile.opsets[-1]}."
        )
    lacks = dict.fromkeys(profile.lacks, f"{profile.name} lacks") | ruled_out
    return _Runtime(opset, lacks, profile.slow, profile=profile)


def _check_op_types(op_types: Sequence[str]) -> None:
    """A misspelt name would rule out nothing, and the user would find out on the device."""
    for op_type in op_types:
        if not (isinstance(op_type, str) and op_type.isascii() and onnx.defs.has(op_type)):
            known = {schema.name.lower(): schema.name for schema in onnx.defs.get_all_schemas()}
            near = difflib.get_close_matches(str(op_type).lower(), known, n=1)
            hint = f"Did you mean '{known[near[0]]}'?" if near else "Give names like 'GridSample'."
            raise OptionError(f"`without` names {quoted(op_type)}, which is no ONNX op. {hint}")


def _unsupported_form(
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
