"""Save a live paddle.nn.Layer, so that it can be read like any other model."""

from __future__ import annotations

import sys
import threading
from pathlib import Path
from typing import Any

from p2o_ext.errors import ExportError

# Paddle traces a layer through state that all threads share.
_tracing = threading.Lock()


def is_layer(model: object) -> bool:
    paddle = sys.modules.get("paddle")  # Whoever has a Layer has imported it.
    return isinstance(model, getattr(getattr(paddle, "nn", None), "Layer", ()))


def save_layer(layer: Any, input_spec: Any, prefix: Path) -> Path:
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
