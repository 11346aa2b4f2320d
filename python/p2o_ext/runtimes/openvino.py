"""Run a model in OpenVINO, on the CPU and in float32."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Run = Callable[[dict[str, NDArray[Any]]], list[NDArray[Any]]]


def load(model: Path, inputs: list[str], outputs: list[str], threads: int | None = None) -> Run:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # A stub takes its place.
    import openvino

    # Left alone, it computes in bfloat16 on CPUs that have it.
    settings: dict[str, str | int] = {"INFERENCE_PRECISION_HINT": "f32"}
    if threads:
        settings["INFERENCE_NUM_THREADS"] = threads
    compiled = openvino.Core().compile_model(str(model), "CPU", settings)
    kept = {name for port in compiled.inputs for name in port.get_names()}
    named = {name for port in compiled.outputs for name in port.get_names()}

    def run(feed: dict[str, NDArray[Any]]) -> list[NDArray[Any]]:
        # An input that is also an output can lose its name.
        if len(compiled.inputs) == len(inputs):
            results = compiled([feed[name] for name in inputs])
        else:
            results = compiled({name: feed[name] for name in inputs if name in kept})
        if len(compiled.outputs) == len(outputs) and not named.issuperset(outputs):
            return [np.array(result) for result in results.to_tuple()]
        return [np.array(results[name]) for name in outputs]

    return run
