"""The C++ mappers (mappers/core/module.cc)."""

from typing import Any

from p2o_ext.graph.emitter import Emitter
from p2o_ext.graph.value import Value

class Unsupported(Exception):
    """An op, or one rung of its ladder, cannot be converted."""

class TableEntry:
    @property
    def rungs(self) -> list[int]: ...
    @property
    def inputs(self) -> list[str]: ...
    @property
    def outputs(self) -> list[str]: ...
    @property
    def limits(self) -> str: ...
    @property
    def in_float32(self) -> bool: ...

def table() -> dict[str, TableEntry]: ...
def lower(
    emitter: Emitter,
    name: str,
    operands: list[Value | list[Value] | None],
    attributes: dict[str, Any],
    used: list[bool],
) -> tuple[list[Value | list[Value] | None], int]: ...
