"""Export Paddle models to ONNX at the opset you ask for, or learn exactly why not.

Only the names in __all__, and the module paddle2onnx, are public.
"""

import importlib
from typing import TYPE_CHECKING

__all__ = ["Export", "ExportError", "export", "export_all", "inspect", "register_mapper", "verify"]

if TYPE_CHECKING:
    from p2o_ext import paddle2onnx as paddle2onnx
    from p2o_ext.api import export, export_all, inspect, verify
    from p2o_ext.errors import ExportError
    from p2o_ext.lower.rules import register_mapper
    from p2o_ext.results import Export
else:
    _HOMES = {"Export": "results", "ExportError": "errors", "register_mapper": "lower.rules"}

    def __getattr__(name: str) -> object:
        """Loading onnx takes a while, and the command must be ready for Ctrl-C before that."""
        if name == "paddle2onnx":  # Not in __all__, where it would hide the package of that name.
            return importlib.import_module("p2o_ext.paddle2onnx")
        if name not in __all__:
            raise AttributeError(f"module 'p2o_ext' has no attribute {name!r}")
        return getattr(importlib.import_module(f"p2o_ext.{_HOMES.get(name, 'api')}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
