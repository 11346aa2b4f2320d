"""Run a model in onnxruntime, on the CPU."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

Run = Callable[[dict[str, NDArray[Any]]], list[NDArray[Any]]]


def open_session(model: Path, providers: list[Any], keep_qdq: bool = False, **settings: Any) -> Any:
    """`keep_qdq` is for another target's int8 file, whose signed values x86 kernels saturate."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    for name, value in settings.items():
        setattr(options, name, value)
    # A caller that sets the threads measures time, so they spin as by default, but only in a run.
    if "intra_op_num_threads" in settings:
        options.add_session_config_entry("session.force_spinning_stop", "1")
    else:
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    for entry in ("disable_quant_qdq", "disable_double_qdq_remover") if keep_qdq else ():
        options.add_session_config_entry(f"session.{entry}", "1")
    return onnxruntime.InferenceSession(str(model), options, providers=providers)


def load(
    model: Path,
    inputs: list[str],
    outputs: list[str],
    keep_qdq: bool = False,
    threads: int | None = None,
) -> Run:
    settings = {"intra_op_num_threads": threads} if threads else {}
    session = open_session(model, ["CPUExecutionProvider"], keep_qdq, **settings)
    return lambda feed: list(session.run(outputs, {name: feed[name] for name in inputs}))
