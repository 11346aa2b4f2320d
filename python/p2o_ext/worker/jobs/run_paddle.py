"""Job: have Paddle load a saved model, and run it on its CPU kernels."""

from __future__ import annotations

import contextlib
import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from p2o_ext.worker.jitter import Jitter
from p2o_ext.worker.jobs import attention, load_ops
from p2o_ext.worker.paddle_program import PaddleProgram
from p2o_ext.worker.server import summary

#: The models of the last jobs, by all that went into loading them.
_loaded: dict[str, PaddleProgram] = {}
#: One gives each sample's outputs, and another may give some of its inner values.
_MOST_LOADED = 2


def run(
    model: dict[str, Any],
    libraries: list[str],
    inputs: list[str],
    feed: str,
    fetch: list[Any] | None,
    jitter: int,
    as_half: bool,
    results: str,
) -> dict[str, str]:
    """Returns {}, or an `error` if the model cannot be loaded.

    `fetch` is None for the outputs. Otherwise it lists names of a legacy program's variables, or
    places in a PIR program. `jitter`, unless 0, seeds a disturbance of the inputs and weights.
    """
    for library in libraries:
        load_ops.run(library)
    logging.disable(logging.WARNING)  # They would be taken for the cause of a crash.
    paddle.enable_static()
    paddle.seed(0)  # Each run draws the same random numbers.
    places, disturbed = None if model["is_legacy"] else fetch, Jitter(jitter, as_half)
    key = json.dumps([model, places, results])
    with _mode(model["is_legacy"]):
        program = None if jitter else _loaded.pop(key, None)
        if len(_loaded) == _MOST_LOADED:
            del _loaded[next(iter(_loaded))]
        if not program:
            try:
                program = _load(model, Path(results).parent)
            except Exception as error:
                return {"error": summary(error)}
            _prepare(program, model, places)
            if jitter:
                program.change_weights(lambda _, weight: disturbed(weight))
        with np.load(feed) as given:
            arrays = dict(zip(inputs, map(disturbed, given.values()), strict=True))
        np.savez(results, *program.run(arrays, fetch))
        if not jitter:
            _loaded[key] = program
    return {}


def _mode(is_legacy: bool) -> contextlib.AbstractContextManager[Any]:
    """Paddle 3 runs a legacy file in its old executor: its translation loses attributes."""
    if not hasattr(paddle.pir_utils, "OldIrGuard"):
        return contextlib.nullcontext()
    paddle.set_flags({"FLAGS_enable_pir_in_executor": not is_legacy})
    guard: contextlib.AbstractContextManager[Any]
    guard = paddle.pir_utils.OldIrGuard() if is_legacy else paddle.pir_utils.IrGuard()
    return guard


def _load(model: dict[str, Any], scratch: Path) -> PaddleProgram:
    file = Path(model["program"])
    if model["is_legacy"] and model["attention_mark"]:
        description = paddle.base.core.ProgramDesc(file.read_bytes())
        attention.replace_in_legacy(description)
        file = scratch / "attention.pdmodel"
        file.write_bytes(description.serialize_to_string())
    return PaddleProgram(
        paddle.CPUPlace(),
        model["weights_folder"],
        model_filename=str(file),
        params_filename=model["weights_file"],
    )


def _prepare(program: PaddleProgram, model: dict[str, Any], places: list[Any] | None) -> None:
    program.prepare(places)
    if model["scaled_weights"]:
        with np.load(model["scales_file"]) as stored:
            scales = dict(zip(model["scaled_weights"], stored.values(), strict=True))
        program.change_weights(lambda name, x: x * scales[name] if name in scales else x)
    if model["attention_mark"] and not model["is_legacy"]:
        attention.replace_stand_ins(program.program, model["attention_mark"])
