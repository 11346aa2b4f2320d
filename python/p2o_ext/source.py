"""Open what the user gave as a model, for the length of one call."""

from __future__ import annotations

import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from p2o_ext.errors import ExportError, OptionError
from p2o_ext.lower.rules import Rules
from p2o_ext.options import PathArgument, as_path
from p2o_ext.read.model import SavedModel, open_model
from p2o_ext.simplify import simplify

# Paddle traces a layer through state that all threads share.
_tracing = threading.Lock()


@dataclass(frozen=True)
class Source:
    saved: SavedModel
    name: str  # For messages.
    rules: Rules
    scratch: Path


def is_layer(model: object) -> bool:
    paddle = sys.modules.get("paddle")  # Whoever has a Layer has imported it.
    return isinstance(model, getattr(getattr(paddle, "nn", None), "Layer", ()))


@contextmanager
def open_source(
    model: Any, params_file: PathArgument | None = None, input_spec: Any = None
) -> Iterator[Source]:
    """Within it, a file that cannot be read or written gives an ExportError."""
    if is_layer(model) and params_file is not None:
        raise OptionError("A Layer holds its own weights, so it takes no params_file.")
    if not is_layer(model) and input_spec is not None:
        raise OptionError(
            "input_spec is for a paddle.nn.Layer. For a saved model, use input_shapes."
        )
    weights = None if params_file is None else as_path(params_file, "params_file")
    rules = Rules()
    try:
        with tempfile.TemporaryDirectory(prefix="p2o_ext-") as folder:
            scratch = Path(folder).absolute()
            if is_layer(model):
                given = _save_layer(model, input_spec, scratch / "layer" / "model")
            else:
                given = as_path(model, "The model")
            saved = open_model(given, weights, scratch, rules.slot_order)
            saved = replace(saved, notes=[*saved.notes, *simplify(saved.program)])
            name = f"The layer {type(model).__name__}" if is_layer(model) else str(saved.path)
            yield Source(saved, name, rules, scratch)
    except OSError as error:
        raise ExportError(
            f"{error.filename or 'A temporary file'} cannot be used: {error.strerror or error}. "
            "Check the path, its permissions and the free space."
        ) from error


def _save_layer(layer: Any, input_spec: Any, prefix: Path) -> Path:
    """Save it in evaluation mode, and leave it and Paddle in the modes that they were in."""
    paddle = sys.modules["paddle"]
    with _tracing:
        training = {part: part.training for part in layer.sublayers(include_self=True)}
        try:
            with paddle.base.dygraph.guard():
                for part in training:
                    part.training = False
                paddle.jit.save(layer, str(prefix), input_spec=input_spec)
        except Exception as error:
            cause = str(error).strip()[-1500:]
            raise ExportError(
                f"Paddle cannot save the layer {type(layer).__name__}: {cause}\n"
                "Check that input_spec has an InputSpec for each argument of forward()."
            ) from error
        finally:
            for part, was_training in training.items():
                part.training = was_training
    return prefix
