"""Run a model in onnxruntime, on the CPU."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

Run = Callable[[dict[str, NDArray[Any]]], list[NDArray[Any]]]


def open_session(model: Path, providers: list[Any]) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(str(model), options, providers=providers)


def load(model: Path, inputs: list[str], outputs: list[str]) -> Run:
    session = open_session(model, ["CPUExecutionProvider"])
    return lambda feed: list(session.run(outputs, {name: feed[name] for name in inputs}))
