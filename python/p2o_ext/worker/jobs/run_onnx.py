"""Job: run an ONNX file in a runtime, through that runtime's adapter."""

from __future__ import annotations

import logging
import os
import runpy
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import numpy as np


def run(
    adapter: str, model: str, inputs: list[str], outputs: list[str], feed: str, results: str
) -> dict[str, Any]:
    """Returns the adapter's `remarks`, or an `error` with its `stage`."""
    os.chdir(Path(results).parent)  # Some runtimes leave files behind.
    log, heard = logging.getLogger("p2o_ext.runtime"), BufferingHandler(capacity=100)
    log.handlers, log.propagate = [heard], False
    log.setLevel(logging.INFO)
    load = runpy.run_path(adapter)["load"]  # By path, which spares the worker the import of onnx.
    stage = "load"
    try:
        loaded = load(Path(model), inputs, outputs)
        stage = "run"
        with np.load(feed) as given:
            arrays = loaded(dict(zip(inputs, given.values(), strict=True)))
    except ImportError:
        raise
    except Exception as error:
        return {"stage": stage, "error": " ".join(str(error).split())[:1000] or repr(error)}
    np.savez(results, *arrays)
    return {"remarks": [record.getMessage() for record in heard.buffer]}
