"""Run ONNX or Paddle models and write their cost as JSON: `python measure.py JOB`.

It stands alone, so that it can run in the environment of another runtime.
"""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

Feed = dict[str, Any]
Run = Callable[[Feed], list[Any]]

TOLERANCE = 2e-3  # Of an output's largest magnitude.


def open_onnxruntime(path: str, threads: int, arena: bool = True) -> Run:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.enable_cpu_mem_arena = options.enable_mem_pattern = arena
    # An idle session's threads would otherwise spin while the next one is timed.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return partial(ort.InferenceSession(path, options, ["CPUExecutionProvider"]).run, None)


def open_paddle(path: str, threads: int, onednn: bool) -> Run:
    from paddle import inference

    parameters = Path(path).with_suffix(".pdiparams")
    config = inference.Config(path, str(parameters) if parameters.exists() else "")
    config.disable_glog_info()
    if not onednn:
        config.disable_mkldnn()
    config.set_cpu_math_library_num_threads(threads)
    predictor = inference.create_predictor(config)

    def run(feed: Feed) -> list[Any]:
        for name, array in feed.items():
            predictor.get_input_handle(name).copy_from_cpu(array)
        predictor.run()
        return [predictor.get_output_handle(n).copy_to_cpu() for n in predictor.get_output_names()]

    return run


def open_openvino(path: str, threads: int) -> Run:
    # Its converter, which is not needed, starts telemetry when imported.
    sys.modules["openvino.tools.ovc"] = sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda feed: list(request.infer(feed, share_inputs=True).values())


def open_mnn(path: str, threads: int) -> Run:
    import _tools  # MNN.tools, which wraps it, sends a usage log.
    from MNN import expr, nn

    converted = f"{path}.mnn"
    _tools.mnnconvert(["", "-f", "ONNX", "--modelFile", path, "--MNNModel", converted])
    inputs = list(expr.get_inputs_and_outputs(expr.load_as_dict(converted))[0])
    settings = {"precision_mode": expr.PrecisionMode.High, "thread_num": threads}
    module = nn.load_module_from_file(converted, inputs, [], shape_mutable=False, **settings)

    def run(feed: Feed) -> list[Any]:
        given = [expr.const(feed[name], feed[name].shape, expr.NCHW) for name in inputs]
        outputs = [expr.convert(output, expr.NCHW) for output in module.forward(given)]
        return [np.array(output.read()) for output in outputs]

    return run


RUNTIMES: dict[str, Callable[..., Run]] = {
    "onnxruntime": open_onnxruntime,
    "openvino": open_openvino,
    "mnn": open_mnn,
}


def open_model(job: dict[str, Any], name: str, **onnx_settings: Any) -> Run:
    path = job["models"][name]
    if path.endswith(".onnx"):
        return RUNTIMES[job["runtime"]](path, job["threads"], **onnx_settings)
    return open_paddle(path, job["threads"], name not in job["without_onednn"])


def agrees(got: Any, expected: Any) -> bool:
    if got.shape != expected.shape:
        return False
    if got.ndim == 2 and got.shape[1] == 6:  # Detections, of which near ties may swap.
        gaps = np.abs(got[:, None] - expected[None]).max(2).min(0)
        return bool((gaps < 0.25).mean() >= 0.97)
    return bool(np.abs(got - expected).max() <= TOLERANCE * np.abs(expected).max())


def measure_time(job: dict[str, Any], feed: Feed) -> dict[str, Any]:
    """The least of each model's interleaved rounds, in milliseconds."""
    clock = time.process_time if job["threads"] == 1 else time.perf_counter
    expected = list(np.load(job["expected"]).values())

    def timed(action: Callable[[], Any]) -> float:
        start = clock()
        action()
        return 1000 * (clock() - start)

    runs, results = {}, {}
    for name in job["models"]:
        run = open_model(job, name)
        got = run(feed)
        if name in job["unchecked"] or all(map(agrees, got, expected)):
            runs[name], results[name] = run, {"ms": np.inf, "startup_ms": np.inf}
        else:
            results[name] = {"wrong": True}
    for _ in range(job["rounds"]):
        for name, run in runs.items():
            results[name]["ms"] = min(results[name]["ms"], timed(partial(run, feed)))
    for _ in range(job["startups"]):
        for name in runs:
            startup = timed(partial(open_model, job, name))
            results[name]["startup_ms"] = min(results[name]["startup_ms"], startup)
    return results


def status_mib(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def measure_memory(job: dict[str, Any], feed: Feed) -> dict[str, Any]:
    """How far the peak resident size grows while one model is loaded and run three times."""
    [(name, path)] = job["models"].items()
    __import__("onnxruntime" if path.endswith(".onnx") else "paddle")
    before = status_mib("VmRSS")
    run = open_model(job, name, arena=job["arena"])
    for _ in range(3):
        run(feed)
    return {name: {"mib": status_mib("VmHWM") - before}}


def main() -> None:
    job = json.loads(sys.argv[1])
    measure = measure_memory if job["measure"] == "memory" else measure_time
    results = measure(job, dict(np.load(job["feed"])))
    Path(job["results"]).write_text(json.dumps(results))


if __name__ == "__main__":
    main()
