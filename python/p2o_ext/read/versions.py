"""The releases in which Paddle's kernels changed their results. 3001000 stands for 3.1.0."""

from __future__ import annotations

from typing import Any

from p2o_ext.program import Op, TensorType

PADDLE_2_1_1, PADDLE_2_2, PADDLE_2_6, PADDLE_3 = 2_001_001, 2_002_000, 2_006_000, 3_000_000
#: `round` takes halves to even, `equal` is exact, and `trace` heeds the order of its axes.
PADDLE_3_1 = 3_001_000
#: `hardshrink` keeps a value at its threshold.
PADDLE_3_1_1 = 3_001_001
#: A nearest `grid_sample` takes halves to even.
PADDLE_3_2 = 3_002_000
#: Interpolation has float64 scales, and a linear one takes a lone pixel from the centre.
PADDLE_3_3 = 3_003_000

#: A model.json records only the version of its format -> the last release that wrote it.
_BY_PIR_VERSION = {0: PADDLE_3, 1: PADDLE_3, 2: PADDLE_3_1_1, 3: PADDLE_3_2}

#: The attribute by which a mapper learns that an earlier kernel is meant.
OLDER_KERNEL = "older_kernel"


def has_older_kernel(name: str, attributes: dict[str, Any], version: int) -> bool:
    if name == "grid_sample":
        return attributes.get("mode") == "nearest" and version < PADDLE_3_2
    return name in ("linear_interp", "trilinear_interp") and version < PADDLE_3_3


def swaps_trace_axes(attributes: dict[str, Any], rank: int) -> bool:
    """Before 3.1, the earlier axis holds the rows, whichever is named first."""
    return bool(attributes["axis1"] % max(rank, 1) > attributes["axis2"] % max(rank, 1))


def follow_pir_version(op: Op, pir_version: int) -> None:
    """Make an op of a model.json mean what it did in the Paddle that saved the file."""
    if (version := _BY_PIR_VERSION.get(pir_version)) is None:
        return
    name, in_place = op.name.removesuffix("_"), "_" * op.name.endswith("_")
    is_scaled = name.endswith("_interp") and (op.attributes.get("scale") or op.operands[3])
    if is_scaled or has_older_kernel(name, op.attributes, version):
        op.attributes[OLDER_KERNEL] = True
    first = op.operands[0].type if op.operands and op.operands[0] else None
    if version >= PADDLE_3_1 or not isinstance(first, TensorType):
        return
    if name == "round":
        op.name = f"round_halves_away{in_place}"
    elif name == "hardshrink":
        op.name = f"hardshrink_exclusive{in_place}"
    elif name in ("equal", "not_equal") and first.dtype.is_floating_point():
        op.name = op.name.replace("equal", "nearly_equal")
    elif name == "trace" and swaps_trace_axes(op.attributes, len(first.shape)):
        op.attributes["offset"] *= -1
