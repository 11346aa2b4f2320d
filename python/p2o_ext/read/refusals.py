"""Why a program file is refused, in the same words for every format."""

from __future__ import annotations

from pathlib import Path

from p2o_ext import limits
from p2o_ext.errors import ExportError


def damaged(path: Path, cause: str) -> ExportError:
    return ExportError(f"{path} is damaged or truncated: {cause}. Copy or save the model again.")


def too_deep(path: Path) -> ExportError:
    return ExportError(
        f"{path} nests deeper than the limit of {limits.NESTING} blocks. "
        "Flatten the model's control flow, or save it again if it is damaged."
    )


def too_many_ops(path: Path) -> ExportError:
    return ExportError(
        f"{path} has more ops than the limit of {limits.OPS:,}. "
        "Export the model in parts, or keep its loops as `while` ops."
    )
