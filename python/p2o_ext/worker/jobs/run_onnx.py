"""Job: run an ONNX file in onnxruntime."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def run(model: str, folder: str, feed: str, outputs: list[str], results: str) -> dict[str, Any]:
    """`folder` holds the model's external data. A failure is told with its stage."""
    import onnxruntime

    os.chdir(folder)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # Only a model given as bytes finds its data in the current folder.
    source = model if Path(model).parent == Path(folder) else Path(model).read_bytes()
    stage = "load"
    try:
        session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
        stage = "run"
        names = [entry.name for entry in session.get_inputs()]
        with np.load(feed) as given:
            arrays = session.run(outputs, dict(zip(names, given.values(), strict=True)))
    except Exception as error:
        return {"stage": stage, "error": str(error)[:1000], "version": onnxruntime.__version__}
    np.savez(results, *arrays)
    return {}
