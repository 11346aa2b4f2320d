"""Measure int8 exports against the float exports of the same networks, on one thread.

    python tools/benchmark_int8.py save FOLDER    # With Paddle 2.6.2, whose quantisers can save.
    python tools/benchmark_int8.py run FOLDER [--runtime onnxruntime openvino]

The weights are random. Times are the least processor time of several runs.
"""

from __future__ import annotations

import argparse
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np

NETWORKS = ("mobilenet_v1", "mobilenet_v2", "resnet18")
IMAGE = np.random.default_rng(0).standard_normal((1, 3, 224, 224), "float32")
RUNS = 30

#: A way to run the model, and how many of its convolutions run on integers.
Loaded = tuple[Callable[[], object], int]


def save(folder: Path) -> None:
    """As PaddleSlim's quantisation-aware training does."""
    import paddle
    from paddle.quantization import ImperativeQuantAware

    spec = [paddle.static.InputSpec(IMAGE.shape, "float32", "x")]
    for name in NETWORKS:
        paddle.seed(0)
        with paddle.utils.unique_name.guard():
            network = getattr(paddle.vision.models, name)()
        for layer in network.sublayers():
            if isinstance(layer, paddle.nn.BatchNorm2D):
                layer._momentum = 0.0  # One batch sets the statistics.
        quantizer = ImperativeQuantAware(weight_quantize_type="channel_wise_abs_max")
        for kind in ("float", "int8"):
            if kind == "int8":
                quantizer.quantize(network)
            network.train()
            with paddle.no_grad():
                network(paddle.to_tensor(IMAGE))
            network.eval()
            write = paddle.jit.save if kind == "float" else quantizer.save_quantized_model
            write(network, str(folder / f"{name}.{kind}" / "model"), input_spec=spec)


def in_onnxruntime(path: Path) -> Loaded:
    import onnx
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.optimized_model_filepath = str(path.with_name("optimized.onnx"))
    session = ort.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    kernels = Counter(x.op_type for x in onnx.load(options.optimized_model_filepath).graph.node)
    return lambda: session.run(None, {"x": IMAGE}), kernels["QLinearConv"]


def in_openvino(path: Path) -> Loaded:
    import openvino

    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    compiled = openvino.Core().compile_model(path, "CPU", settings)
    facts = (node.get_rt_info() for node in compiled.get_runtime_model().get_ops())
    precisions = [
        x["runtimePrecision"].astype(str) for x in facts if x["layerType"] == "Convolution"
    ]
    return lambda: compiled([IMAGE]), sum(precision in ("i8", "u8") for precision in precisions)


RUNTIMES = {"onnxruntime": in_onnxruntime, "openvino": in_openvino}


def milliseconds(run: Callable[[], object]) -> float:
    times = []
    for _ in range(RUNS):
        start = time.process_time()
        run()
        times.append(time.process_time() - start)
    return min(times) * 1e3


def measure(model: Path, runtime: str) -> dict[str, Any]:
    import p2o_ext

    with tempfile.TemporaryDirectory() as scratch:
        made = p2o_ext.export(model, 17, save_file=Path(scratch, "model.onnx"), target=runtime)
        run, integer = RUNTIMES[runtime](made.path)
        layers = sum(entry.count for entry in made.ops if entry.op.endswith("conv2d"))
        size = made.path.stat().st_size / 1e6
        return {"MB": size, "ms": milliseconds(run), "integer": f"{integer} of {layers}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("step", choices=["save", "run"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runtime", nargs="+", choices=RUNTIMES, default=list(RUNTIMES))
    arguments = parser.parse_args()
    if arguments.step == "save":
        return save(arguments.folder)
    print("| Network | Runtime | Integer convolutions | MB | Float MB | ms | Float ms |")
    print("|---" * 7 + "|")
    for name in NETWORKS:
        for runtime in arguments.runtime:
            kinds = (arguments.folder / f"{name}.{kind}" for kind in ("int8", "float"))
            ours, plain = (measure(model, runtime) for model in kinds)
            figures = (f"{side[key]:.1f}" for key in ("MB", "ms") for side in (ours, plain))
            print(f"| {name} | {runtime} | {ours['integer']} | {' | '.join(figures)} |", flush=True)
    return None


if __name__ == "__main__":
    main()
