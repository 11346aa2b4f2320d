"""The list of Paddle ops that convert, derived from the code that converts them."""

from __future__ import annotations

from dataclasses import dataclass

from p2o_ext import _core
from p2o_ext.builder import subgraphs
from p2o_ext.lower import containers, control_flow
from p2o_ext.lower.rules import Rules

_ARRAY_LIMITS = "An array that a loop or branch changes holds tensors of one dtype and rank."


@dataclass(frozen=True)
class SupportedOp:
    op: str
    source: str  # "user" or "table".
    lowest_opset: int
    rungs: tuple[int, ...]  # Highest first.
    limits: str


def supported_ops() -> list[SupportedOp]:
    """By name, each under the source that converts it first."""
    found: dict[str, SupportedOp] = {}
    for op, mapper in _core.table().items():
        found[op] = SupportedOp(op, "table", min(mapper.rungs), tuple(mapper.rungs), mapper.limits)
    lowest = subgraphs.LOWEST_OPSET
    for op in (*control_flow.OPS, *containers.ARRAY_OPS):
        limits = _ARRAY_LIMITS if op in containers.ARRAY_OPS else ""
        found[op] = SupportedOp(op, "table", lowest, (lowest,), limits)
    rules = Rules()
    for op in rules.ops:
        rungs = tuple(rule.opset for rule in rules.ladder(op))
        found[op] = SupportedOp(op, "user", min(rungs), rungs, "")
    return [found[op] for op in sorted(found) if not op.startswith("fused.")]
