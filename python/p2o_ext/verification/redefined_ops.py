"""Tell where Paddle 3 runs a file of Paddle 2 otherwise than Paddle 2 did."""

from __future__ import annotations

from typing import Any

import numpy as np

from p2o_ext.builder.value import Array
from p2o_ext.verification.exchange import Sample
from p2o_ext.verification.paddle_side import PaddleSide

_ALWAYS = "backward slice"
_REASONS = {
    _ALWAYS: "reads a backward slice such as x[::-1] as empty",
    "round": "rounds halves to even",
    "hardshrink": "treats hardshrink's threshold differently",
    "grid_sample": "rounds halves to even in a nearest grid_sample",
}


def misrun_outputs(paddle: PaddleSide, sample: Sample, mismatched: set[int]) -> dict[int, str]:
    """The positions of the outputs that the installed Paddle cannot judge, and why."""
    reasons: dict[int, str] = {}
    for op in paddle.redefined:
        columns = set(op["columns"]) - set(reasons)
        if op["kind"] != _ALWAYS:
            columns &= mismatched
        if columns and (not op["operands"] or _bites(op, paddle.variables(sample, op["operands"]))):
            reason = f"Paddle 2 saved the model, and the installed Paddle {_REASONS[op['kind']]}"
            reasons |= dict.fromkeys(columns, reason)
    return reasons


def _bites(op: dict[str, Any], operands: list[Array]) -> bool:
    """Whether a value lies just where the versions part."""
    x = operands[0]
    if op["kind"] == "hardshrink":
        return bool((np.abs(x) == x.dtype.type(op["threshold"])).any())
    if op["kind"] == "grid_sample":
        sizes, grid = np.array(x.shape[:1:-1], operands[1].dtype), operands[1] + 1
        x = grid * (sizes - 1) / 2 if op["align_corners"] else grid * sizes / 2 - 0.5
    return bool((x % 1 == 0.5).any())
