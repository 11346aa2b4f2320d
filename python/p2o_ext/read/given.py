"""Open what the user gave as a model, for the length of one call."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from p2o_ext.errors import ExportError, OptionError
from p2o_ext.lower.rules import Rules
from p2o_ext.options import PathArgument, as_path
from p2o_ext.program.simplify import simplify
from p2o_ext.read.layer import is_layer, save_layer
from p2o_ext.read.model import SavedModel, open_model


@dataclass(frozen=True)
class GivenModel:
    saved: SavedModel
    name: str  # For messages.
    rules: Rules
    scratch: Path


@contextmanager
def open_given(
    model: Any, params_file: PathArgument | None = None, input_spec: Any = None
) -> Iterator[GivenModel]:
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
                given = save_layer(model, input_spec, scratch / "layer" / "model")
            else:
                given = as_path(model, "The model")
            saved = open_model(given, weights, scratch, rules.slot_order)
            saved = replace(saved, notes=[*saved.notes, *simplify(saved.program)])
            name = f"The layer {type(model).__name__}" if is_layer(model) else str(saved.path)
            yield GivenModel(saved, name, rules, scratch)
    except OSError as error:
        raise ExportError(
            f"{error.filename or 'A temporary file'} cannot be used: {error.strerror or error}. "
            "Check the path, its permissions and the free space."
        ) from error
