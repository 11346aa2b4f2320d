"""Record in the model what made it. No path or time goes in, so equal inputs give equal bytes."""

from __future__ import annotations

import functools
import json
from importlib import metadata
from pathlib import Path

import onnx_ir as ir

from p2o_ext.options import Options
from p2o_ext.read.config import characters


@functools.cache
def installed_version(*distributions: str) -> str:
    """Of the first of them that is installed."""
    for name in distributions:
        try:
            return metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return "unknown"


def record_provenance(model: ir.Model, options: Options) -> None:
    model.producer_name, model.producer_version = "p2o_ext", installed_version("p2o-ext")
    model.metadata_props.update(
        {
            "p2o_ext.version": installed_version("p2o-ext"),
            "p2o_ext.paddle_version": installed_version("paddlepaddle", "paddlepaddle-gpu"),
            "p2o_ext.paddle2onnx_version": installed_version("paddle2onnx"),
            "p2o_ext.onnx_version": installed_version("onnx"),
            "p2o_ext.options": json.dumps(options.recorded(), sort_keys=True),
        }
    )


def record_texts(model: ir.Model, program: Path, options: Options) -> list[str]:
    """The user's, and a recogniser's characters where RapidOCR reads them. Returns warnings."""
    given = options.metadata or {}
    found, warnings = (None, []) if "character" in given else characters(program)
    model.metadata_props.update({"character": found, **given} if found else given)
    return warnings
