"""Export Paddle models to ONNX at the opset you ask for, or learn exactly why not."""

from p2o_ext.api import export
from p2o_ext.errors import ExportError
from p2o_ext.lower.rules import register_mapper

__all__ = ["ExportError", "export", "register_mapper"]
