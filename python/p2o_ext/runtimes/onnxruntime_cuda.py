"""Run a model in onnxruntime's CUDA provider, or on the CPU where that does not start."""

from __future__ import annotations

import logging
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

Run = Callable[[dict[str, NDArray[Any]]], list[NDArray[Any]]]
_CUDA = "CUDAExecutionProvider"


def load(model: Path, inputs: list[str], outputs: list[str]) -> Run:
    open_session = runpy.run_path(str(Path(__file__).with_name("onnxruntime.py")))["open_session"]
    # TF32 keeps ten bits of each factor, which would hide real differences.
    session = open_session(model, [(_CUDA, {"use_tf32": "0"}), "CPUExecutionProvider"])
    if _CUDA not in session.get_providers():
        logging.getLogger("p2o_ext.runtime").info(
            "The CUDA provider is not available, so the numbers are the CPU provider's."
        )
    return lambda feed: list(session.run(outputs, {name: feed[name] for name in inputs}))
