"""What the audit of the host found: which ops it gets right, and which forms it does not."""

from __future__ import annotations

import functools
import tomllib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from p2o_ext.lower.bound import Operand
from p2o_ext.read.program import Op


@functools.cache
def audited_ops() -> dict[str, dict[str, Any]]:
    """A Paddle op that is left to the host -> its entry in host_ops.toml."""
    return tomllib.loads(files(__package__).joinpath("host_ops.toml").read_text())


def refuse_known_faults(op: Op, operands: Sequence[Operand], opset: int) -> None:
    """Raise Unsupported for a form of the op that the host gets wrong."""
