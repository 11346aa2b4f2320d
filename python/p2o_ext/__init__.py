"""Export Paddle models to ONNX at the opset you ask for, or learn exactly why not.

Only the names in __all__ are public.
"""

from p2o_ext.api import export, inspect, verify
from p2o_ext.batch import export_all
from p2o_ext.errors import ExportError
from p2o_ext.lower.rules import register_mapper
from p2o_ext.results import Export

__all__ = ["Export", "ExportError", "export", "export_all", "inspect", "register_mapper", "verify"]
