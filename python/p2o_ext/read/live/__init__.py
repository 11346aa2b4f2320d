"""Take a model that lives in the caller's process: a paddle.nn.Layer, or a function."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from p2o_ext.errors import ExportError
from p2o_ext.options import Options
from p2o_ext.read.live.advice import INSTALL_PADDLE
from p2o_ext.read.live.arguments import as_specs
from p2o_ext.read.live.function import as_layer
from p2o_ext.read.live.layer import LiveLayer
from p2o_ext.read.live.state import is_layer
from p2o_ext.results import TensorInfo

__all__ = [
    "LiveLayer",
    "flat_spec",
    "has_own_spec",
    "import_paddle",
    "is_live",
    "save_live",
    "title",
]


def is_live(model: object) -> bool:
    return callable(model) and not isinstance(model, type | os.PathLike)


def has_own_spec(model: Any) -> bool:
    """Whether to_static has been told, or has seen, what the model takes."""
    function = model.forward if is_layer(model) else model
    spec = getattr(function, "function_spec", None)
    return spec is not None and bool(
        spec.input_spec or (is_layer(model) and function.get_traced_count())
    )


def flat_spec(inputs: Sequence[TensorInfo]) -> list[Any]:
    """An input_spec for a model that takes these tensors, one by one."""
    import_paddle()
    shapes = ([size if isinstance(size, int) else None for size in x.shape] for x in inputs)
    spec = sys.modules["paddle"].static.InputSpec
    return [spec(shape, x.dtype) for shape, x in zip(shapes, inputs, strict=True)]


def save_live(model: Any, input_spec: Any, options: Options, prefix: Path) -> LiveLayer:
    import_paddle()
    if is_layer(model):
        if input_spec is None:
            return LiveLayer(model, None, prefix, title(model))
        specs, examples = as_specs(model.forward, input_spec, options, False)
        return LiveLayer(model, specs, prefix, title(model), examples)
    if input_spec is None:
        input_spec = model.function_spec.input_spec if has_own_spec(model) else []
    arguments, examples = as_specs(model, input_spec, options, True)
    return LiveLayer(*as_layer(model, arguments), prefix, title(model), examples)


def title(model: Any) -> str:
    if is_layer(model):
        return f"the layer {type(model).__name__}"
    function = getattr(model, "dygraph_function", model)
    return f"the function {getattr(function, '__name__', type(model).__name__)}"


def import_paddle() -> None:
    try:
        importlib.import_module("paddle")
    except ImportError as error:
        raise ExportError(
            f"Paddle cannot be imported, and only it can trace a Layer or function. "
            f"{INSTALL_PADDLE} Or pass a saved model, which needs no Paddle. The error was: {error}"
        ) from error
