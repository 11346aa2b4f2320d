"""Job: run an ONNX file in a runtime, through that runtime's adapter."""

from __future__ import annotations

import json
import logging
import os
import runpy
from collections.abc import Callable
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import numpy as np

#: The model of the last job, by all that went into loading it.
_loaded: dict[str, Callable[..., Any]] = {}


def run(
    adapter: str,
    settings: dict[str, Any],
    model: str,
    inputs: list[str],
    outputs: list[str],
    feed: str,
    results: str,
) -> dict[str, Any]:
    """Returns the adapter's `remarks`, or an `error` with its `stage`.

    The file at `model` must not change from one job to the next.
    """
    os.chdir(Path(results).parent)  # Some runtimes leave files behind.
    log, heard = logging.getLogger("p2o_ext.runtime"), BufferingHandler(capacity=100)
    log.handlers, log.propagate = [heard], False
    log.setLevel(logging.INFO)
    key, stage = json.dumps([adapter, settings, model, inputs, outputs, results]), "load"
    try:
        if key not in _loaded:
            _loaded.clear()
            # By path, which spares the worker the import of onnx.
            load = runpy.run_path(adapter)["load"]
            _loaded[key] = load(Path(model), inputs, outputs, **settings)
        stage = "run"
        with np.load(feed) as given:
            arrays = _loaded[key](dict(zip(inputs, given.values(), strict=True)))
    except ImportError:
        raise
    except Exception as error:
        return {"stage": stage, "error": " ".join(str(error).split())[:1000] or repr(error)}
    np.savez(results, *arrays)
    return {"remarks": [record.getMessage() for record in heard.buffer]}
